"""Broken servers, made by standing between the checks and a sound server."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import grpc
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server

from env_service.wire.calls import Callee
from env_service.wire.endpoints import ClientAccess
from env_service.wire.errors import ServerUnavailable
from env_service.wire.stream import SERVICE, Stream, list_environments
from env_service.wire.v1 import environment_pb2 as pb


@contextlib.contextmanager
def tampered(upstream, fault, *, allow_pings=True, health=None):
    """Yield an address. `fault(request, ask)` returns each response, and `ask` passes a request to the sound server."""

    def session(requests, _context):
        stream = Stream(Callee(upstream, ClientAccess()))

        def ask(request):
            stream.send(request.SerializeToString())
            return stream.receive(60)

        try:
            for request in requests:
                if (response := fault(request, ask)) is not None:
                    yield response.SerializeToString()
        except (ServerUnavailable, grpc.RpcError):
            return
        finally:
            stream.finish()

    listing = list_environments(Callee(upstream, ClientAccess())).SerializeToString()
    methods = {
        "ListEnvironments": grpc.unary_unary_rpc_method_handler(lambda *_: listing),
        "Session": grpc.stream_stream_rpc_method_handler(session, pb.SessionRequest.FromString),
    }
    options = [("grpc.http2.min_ping_interval_without_data_ms", 500)] if allow_pings else []
    server = grpc.server(ThreadPoolExecutor(8), options=options)
    port = server.add_insecure_port("127.0.0.1:0")
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(SERVICE, methods)])
    if health:
        add_HealthServicer_to_server(health, server)
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(0).wait(10)
