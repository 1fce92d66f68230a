"""Network namespaces, each at the far end of a link of its own. They need root, and iproute2."""

from __future__ import annotations

import contextlib
import fcntl
import os
import queue
import struct
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from typing import NamedTuple

_TUNSETIFF, _TUN_WITHOUT_HEADERS = 0x400454CA, 0x1001
_MTU = 65000


class Host(NamedTuple):
    """The far end."""

    address: str
    prefix: tuple[str, ...]
    """What stands before a command that is to run there."""


def _run(command: str) -> None:
    subprocess.run(command.split(), check=True)


@contextlib.contextmanager
def _namespace(number: int, near: str, far: str) -> Iterator[Host]:
    name, subnet = f"tensorgen-{os.getpid()}-{number}", f"198.18.{number}"  # a range that is kept for benchmarks
    _run(f"ip netns add {name}")
    try:
        _run(f"ip link set {far} netns {name}")
        for ip, device, end in (("ip", near, 1), (f"ip -n {name}", far, 2)):
            _run(f"{ip} address add {subnet}.{end}/24 dev {device}")
            _run(f"{ip} link set {device} mtu {_MTU} txqueuelen 10000 up")
        yield Host(f"{subnet}.2", ("ip", "netns", "exec", name))
    finally:
        _run(f"ip netns delete {name}")


@contextlib.contextmanager
def limited(number: int, megabits: int) -> Iterator[Host]:
    """A host that can send so much a second."""
    near, far = f"tg{os.getpid()}n{number}", f"tg{os.getpid()}f{number}"
    _run(f"ip link add {near} type veth peer name {far}")
    with _namespace(number, near, far) as host, contextlib.ExitStack() as stack:
        stack.callback(_run, f"ip link delete {near}")
        _run(f"{' '.join(host.prefix)} tc qdisc add dev {far} root tbf rate {megabits}mbit burst 256kb latency 50ms")
        yield host


@contextlib.contextmanager
def distant(number: int, round_trip: float) -> Iterator[Host]:
    """A host whose packets are held back. A process does that, since not every kernel has netem."""
    near, far = f"tg{os.getpid()}n{number}", f"tg{os.getpid()}f{number}"
    command = [sys.executable, "-m", __name__, near, far, str(round_trip / 2)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as wire, contextlib.ExitStack() as stack:
        stack.callback(wire.kill)
        assert wire.stdout is not None
        wire.stdout.readline()
        with _namespace(number, near, far) as host:
            yield host


def _carry(source: int, sink: int, seconds: float) -> None:
    held: queue.SimpleQueue[tuple[float, bytes]] = queue.SimpleQueue()

    def deliver() -> None:
        for due, packet in iter(held.get, None):
            if (wait := due - time.monotonic()) > 0:
                time.sleep(wait)
            with contextlib.suppress(OSError):  # while that end is down
                os.write(sink, packet)

    threading.Thread(target=deliver, daemon=True).start()
    with contextlib.suppress(OSError):  # once the namespace is gone
        while packet := os.read(source, _MTU):
            held.put((time.monotonic() + seconds, packet))


if __name__ == "__main__":
    ends = [os.open("/dev/net/tun", os.O_RDWR) for _ in range(2)]
    for end, name in zip(ends, sys.argv[1:3], strict=True):
        fcntl.ioctl(end, _TUNSETIFF, struct.pack("16sH22x", name.encode(), _TUN_WITHOUT_HEADERS))
    print(flush=True)
    for source, sink in (ends, ends[::-1]):
        threading.Thread(target=_carry, args=(source, sink, float(sys.argv[3]))).start()
