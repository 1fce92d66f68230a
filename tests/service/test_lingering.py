"""Which calls are held back at the end of a connection. tests/fleet/test_networks.py shows that this saves them."""

import asyncio
import contextlib
import socket
import sys
from types import SimpleNamespace

import pytest

from tensorgen.wire.schema import MOVING_AGENT
from tensorgen_server.service import lingering, sockets
from tensorgen_server.service.calls import Call, Calls
from tests.support.processes import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")

AGE = 0.3


class Link:
    """One connection that is followed, by a clock that stands still."""

    def __init__(self, reader, writer):
        self.reader, self.writer = reader, writer
        self.calls = Calls(lambda _: None, "")
        self.lingering = lingering.Lingering(self.calls)
        self._now = self._readings = 0

    def monotonic(self):
        self._readings += 1
        return self._now

    def reach(self, ages):
        self._now, readings = ages * AGE, self._readings
        wait_until(lambda: self._readings > readings + 6)  # a look takes two

    def answer(self, size, agent="grpc-go"):
        """Writes what fits, and nothing reads it."""
        context = SimpleNamespace(
            peer=lambda: "ipv4:{}:{}".format(*self.reader.getsockname()),
            add_done_callback=lambda callback: callback(None),
            invocation_metadata=lambda: [("user-agent", agent)],
            time_remaining=lambda: 0,
        )
        call = Call("Fetch", "fetch", context)
        call.sent = self.writer.send(bytes(size), socket.MSG_DONTWAIT)
        return call


@pytest.fixture
def link(monkeypatch):
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()) as reader,
        listener.accept()[0] as writer,
    ):
        link = Link(reader, writer)
        monkeypatch.setattr(lingering, "time", SimpleNamespace(monotonic=link.monotonic, perf_counter=lambda: 0))
        with contextlib.closing(link.lingering):
            link.lingering.start(listener.getsockname()[1], AGE)
            link.reach(0)
            yield link


def test_fetches_are_held_only_while_a_slow_connection_is_near_its_age(link):
    link.lingering.note_fetch(link.answer(100))
    link.lingering.note_fetch(link.answer(2**25))
    for ages, is_held in (0.8, False), (0.91, True), (1.5, True), (2.1, False):
        link.reach(ages)
        assert link.lingering.holds_fetches == is_held


def test_fetches_are_no_longer_held_once_the_slow_connection_has_closed(link):
    link.lingering.note_fetch(link.answer(2**25))
    link.reach(1)
    assert link.lingering.holds_fetches
    link.writer.close()
    link.reach(1)
    assert not link.lingering.holds_fetches


def test_fetches_that_leave_at_once_are_not_held_though_another_call_queues(link):
    link.lingering.note_fetch(link.answer(100))
    link.answer(2**25)
    link.reach(1)
    assert link.lingering.is_needed
    assert not link.lingering.holds_fetches


def test_a_drain_holds_every_fetch(link):
    link.calls.is_draining = True
    assert link.lingering.holds_fetches


@pytest.mark.parametrize(
    ("under_way", "resent", "unsent", "holds_stock", "holds_sdk"),
    [
        (0, 0, 0, False, False),
        (1, 1, 0, False, False),
        (45, 0, 0, False, False),
        (46, 0, 0, True, False),
        (2, 1, 0, True, False),
        (0, 0, 1, True, True),
    ],
)
def test_a_call_waits_for_bytes_that_a_reset_could_cost_its_caller(
    link, monkeypatch, under_way, resent, unsent, holds_stock, holds_sdk
):
    link.reach(1)
    for agent, is_held in ("grpc-go", holds_stock), (MOVING_AGENT, holds_sdk):
        states = [sockets.Progress(1448, 0, resent, 10**6, 0), sockets.Progress(1448, under_way, resent, 0, unsent)]
        monkeypatch.setattr(sockets, "progress", lambda _, states=states: states.pop())
        asyncio.run(link.lingering.wait(link.answer(1, agent)))
        assert len(states) == (0 if is_held else 1)
