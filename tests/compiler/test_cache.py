"""A cached kernel is right, or it is not used."""

import hashlib
import os
import shutil
import sys

import grimp
import numpy as np
import pytest

from tensorgen import DType, Randperm
from tensorgen.values.requests import Request
from tensorgen_server.backends.cpu import NativeKernel
from tensorgen_server.backends.jobs import job_of
from tensorgen_server.bits.twisters import seed_32
from tensorgen_server.compiler import cache
from tensorgen_server.compiler.jit import KERNELS, helper
from tests.support.processes import ROOT, TENSORGEN, run


@pytest.mark.slow
def test_kernels_are_cached_and_a_damaged_or_unwritable_cache_does_no_harm(tmp_path):
    def make(cache):
        return run(
            *TENSORGEN, "linspace", 0, 1, 5, "-o", "-", env={"TENSORGEN_CACHE_DIR": str(cache)}, text=False
        ).stdout

    expected = np.linspace(0, 1, 5, dtype="f4").tobytes()
    assert make(tmp_path) == expected
    (entry,) = tmp_path.glob("*/operations.linspace.*")
    written = entry.stat().st_ino
    assert (make(tmp_path), entry.stat().st_ino) == (expected, written)
    entry.write_bytes(entry.read_bytes()[:1000])
    assert make(tmp_path) == make(entry / "not a folder") == expected
    assert entry.stat().st_size > 1000
    damaged = hashlib.sha256(b"from another Numba").digest() + b"from another Numba"  # whole, but it will not load
    entry.write_bytes(damaged)
    assert make(tmp_path) == expected
    assert entry.read_bytes() != damaged


@pytest.mark.parametrize("variable", [None, "XDG_CACHE_HOME", "TENSORGEN_CACHE_DIR"])
def test_without_a_home_folder_entries_stay_in_memory(monkeypatch, tmp_path, variable):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(cache, "in_memory", {})
    monkeypatch.setattr(os, "getuid", lambda: 2**31 - 9)  # as in a container that runs under an arbitrary user
    for name in "HOME", "XDG_CACHE_HOME", "TENSORGEN_CACHE_DIR":
        monkeypatch.delenv(name, raising=False)
    if variable:
        monkeypatch.setenv(variable, "~/kept")
    cache.save("entry", b"code")
    assert (cache.load("entry"), list(tmp_path.iterdir())) == (b"code", [])
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    cache.save("entry", b"code")
    assert [path.relative_to(tmp_path).parts[0] for path in tmp_path.rglob("entry")] == ["home"]


def test_the_key_covers_every_module_that_a_kernel_can_import():
    graph = grimp.build_graph("tensorgen", "tensorgen_server", cache_dir=None)
    modules = {kernel.py_func.__module__ for kernel in KERNELS}
    reached = modules.union(*map(graph.find_upstream_modules, modules))
    assert "tensorgen.values.dtypes" in reached
    files = {sys.modules[name].__file__ for name in reached if name in sys.modules}
    assert files <= set(map(str, cache.sources()))


@pytest.mark.slow
def test_a_dtype_that_is_inserted_changes_no_result_with_a_warm_cache(local, tmp_path):
    shutil.copytree(ROOT / "client/tensorgen", tmp_path / "tensorgen")
    env = {"PYTHONPATH": f"{tmp_path}:{ROOT}/server", "TENSORGEN_CACHE_DIR": str(tmp_path / "cache")}
    command = *TENSORGEN, "randperm", 6, "--seed=1", "-o", "-"
    before = run(*command, env=env, text=False).stdout
    table = tmp_path / "tensorgen/values/dtypes.py"
    source = table.read_text().replace("_ROWS = {", '_ROWS = {"uint64": _Row(code=99, itemsize=8, is_signed=False),')
    table.write_text(source.replace('    FLOAT16 = "float16"', '    UINT64 = "uint64"\n    FLOAT16 = "float16"'))
    assert run(*command, env=env, text=False).stdout == before == local.randperm(6, seed=1).tobytes()
    assert len(list((tmp_path / "cache").iterdir())) == 2


def test_a_kernel_raises_for_a_dtype_that_it_was_not_compiled_for(monkeypatch):
    job = job_of(Request.of(Randperm(6, seed=1)))
    key, parameters, overlay = job.native_plan
    monkeypatch.setattr(DType.INT64, "code", 99)
    with pytest.raises(NotImplementedError, match="no such variant"):
        NativeKernel(job.selection, DType.INT64, parameters, overlay).write(key, 0, np.zeros(48, np.uint8))


def test_compiled_code_cannot_call_a_kernel():
    """A cached kernel has no IR to link, so its caller would be cached without it."""

    @helper
    def caller(window):
        seed_32(1, window)

    with pytest.raises(Exception, match=r"only Python can call the kernel bits\.twisters\.seed_32"):
        caller.compile("(uint32[::1],)")
