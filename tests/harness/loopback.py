"""What the tests' servers share. All of them listen on loopback."""

import socket
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

LOOPBACK = "127.0.0.1"


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server((LOOPBACK, 0))) for _ in range(count)]
        ports = [each.getsockname()[1] for each in sockets]
    return ports


class QuietHandler(BaseHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


class HttpServer(ThreadingHTTPServer):
    """Serves inside `with`, on a port of its own."""

    def __init__(self, handler: type[QuietHandler]) -> None:
        super().__init__((LOOPBACK, 0), handler)
        self.port = self.server_port

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
