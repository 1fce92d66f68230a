"""The device source, where there is no GPU."""

import re
from types import SimpleNamespace

import pytest

from tensorgen import Normal, Uniform
from tensorgen_server import Server
from tensorgen_server.backends.device_source import NVRTC_OPTIONS, program
from tensorgen_server.operations.catalog import DEVICE_OPERATIONS
from tests.support.devices import require


@pytest.mark.system
@pytest.mark.parametrize("architecture", ["compute_75", "compute_90"])
def test_nvrtc_compiles_it_with_nothing_fused_and_the_last_steps_unflushed(architecture):
    from cuda.bindings import nvrtc

    source = program(DEVICE_OPERATIONS).replace("__fmaf_rn(a, b, c)", "((a) * (b) + (c))")  # the one that is meant
    _, handle = nvrtc.nvrtcCreateProgram(source.encode(), b"native.cu", 0, [], [])
    options = [option.encode() for option in (*NVRTC_OPTIONS, "--ftz=true", f"--gpu-architecture={architecture}")]
    (status,) = nvrtc.nvrtcCompileProgram(handle, len(options), options)
    log = bytearray(nvrtc.nvrtcGetProgramLogSize(handle)[1])
    nvrtc.nvrtcGetProgramLog(handle, log)
    assert status == nvrtc.nvrtcResult.NVRTC_SUCCESS, log.decode()
    ptx = bytearray(nvrtc.nvrtcGetPTXSize(handle)[1])
    nvrtc.nvrtcGetPTX(handle, ptx)
    assert {b"linspace", b"inverse_randperm", b"bernoulli", b"normal_2", b"normal_bfloat16"} < set(
        re.findall(rb"\.entry (\w+)", bytes(ptx))
    )
    assert b"fma." not in ptx
    assert b"cvt.rn.f32.f64" in ptx


def test_an_opencl_device_without_float64_declares_only_what_it_can_do(local):
    require(local, "opencl")
    from tensorgen_server.backends import opencl

    assert not opencl.has_exact_floats(SimpleNamespace(extensions="cl_khr_icd", single_fp_config=-1))
    assert not opencl.has_exact_floats(SimpleNamespace(extensions="cl_khr_fp64", single_fp_config=0))
    limited = opencl.OpenClDevice(9, opencl.devices()[0].handle, has_floats=False)
    assert not [name for name in limited.compiled if "normal" in name]
    with Server(backends="cpu", devices=[limited], device="opencl:9") as server, server.client() as client:
        for recipe, device in ((Uniform(99, dtype="float64"), "opencl:9"), (Normal(99), "cpu")):
            stream = client.stream(recipe)
            assert (stream.header.device, next(stream).tobytes()) == (device, local.fetch(recipe).tobytes())
