"""nginx with the Compose file's own configuration."""

from __future__ import annotations

import contextlib
import re
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.fleet.sockets import free_port, wait_for_port

_CONFIGURATION = Path(__file__).parents[2] / "deploy/compose/nginx.conf"


@contextlib.contextmanager
def proxied(
    addresses: Sequence[str], directives: str = "", shipped_port: int = 50051
) -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """The address of the proxy's gRPC or HTTP port, and its master process.

    Only addresses and paths differ from what is shipped.
    """

    def servers(line: re.Match[str]) -> str:
        return "".join(f"server {address}{line[2]};\n" for address in addresses) if line[1] == "1" else ""

    text = re.sub(r"server replica-(\d):\d+(.*);", servers, _CONFIGURATION.read_text())
    text = text.replace(f"listen {shipped_port}", "listen ADDRESS")
    with running(re.sub(r"listen \d+", "listen unix:/tmp/unused", text), directives) as proxy:
        yield proxy


@contextlib.contextmanager
def running(text: str, directives: str = "") -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """nginx with any configuration, in which ADDRESS stands for a free one and /tmp/ for a folder of its own."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        port, path = free_port(), Path(folder, "nginx.conf")
        path.write_text(text.replace("ADDRESS", f"127.0.0.1:{port}").replace("/tmp/", f"{folder}/"))
        command = ["nginx", "-e", "stderr", "-c", str(path), "-g", f"daemon off; error_log stderr crit; {directives}"]
        with subprocess.Popen(command) as nginx:
            try:
                wait_for_port("127.0.0.1", port, lambda: nginx.poll() is None)
                yield f"127.0.0.1:{port}", nginx
            finally:
                nginx.terminate()
