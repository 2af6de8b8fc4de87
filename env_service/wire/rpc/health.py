"""The standard health service, grpc.health.v1."""

import time

from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from env_service.wire.rpc.pipe import POLL_SECONDS
from env_service.wire.rpc.server import Server, ServerCall, unary
from env_service.wire.rpc.status import CallFailed, Status
from env_service.wire.values import parse

HEALTH_SERVICE = "grpc.health.v1.Health"


class Health:
    """Answers for `service`, and for the server as a whole."""

    def __init__(self, server: Server, service: str) -> None:
        self.serving = True
        self._known = ("", service)
        server.add(HEALTH_SERVICE, {"Check": unary(self._check), "Watch": self._watch}, public=True)

    def _check(self, request: bytes) -> bytes:
        response = self._answer(request)
        if response.status == HealthCheckResponse.SERVICE_UNKNOWN:
            raise CallFailed(Status.NOT_FOUND, "There is no such service.")
        return response.SerializeToString()

    def _watch(self, call: ServerCall) -> None:
        request, told = call.first(), None
        while call.is_active():
            if (response := self._answer(request)) != told:
                call.send(response.SerializeToString())
                told = response
            time.sleep(POLL_SECONDS)

    def _answer(self, request: bytes) -> HealthCheckResponse:
        known = parse(HealthCheckRequest, request).service in self._known
        status = "SERVING" if self.serving else "NOT_SERVING"
        return HealthCheckResponse(status=status if known else "SERVICE_UNKNOWN")
