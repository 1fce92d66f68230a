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
def proxied(addresses: Sequence[str], directives: str = "") -> Iterator[tuple[str, subprocess.Popen[bytes]]]:
    """The proxy's address and its master process. Only addresses and paths differ from what is shipped."""

    def servers(line: re.Match[str]) -> str:
        return "".join(f"server {address}{line[2]};\n" for address in addresses) if line[1] == "1" else ""

    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        port, text = free_port(), re.sub(r"server replica-(\d):50051(.*);", servers, _CONFIGURATION.read_text())
        path = Path(folder, "nginx.conf")
        path.write_text(text.replace("listen 50051", f"listen 127.0.0.1:{port}").replace("/tmp/", f"{folder}/"))
        command = ["nginx", "-e", "stderr", "-c", str(path), "-g", f"daemon off; error_log stderr crit; {directives}"]
        with subprocess.Popen(command) as nginx:
            try:
                wait_for_port("127.0.0.1", port, lambda: nginx.poll() is None)
                yield f"127.0.0.1:{port}", nginx
            finally:
                nginx.terminate()
