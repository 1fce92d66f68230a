"""Generators and their saved states. The frameworks' sequences are under tests/profiles."""

import json
import pickle
import zlib
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import tensorgen
from tensorgen import InvalidArgument
from tensorgen.v1 import tensor_service_pb2 as pb
from tests.support.processes import ROOT
from tests.support.raw import raw_stub

SAVED = json.loads((ROOT / "tests/data/saved_states_v1.json").read_text())


def test_the_first_call_equals_a_lone_one_and_later_ones_differ(either):
    rng = either.generator(3)
    first, second = rng.uniform(9), rng.uniform(9)
    np.testing.assert_array_equal(first, either.uniform(9, seed=3))
    assert not np.intersect1d(first, second).size


def test_a_failed_call_leaves_the_position(either):
    rng = either.generator(3, profile="torch")
    rng.uniform(5)
    before = rng.state_dict()
    with pytest.raises(InvalidArgument):
        rng.uniform(5, 2, 1)
    assert rng.state_dict() == before


def test_a_pickled_generator_goes_on_from_the_same_place(either):
    rng = either.generator(profile="numpy")
    rng.randperm(9)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(rng)).uniform(4), rng.uniform(4))


def test_threads_share_one_sequence(client):
    rng = client.generator(3, profile="numpy")
    with ThreadPoolExecutor(8) as threads:
        drawn = np.concatenate(list(threads.map(rng.uniform, [10] * 80)))
    np.testing.assert_array_equal(np.sort(drawn), np.sort(np.random.default_rng(3).random(800)))


@pytest.mark.parametrize("saved", SAVED["generators"], ids=lambda saved: saved["state"]["profile"])
def test_states_of_format_1_still_load(client, saved):
    state = saved["state"]
    rng = client.generator(profile=state["profile"], gpu=state["gpu"] and tensorgen.Gpu(**state["gpu"]))
    rng.load_state_dict(state)
    for name, expected in saved["next"].items():
        assert getattr(rng, name)(len(expected)).tolist() == expected


def test_a_sampler_state_of_format_1_still_loads(client):
    sampler = tensorgen.Sampler(client, 10**12, seed=2**64 - 1)
    sampler.load_state_dict(SAVED["sampler"]["state"])
    assert next(iter(sampler)) == SAVED["sampler"]["next"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "state.version"),
        ({"kind": "other"}, "state_dict"),
        ({"profile": "numpy"}, "state.profile"),
        ({"seed": 1.8e19}, "state.seed"),
        ({"position": "!"}, "base64"),
        ({"position": "AAAA"}, "generator.position"),
        ({"position": "A" * 3328}, "generator.position"),
    ],
)
def test_a_wrong_state_is_refused(either, change, message):
    rng = either.generator(3, profile="torch")
    with pytest.raises(InvalidArgument, match=message):  # noqa: PT012 (only the server can judge a position)
        rng.load_state_dict({key: value for key, value in rng.state_dict().items() if key != "checksum"} | change)
        rng.uniform(1)


@pytest.mark.parametrize("profile", ["native", "torch", "numpy"])
@pytest.mark.parametrize("key", ["position", "seed", "checksum"])
def test_a_damaged_state_is_refused_and_changes_nothing(local, profile, key):
    rng = local.generator(3, profile=profile)
    rng.uniform(5)
    state = rng.state_dict()
    other = {"position": "BC"[state["position"][0] == "B"] + state["position"][1:], "seed": "2", "checksum": None}
    with pytest.raises(InvalidArgument, match="damaged"):
        rng.load_state_dict(state | {key: other[key]})
    assert rng.state_dict() == state


def test_a_raw_caller_may_keep_the_checksum_beside_the_position(server):
    with raw_stub(server.address) as stub:

        def call(state):
            request = {"shape": [2], "seed": 1, "profile": "PROFILE_TORCH", "generator": state}
            return stub.Fetch(pb.FetchRequest(uniform=request))

        state = call({}).next_state
        assert state.checksum == zlib.crc32(state.position)
        assert call(state).data == call({"version": 1, "position": state.position}).data
        state.position = state.position[::-1]
        with pytest.raises(grpc.RpcError, match="damaged"):
            call(state)
