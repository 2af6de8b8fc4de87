"""A loopback TCP proxy that adds a delay to each round trip: `python -m benchmarks.speed.proxy HOST:PORT SECONDS`."""

import contextlib
import queue
import socket
import sys
import threading
import time


def start(work, *arguments):
    threading.Thread(target=work, args=arguments, daemon=True).start()


def chunks(source):
    with contextlib.suppress(OSError):
        while chunk := source.recv(1 << 16):
            yield chunk


def forward(parts, sink):
    with contextlib.suppress(OSError):
        for part in parts:
            sink.sendall(part)
        sink.shutdown(socket.SHUT_WR)


def delayed(parts, seconds):
    """Each part waits from its own arrival, as on a long cable, so the delays of a burst do not add up."""
    cable = queue.Queue(maxsize=4096)

    def feed():
        for part in parts:
            cable.put((time.monotonic() + seconds, part))
        cable.put(None)

    start(feed)
    for due, part in iter(cable.get, None):
        time.sleep(max(due - time.monotonic(), 0))
        yield part


def main(address, seconds):
    host, port = address.rsplit(":", 1)
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    while True:
        client, _ = listener.accept()
        server = socket.create_connection((host, int(port)))
        for end in client, server:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        start(forward, chunks(client), server)
        start(forward, delayed(chunks(server), float(seconds)), client)


if __name__ == "__main__":
    main(*sys.argv[1:])
