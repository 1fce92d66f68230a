"""Known answers on another processor and on the newest Python, each with an interpreter from conda-forge."""

import json
import platform
import sys

import pytest

from tests.support.processes import ROOT, ServerProcess, run
from tests.support.raw import health

pytestmark = [pytest.mark.system, pytest.mark.timeout(1200)]

REPLAY = ROOT / "tests/support/replay.py"
ARM_WHEELS = "manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64"
ARM_KINDS = "native:normal", "native:uniform", "native:gamma", "torch-exact:normal"
"""Whose floats another processor could round differently."""


def python_in(folder, version, *options):
    create = "micromamba", "create", "--quiet", "--yes", "--channel=conda-forge", f"--prefix={folder}"
    run(*create, *options, f"python={version}", "pip")
    return folder / f"bin/python{version}"


def replay(python, cache, *kinds, env=None):
    result = run(*python, REPLAY, *kinds, env={"TENSORGEN_CACHE_DIR": str(cache), "PYTHONPATH": ""} | (env or {}))
    facts = json.loads(result.stdout)
    assert facts["wrong"] == []
    assert facts["right"] == sorted(kinds)
    return facts


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates Arm on x86-64")
def test_arm_gives_the_known_answers(tmp_path):
    python, site = python_in(tmp_path / "python", "3.12", "--platform=linux-aarch64"), tmp_path / "site"
    wheels = "--python-version=3.12", "--only-binary=:all:", *(f"--platform={each}" for each in ARM_WHEELS)
    run(sys.executable, "-m", "pip", "install", "--no-compile", f"--target={site}", *wheels, ROOT)
    emulated = "qemu-aarch64-static", "-L", "/usr/aarch64-linux-gnu", python
    facts = replay(emulated, tmp_path / "cache", *ARM_KINDS, env={"PYTHONPATH": str(site)})
    assert facts["machine"] == "aarch64"


def test_the_newest_python_gives_the_known_answers_and_serves(tmp_path):
    python = python_in(tmp_path / "python", "3.14")
    run(python, "-m", "pip", "install", "--no-compile", ROOT)
    facts = replay([python], tmp_path / "cache", "native:uniform", "native:randperm", "torch-exact:normal")
    assert facts["python"].startswith("3.14.")
    # conda's builds lack some of `os`.
    env = {"TENSORGEN_CACHE_DIR": str(tmp_path / "cache"), "PYTHONPATH": ""}
    with ServerProcess("--processes=2", command=[python, "-m", "tensorgen_server"], env=env, cwd=tmp_path) as process:
        assert health(process.address) == "SERVING"
