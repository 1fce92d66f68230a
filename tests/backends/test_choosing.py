"""Which device a call gets, and what happens when one is absent or breaks."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tensorgen
from tensorgen import DType, Profile, Retry, Uniform
from tensorgen.values.dtypes import FLOATS, INTEGERS
from tensorgen_server import LocalClient, Server
from tensorgen_server.interface import Device
from tests.support.devices import ScriptedDevice, install_backends, require
from tests.support.processes import TENSORGEN, ServerProcess, metric, run, wait_until
from tests.support.raw import health


def device_of(client, name, recipe=None):
    with client.stream(recipe or Uniform(3), device=name) as stream:
        return stream.header.device


def test_names_the_default_and_auto():
    devices = ScriptedDevice("fake:0"), ScriptedDevice("fake:1")
    devices[1].priority = 5
    with Server(backends="numpy", devices=devices, device="numpy") as server, server.client() as client:
        chosen = [device_of(client, name) for name in (None, "cpu", "fake", "FAKE:1", "auto")]
        assert chosen == ["numpy", "cpu", "fake:0", "fake:1", "fake:1"]
        assert [info.name for info in client.devices() if info.is_default] == ["numpy"]
        for name in ("fake:2", "tpu", "cuda"):
            with pytest.raises(tensorgen.InvalidArgument, match="one of cpu, numpy, fake:0, fake:1, auto"):
                device_of(client, name)
    assert device_of(LocalClient(device="numpy"), None) == "numpy"


def test_what_a_device_lacks_runs_on_the_host(local):
    device = ScriptedDevice()
    device.kernels = {("uniform", Profile.NATIVE): (DType.FLOAT32,)}
    recipes = [Uniform(9), Uniform(9, dtype="float64"), Uniform(9, profile="torch"), tensorgen.Randperm(9), Uniform(99)]
    with Server(backends="cpu", devices=[device], device="fake") as server, server.client() as client:
        assert [device_of(client, None, recipe) for recipe in recipes] == ["fake:0", "cpu", "cpu", "cpu", "fake:0"]
        assert [array.tobytes() for array in client.batch(recipes)] == [
            array.tobytes() for array in local.batch(recipes)
        ]
        assert client.devices()[1].kernels == device.kernels


def test_a_device_that_fails_mid_stream_takes_no_other_call_with_it(local):
    device, recipe = ScriptedDevice(), Uniform(10**7, seed=1)
    device.priority = 5
    with (
        Server(backends="cpu", devices=[device], metrics_listen="127.0.0.1:0") as server,
        server.client(retry=Retry(rounds=1)) as client,
        ThreadPoolExecutor(1) as thread,
    ):
        bystander = client.stream(recipe)
        device.fail_after = len(device.fills) + 100
        with pytest.raises(tensorgen.Unavailable, match=r"fake:0 failed and is out of service.*fell off the bus"):
            thread.submit(client.fetch, recipe, device="fake:0").result()
        assert np.array_equal(np.concatenate(list(bystander)), local.fetch(recipe))
        wait_until(lambda: health(server.address, "tensorgen.device.fake:0") == "NOT_SERVING")
        assert health(server.address) == health(server.address, "tensorgen.device.cpu") == "SERVING"
        assert metric(server.metrics_address, "device_healthy", device="fake:0") == 0
        assert [info.available for info in client.devices()] == [True, False]
        assert device_of(client, "auto") == "cpu"
        wait_until(lambda: not device.open_cursors)
        device.fail_after = None
        wait_until(lambda: health(server.address, "tensorgen.device.fake:0") == "SERVING")
        assert metric(server.metrics_address, "device_healthy", device="fake:0") == 1
        assert device_of(client, "auto") == "fake:0"


class Troubled(ScriptedDevice):
    def __init__(self, trouble):
        super().__init__()
        self.trouble = trouble

    def open(self, job):
        if self.trouble == "wrong":
            return super().open(job._replace(plan=job.plan._replace(key=(1, 2, 3, 4))))
        if self.trouble:
            raise self.trouble
        return super().open(job)


def test_a_device_that_is_out_of_memory_at_the_start_comes_later_and_one_that_turns_wrong_never():
    device = Troubled(RuntimeError("cudaErrorMemoryAllocation"))
    with Server(backends="cpu", devices=[device]) as server, server.client(retry=Retry(rounds=1)) as client:
        assert health(server.address, "tensorgen.device.fake:0") == "NOT_SERVING"
        device.trouble = None
        wait_until(lambda: client.devices()[1].available)
        assert device_of(client, "fake") == "fake:0"
        device.trouble = RuntimeError("a glitch")
        with pytest.raises(tensorgen.Unavailable, match="a glitch"):
            device_of(client, "fake")
        device.trouble = "wrong"
        wait_until(lambda: "for good: WrongBytes" in client.devices()[1].problem)
        wait_until(lambda: "tensorgen-retest" not in [thread.name for thread in threading.enumerate()])


BROKEN = """
from tensorgen_server.backends.reference import ReferenceDevice

class Wrong(ReferenceDevice):
    name = "wrong:0"

    def open(self, job):
        return super().open(job._replace(plan=job.plan._replace(key=(1, 2, 3, 4))))

def wrong():
    return [Wrong()]

def nothing():
    return []
"""


def test_backends_that_do_not_load_are_left_out_with_their_reason(tmp_path):
    entries = "wrong = broken:wrong", "nothing = broken:nothing", "absent = no_driver:devices"
    install_backends(tmp_path, "broken", BROKEN, *entries)
    reasons = {"wrong:0": "failed its self-test", "nothing": "found no device", "absent": "No module named 'no_driver'"}
    with ServerProcess(backends="wrong,nothing,absent", env={"PYTHONPATH": str(tmp_path)}) as server:
        listing = run(*TENSORGEN, "devices", "--server", server.address).stdout
        for name, reason in reasons.items():
            assert reason in server.logged(f"left out {name}")[0]["message"]
            assert reason in next(line for line in listing.splitlines() if line.startswith(name))
            with pytest.raises(tensorgen.InvalidArgument, match=reason):
                tensorgen.Client(server.address).uniform(1, device=name)
        assert tensorgen.Client(server.address).uniform(3).size == 3


@pytest.mark.parametrize(
    ("addition", "recipe", "select"),
    [
        ("uint16", Uniform(9, dtype="uint16"), None),
        ("uint32", tensorgen.Linspace(0, 9, 9, dtype="uint32"), None),
        ("inverse", tensorgen.Randperm(9, inverse=True), None),
        ("bernoulli", tensorgen.Bernoulli(9, dtype="int8"), None),
        ("rows", Uniform((9, 9)), [3, 1]),
        ("rows", Uniform((9, 1)), [3, 1]),
    ],
)
def test_a_device_is_sent_an_addition_only_if_it_opts_in(local, addition, recipe, select):
    old, new = ScriptedDevice("old:0"), ScriptedDevice("new:0")
    old.kernels = new.kernels = dict.fromkeys(old.kernels, tuple(DType))
    old.opts_in, new.opts_in = Device.opts_in, {addition}
    with Server(backends="cpu", devices=[old, new]) as server, server.client() as client:
        for name, expected in (("old", "cpu"), ("new", "new:0")):
            stream = client.stream(recipe, device=name, select=select)
            assert stream.header.device == expected
            assert next(stream).tobytes() == local.fetch(recipe, select=select).tobytes()
        listed = client.devices()[1].kernels
        assert {operation for operation, _ in listed} == {"linspace", "uniform", "randperm", "normal"}
        assert set(listed.values()) == {FLOATS + INTEGERS}


@pytest.mark.parametrize(
    ("addition", "recipe"),
    [
        ("shard_shuffle", tensorgen.ShardShuffle([9])),
        ("full", tensorgen.Full(9, 1)),
        ("gumbel", tensorgen.Gumbel(9)),
        ("gamma", tensorgen.Gamma(9, 2)),
        ("replace=False", tensorgen.Choice(1, [1], replace=False)),
        ("schedule", tensorgen.Mixture(9, [1], {0: [1], 3: [2]})),
        ("shuffle=False", tensorgen.Mixture(9, [1], [1], shuffle=False)),
        ("counts", tensorgen.Mixture(9, [1], [1], counts=True)),
    ],
)
def test_nor_does_opting_in_to_an_operation_bring_its_later_options(addition, recipe):
    old, new = ScriptedDevice("old:0"), ScriptedDevice("new:0")
    old.opts_in, new.opts_in = {"choice", "mixture"}, {"choice", "mixture", addition}
    with Server(backends="cpu", devices=[old, new]) as server, server.client() as client:
        assert [device_of(client, name, recipe) for name in ("old", "new")] == ["cpu", "new:0"]


@pytest.mark.parametrize("backend", ["opencl", "cuda"])
def test_our_accelerators_compute_the_additions_but_for_choice_and_mixture(local, backend):
    name = require(local, backend)
    own = tensorgen.Bernoulli(9), tensorgen.Randperm(9, inverse=True), Uniform(9, dtype="uint32")
    hosted = tensorgen.Choice(9, [1]), tensorgen.Mixture(9, [1], [1])
    assert [device_of(local, name, recipe) for recipe in (*own, *hosted)] == [name] * 3 + ["cpu"] * 2
    assert local.stream(Uniform((9, 9)), select=[1], device=name).header.device == name
