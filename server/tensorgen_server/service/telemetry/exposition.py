"""The metrics port. It runs on threads, so it works in the supervisor and while the event loop is stuck."""

from __future__ import annotations

import contextlib
import socketserver
import threading
from collections.abc import Callable, Iterator
from typing import Any

import prometheus_client as prometheus

from tensorgen_server.service import ports


@contextlib.contextmanager
def exposing(
    address: str | None, registry: prometheus.CollectorRegistry, is_ready: Callable[[], bool]
) -> Iterator[str | None]:
    """Serves /metrics and /readyz inside the block, and yields the address. Does nothing if `address` is None."""
    if address is None:
        yield None
        return

    class Handler(prometheus.MetricsHandler):
        timeout = 60

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                super().do_GET()
            elif path != "/readyz":
                self._say(404, "this port has /metrics and /readyz")
            elif is_ready():
                self._say(200, "SERVING")
            else:
                self._say(503, "NOT_SERVING")

        def _say(self, status: int, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    class Server(socketserver.ThreadingTCPServer):
        daemon_threads = True

        def handle_error(self, *_: Any) -> None:
            """Keeps a scraper that has gone from writing a traceback among the structured logs."""

    with ports.listening("metrics_listen", address) as listener:
        server = Server(("", 0), Handler.factory(registry), bind_and_activate=False)
        server.socket.close()
        server.socket = listener
        threading.Thread(target=server.serve_forever, name="tensorgen-metrics", daemon=True).start()
        try:
            yield ports.address_of(listener, address)
        finally:
            server.shutdown()
