"""Real server processes on loopback, and ways to watch them."""

import contextlib
import json
import os
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

ROOT = Path(__file__).parents[2]
TENSORGEN = [sys.executable, "-m", "tensorgen_server"]


def wait_until(condition, seconds=120):
    """Polls until the condition gives something true. The bound is only there to end a failing test."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)
    return result


def run(*command, env=None, check=True, text=True, **options):
    result = subprocess.run(
        list(map(str, command)), env=os.environ | (env or {}), capture_output=True, text=text, timeout=1800, **options
    )
    assert not (check and result.returncode), f"{command}\n{result.stdout[-3000:]}\n{result.stderr[-3000:]}"
    return result


def metric(address, name, **labels):
    """The sum of a metric's samples that have these labels."""
    return sum(
        sample.value
        for family in text_string_to_metric_families(scrape(address))
        for sample in family.samples
        if sample.name == f"tensorgen_{name}" and labels.items() <= sample.labels.items()
    )


def scrape(address):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/metrics") as response:
        return response.read().decode()


def wait_until_idle(server):
    """Every slot, reservation and place in a queue has come back."""
    names = "streams", "memory_reserved_bytes", "queue_depth"
    wait_until(lambda: not any(metric(server.metrics_address, name) for name in names))


class ServerProcess(contextlib.AbstractContextManager):
    """`tensorgen serve`, killed at the end of the block."""

    def __init__(self, *flags, port=0, command=TENSORGEN, env=None, cwd=None, backends="cpu"):
        flags = f"--listen=127.0.0.1:{port}", "--metrics-listen=127.0.0.1:0", f"--backends={backends}", *map(str, flags)
        # Importing the SDK has set that variable here. A deployed server would not have it.
        inherited = {name: value for name, value in os.environ.items() if name != "GRPC_ENABLE_FORK_SUPPORT"}
        self.process = subprocess.Popen(
            [*map(str, command), "serve", *flags],
            stderr=subprocess.PIPE,
            text=True,
            env=inherited | (env or {}),
            cwd=cwd,
        )
        self.lines = []
        self._reader = threading.Thread(target=lambda: [self.lines.append(line) for line in self.process.stderr])
        self._reader.start()
        wait_until(lambda: self.logged("listening on") or self.process.poll() is not None, 300)
        assert self.process.poll() is None, "".join(self.lines)
        (line,) = self.logged("listening on")
        self.port, self.metrics_address = int(line["message"].rpartition(":")[2]), line["metrics"]
        self.http_address = line.get("http")
        self.address = f"127.0.0.1:{self.port}"

    def logged(self, text):
        return [json.loads(line) for line in self.lines if text in line]

    def complaints(self):
        """Every line above the level info, but for those about what an old NumPy leaves out."""
        from tensorgen_server.profiles import guards  # only now, since older releases import this module too

        lines = [line for line in self.lines if '"level": "info"' not in line]
        return [line for line in lines if not any(problem in line for problem in guards.problems())]

    def memory(self, kind="VmRSS"):
        """Resident bytes now, or with VmHWM at the peak."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return next(int(line.split()[1]) for line in lines if line.startswith(kind)) * 1024

    def kill(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self.process.stderr.close()

    def __exit__(self, *_):
        self.kill()
