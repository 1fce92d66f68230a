"""Known answers on another processor and on the newest Python, each with an interpreter from conda-forge."""

import json
import platform

import pytest

from tests.support.processes import ROOT, run

pytestmark = [pytest.mark.system, pytest.mark.timeout(1200)]

REPLAY = ROOT / "tests/support/replay.py"
ARM_WHEELS = "manylinux_2_28_aarch64", "manylinux_2_27_aarch64", "manylinux2014_aarch64"


def python_in(folder, version, *options):
    create = "micromamba", "create", "--quiet", "--yes", "--channel=conda-forge", f"--prefix={folder}"
    run(*create, *options, f"python={version}", "pip")
    return folder / f"bin/python{version}"
