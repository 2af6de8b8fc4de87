"""The transport alone: a small message there and back on one gRPC stream. This module is also the server."""

import queue
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc

from benchmarks.speed.meter import helpers
from env_service.wire.endpoints import ClientAccess, ServerAccess
from env_service.wire.rpc.client import Channel
from env_service.wire.rpc.server import Server

MESSAGE = bytes(64)


def ours(meter):
    with helpers(__name__, "ours") as (address,), Channel(address, ClientAccess()) as channel:
        call = channel.open("/echo/Echo")
        while meter.tick(1):
            channel.send(call, MESSAGE, 60)
            channel.receive(call, 60)


def grpcio(meter):
    with helpers(__name__, "grpcio") as (address,), grpc.insecure_channel(address) as channel:
        requests = queue.SimpleQueue()
        responses = channel.stream_stream("/echo/Echo")(iter(requests.get, None))
        while meter.tick(1):
            requests.put(MESSAGE)
            next(responses)
        requests.put(None)


def _echo(call):
    while (request := call.receive()) is not None:
        call.send(request)


def serve(kind):
    if kind == "ours":
        server = Server("127.0.0.1", 0, ServerAccess(), max_calls=1)
        server.add("echo", {"Echo": _echo})
        port = server.port
    else:
        methods = {"Echo": grpc.stream_stream_rpc_method_handler(lambda requests, _: requests)}
        server = grpc.server(ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("echo", methods)])
        port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(port, flush=True)
    threading.Event().wait()


if __name__ == "__main__":
    serve(sys.argv[1])
