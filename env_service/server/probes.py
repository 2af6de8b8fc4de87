"""The plain HTTP port: /metrics, /healthz and /readyz."""

import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from socketserver import TCPServer
from typing import Any

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from env_service.wire.endpoints import join_address
from env_service.wire.errors import InputError


def serve_probes(host: str, port: int, registry: CollectorRegistry, ready: Callable[[], bool]) -> ThreadingHTTPServer:
    if host in ("0.0.0.0", "::"):  # as for gRPC, either is every address of the families that the machine has
        host = "::" if socket.has_dualstack_ipv6() else "0.0.0.0"

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                encode, content_type = choose_encoder(self.headers.get("Accept", ""))
                self._send(HTTPStatus.OK, encode(registry), content_type)
            elif path == "/healthz" or (path == "/readyz" and ready()):
                self._send(HTTPStatus.OK, b"ok\n")
            elif path == "/readyz":
                self._send(HTTPStatus.SERVICE_UNAVAILABLE, b"not ready\n")
            else:
                self._send(HTTPStatus.NOT_FOUND, b"This port has /metrics, /healthz and /readyz.\n")

        def _send(self, status: HTTPStatus, body: bytes, content_type: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: Any) -> None:
            """Probes come every few seconds, and would drown the log."""

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        server_bind = TCPServer.server_bind  # HTTPServer's own looks the host up in DNS, which can take seconds

        def handle_error(self, request: Any, client_address: Any) -> None:
            """A scraper that hangs up is not worth a traceback."""

    try:
        server = Server((host, port), Handler)
    except (OSError, OverflowError) as error:
        raise InputError(
            f"Cannot serve metrics on {join_address(host, port)}: {getattr(error, 'strerror', error)}. "
            "Choose another --metrics-port, or 0 for a free one."
        ) from error
    threading.Thread(target=server.serve_forever, args=(0.1,), name="probes", daemon=True).start()
    return server
