"""The bytes are the same whatever kernels are compiled for. The rest of the suite runs the host's own code."""

import platform
import sys

import pytest

from tensorgen_server.compiler import portable
from tests.support.processes import ROOT, run

pytestmark = [pytest.mark.slow, pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")]

ASSEMBLY = """
from tensorgen_server.compiler.jit import signature_of
from tensorgen_server.operations.uniform.cpu import floats

floats.compile(signature_of(floats))
print(*floats.inspect_asm().values())
"""
MARKS = "%ymm", "vcvtps2ph", "%zmm", "{rd-sae}"
BYTES_TESTS = (
    "tests/backends/test_conformance.py::TestCpu",
    "tests/compiler/test_floats.py",
    "tests/profiles/test_vectors.py",
    "tests/releases/test_recorded.py",
)


@pytest.mark.parametrize(("level", "marks"), [("x86-64", ()), ("x86-64-v3", MARKS[:2]), ("x86-64-v4", MARKS)])
def test_each_level_gets_its_own_instructions_on_any_host(level, marks, tmp_path):
    variables = portable.variables_for(level) | {"TENSORGEN_CACHE_DIR": str(tmp_path)}
    assembly = run(sys.executable, "-c", ASSEMBLY, env=variables).stdout
    assert tuple(mark for mark in MARKS if mark in assembly) == marks


@pytest.mark.parametrize("level", ["x86-64", "x86-64-v3"])
def test_the_lower_levels_give_the_same_bytes(level):
    if level in portable.LEVELS and not portable.best_level():
        pytest.skip("needs AVX2")
    variables = portable.variables_for(level)
    run(sys.executable, "-m", "pytest", "-q", "-x", "-p", "no:cacheprovider", *BYTES_TESTS, env=variables, cwd=ROOT)


@pytest.mark.parametrize(
    ("lacking", "level"), [("", "x86-64-v4"), ("avx512vl", "x86-64-v3"), ("avx512f", "x86-64-v3"), ("fma", None)]
)
def test_a_processor_gets_the_best_level_that_it_has_in_full(monkeypatch, lacking, level):
    features = {name: name != lacking for name in portable.LEVELS["x86-64-v4"]}
    monkeypatch.setattr("llvmlite.binding.get_host_cpu_features", lambda: features)
    assert portable.best_level() == level
