"""gRPC's reflection service, which lets tools such as grpcurl discover the protocol."""

from collections.abc import Sequence
from typing import Any

from env_service.wire.rpc.server import Server, ServerCall
from env_service.wire.values import parse

_SERVICE = "grpc.reflection.v1alpha.ServerReflection"


def add_reflection(server: Server, services: Sequence[str]) -> None:
    def answer(call: ServerCall) -> None:
        # At first use, because it brings in all of grpcio.
        from grpc_reflection.v1alpha import reflection, reflection_pb2

        servicer: Any = reflection.ReflectionServicer([*services, _SERVICE])
        requests = (parse(reflection_pb2.ServerReflectionRequest, data) for data in iter(call.receive, None))
        for response in servicer.ServerReflectionInfo(requests, None):
            call.send(response.SerializeToString())

    server.add(_SERVICE, {"ServerReflectionInfo": answer})
