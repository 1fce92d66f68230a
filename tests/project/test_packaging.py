"""Real installs, into new environments outside the checkout."""

import os
import re
import sys
import zipfile

import numpy as np
import pytest

import tensorgen
from tests.support.processes import ROOT, ServerProcess, run

pytestmark = pytest.mark.system


def environment(folder, *requirements):
    run(sys.executable, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", "--no-compile", *requirements, cwd=folder)
    return folder / "venv/bin"


def lowest(pyproject):
    """The lowest version that each dependency allows."""
    block = re.search(r"^dependencies = \[(.*?)\]$", pyproject.read_text(), re.DOTALL | re.MULTILINE)[1]
    return [requirement.replace(">=", "==") for requirement in re.findall(r'"(.+?)"', block)]


def check_serves(programs, local):
    with (
        ServerProcess(command=[programs / "tensorgen"], cwd=programs) as server,
        tensorgen.Client(server.address) as client,
    ):
        for name, profile in (
            ("uniform", "native"),
            ("normal", "native"),
            ("randperm", "native"),
            ("randperm", "torch"),
        ):
            got, expected = (getattr(source, name)(10**6, seed=1, profile=profile) for source in (client, local))
            np.testing.assert_array_equal(got, expected)


def test_a_wheel_serves_with_the_lowest_versions_that_it_claims(tmp_path, local):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    assert {"tensorgen/py.typed", "tensorgen/v1/tensor_service_pb2.pyi"} < set(zipfile.ZipFile(wheel).namelist())
    pins = lowest(ROOT / "pyproject.toml") if sys.version_info < (3, 13) else []
    programs = environment(tmp_path, wheel, "pytest", *pins)
    check_serves(programs, local)
    suite = f"{ROOT}/tests/backends/test_conformance.py::TestCpu"
    assert (
        " passed" in run(programs / "pytest", "-q", "--noconftest", "-k", "frozen or small", suite, cwd=tmp_path).stdout
    )


def test_a_git_url_serves_and_so_does_a_plug_in_installed_beside_it(tmp_path, local):
    programs = environment(tmp_path, f"git+file://{ROOT}", "pytest")
    check_serves(programs, local)
    run(programs / "pip", "install", ROOT / "examples/plugin")
    with ServerProcess("--device=xpu", command=[programs / "tensorgen"], cwd=tmp_path, backends="xpu") as server:
        for dtype, device in (("int16", "xpu:0"), ("float32", "cpu")):
            recipe = tensorgen.Uniform(999, -5, 5, dtype=dtype)
            stream = tensorgen.Client(server.address).stream(recipe)
            assert (stream.header.device, next(stream).tobytes()) == (device, local.fetch(recipe).tobytes())
    report = run(
        programs / "pytest",
        "-q",
        "-c",
        os.devnull,
        "-p",
        "no:cacheprovider",
        ROOT / "examples/plugin/test_conformance.py",
        cwd=tmp_path,
    )
    assert re.search(r"^\d{3} passed in", report.stdout, re.MULTILINE)


def test_the_command_names_the_remedy_when_the_other_distribution_took_the_sdk_away(tmp_path):
    programs = environment(tmp_path, ROOT, ROOT / "client")
    run(programs / "pip", "uninstall", "--yes", "tensorgen-client")
    for command in (["linspace", 0, 1, 3], ["serve", "--check", "--listen=127.0.0.1:0"]):
        result = run(programs / "tensorgen", *command, cwd=tmp_path, check=False)
        assert (result.returncode, result.stderr.count("\n")) == (1, 1)
        assert "Uninstalling tensorgen-client" in result.stderr
    run(programs / "pip", *re.search(r"`pip (.*?)`", result.stderr)[1].split(), ROOT)
    assert "[0, 0.5, 1]" in run(programs / "tensorgen", "linspace", 0, 1, 3, cwd=tmp_path).stdout


def test_the_sdk_installs_alone(tmp_path, server):
    pins = lowest(ROOT / "client/pyproject.toml") if sys.version_info < (3, 13) else []
    programs = environment(tmp_path, ROOT / "client", *pins)
    installed = {
        line.partition("==")[0].lower().replace("ml-", "ml_")
        for line in run(programs / "pip", "list", "--format=freeze").stdout.split()
    }
    assert installed - {"pip", "setuptools", "typing_extensions"} == {
        "tensorgen-client",
        "grpcio",
        "ml_dtypes",
        "numpy",
        "protobuf",
    }
    script = f"import tensorgen; print(tensorgen.Client('{server.address}').linspace(0, 1, 10**6 + 1)[250_000])"
    assert run(programs / "python", "-c", script, cwd=tmp_path).stdout == "0.25\n"
    assert run(programs / "python", "-c", "import tensorgen_server", cwd=tmp_path, check=False).returncode
