"""What the benchmarks compare. Nothing here is timed."""

import socket

import numpy as np
import pytest

from benchmarks import measure
from benchmarks.fleet.sockets import reserved_port
from benchmarks.sections import profiles
from tensorgen_server.profiles.catalog import FRAMEWORKS


def test_a_row_faces_its_fastest_peer(monkeypatch):
    clock = [0]
    monkeypatch.setattr(measure.time, "perf_counter", lambda: clock[0])

    def taking(seconds):
        return lambda: clock.append(clock.pop() + seconds)

    row = measure.compare("case", taking(4), {"slow": taking(30), "fast": taking(2), "near": taking(3)})
    assert row == ("case", "4 s", "fast", "2 s", 0.5)


def test_a_reserved_port_is_taken_yet_open_to_a_server():
    with reserved_port() as port, socket.socket() as other:
        with pytest.raises(OSError, match="in use"):
            other.bind(("127.0.0.1", port))
        socket.create_server(("127.0.0.1", port)).close()


@pytest.mark.frameworks
def test_every_operation_of_every_profile_has_a_row_with_a_peer_of_its_size(local):
    seen = set()
    for recipe, out, peers in profiles.cases(1000):
        local.fetch(recipe, out=out)
        seen.add((recipe.profile, recipe.operation))
        for peer in peers.values():
            theirs = np.asarray(peer())
            assert (theirs.shape, theirs.dtype) == (out.shape, out.dtype), recipe
    assert seen == {(profile, name) for profile, framework in FRAMEWORKS.items() for name in framework.operations}
