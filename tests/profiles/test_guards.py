"""Values that rest on NumPy or the maths library are served only where they give the recorded ones."""

import numpy as np
import pytest

from tensorgen import Unsupported
from tensorgen_server import Server
from tensorgen_server.profiles import guards
from tests.profiles.record import guard_answers


def test_the_known_answers_are_the_frameworks_own():
    theirs = guard_answers()
    assert theirs.keys() == guards.ANSWERS.keys()
    assert {name for name in theirs if theirs[name] != guards.ANSWERS[name]} == {
        name for name in theirs if guards.problem_with(name)
    }
    assert np.__version__ != "2.4.6" or not guards.problems()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("method", "last_layer"), [("standard_normal", 3.66), ("standard_exponential", 7.7)])
def test_they_reach_past_the_ziggurats(method, last_layer, dtype):
    assert (abs(getattr(np.random.default_rng(guards.SEED), method)(guards.SIZE, dtype)) > last_layer).sum() > 5


@pytest.mark.parametrize(
    ("name", "refused", "served"),
    [
        ("numpy float64 normal", {}, {"dtype": "float32"}),
        ("numpy float32 gamma", {"alpha": 2, "dtype": "float32"}, {"alpha": 2}),
        ("numpy-legacy float64 tiny beta", {"alpha": 1, "beta": 0.01}, {"alpha": 0.2, "beta": 0.2}),
        ("numpy int64 unweighted choice", {"weights": 9, "replace": False}, {"weights": 9}),
        ("python float64 normal", {}, {"profile": "numpy-legacy"}),
    ],
)
def test_other_values_are_logged_at_the_start_and_never_served(monkeypatch, caplog, name, refused, served):
    monkeypatch.setitem(guards.ANSWERS, name, "other")
    monkeypatch.setattr(guards, "problem_with", guards.problem_with.__wrapped__)
    profile, case = name.split(" ", 1)
    with Server(backends="cpu") as server, server.client() as client:
        call = getattr(client, case.split()[-1])
        assert f"{case} in profile {profile} is left out" in caplog.text
        with pytest.raises(Unsupported, match="other values than the recorded ones"):
            call(3, profile=profile, **refused)
        assert call(3, **{"profile": profile} | served).size == 3
