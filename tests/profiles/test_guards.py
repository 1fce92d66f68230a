"""NumPy's normal values are served only where they give the recorded ones."""

import hashlib

import pytest

from tensorgen import DType, Profile, Unsupported
from tensorgen_server import Server
from tensorgen_server.profiles import guards
from tests.support.frameworks import seeded


@pytest.mark.parametrize(("profile", "dtype"), guards.ANSWERS)
def test_the_known_answers_are_numpys_and_reach_the_tails(profile, dtype):
    options = {"dtype": dtype.dtype} if profile == "numpy" else {}
    values = seeded(profile, guards.SEED).standard_normal(guards.SIZE, **options)
    assert hashlib.sha256(values.data).hexdigest() == guards.ANSWERS[profile, dtype]
    assert (abs(values) > 3.66).sum() > 5  # beyond the ziggurat's last layer


def test_other_values_are_logged_at_the_start_and_never_served(monkeypatch, caplog):
    monkeypatch.setitem(guards.ANSWERS, (Profile.NUMPY, DType.FLOAT64), "other")
    monkeypatch.setattr(guards, "problem_with", guards.problem_with.__wrapped__)
    with Server(backends="cpu") as server, server.client() as client:
        assert "float64 normal in profile numpy is left out" in caplog.text
        with pytest.raises(Unsupported, match="other values than the recorded ones"):
            client.normal(3, profile="numpy")
        assert client.normal(3, profile="numpy", dtype="float32").size == 3
