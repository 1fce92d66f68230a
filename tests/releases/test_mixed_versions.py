"""The last release's code, taken from git, beside today's: either the client or the server may be the older one."""

import json
import os
import re
import sys

import numpy as np
import pytest

import tensorgen
from tests.support.processes import ROOT, ServerProcess, metric, run
from tests.support.releases import LAST_RELEASE

pytestmark = pytest.mark.system

SDK_TESTS = [f"tests/sdk/test_{name}.py" for name in ("results", "generator", "sampler")] + [
    "tests/profiles/test_refusals.py"
]
RECORDED_RECIPES = """
import sys, tensorgen
from tests.releases.cases import differing
from tests.support.releases import recorded
print(differing(tensorgen.Client(sys.argv[1]), recorded("recipes", sys.argv[2:])))
"""
USING_THIS_SERVER = """
import os, types, pytest, tensorgen

@pytest.fixture(scope="session")
def server():
    address = os.environ["SERVER_UNDER_TEST"]
    return types.SimpleNamespace(address=address, client=lambda **options: tensorgen.Client(address, **options))
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    folder = tmp_path_factory.mktemp(LAST_RELEASE, numbered=False)
    run("git", "-C", ROOT, "archive", "--output", folder / "source.tar", LAST_RELEASE)
    run("tar", "-xf", "source.tar", cwd=folder)
    return folder


def importing(release):
    env = {"PYTHONPATH": os.pathsep.join(str(release / part) for part in ("client", "server"))}
    script = "import tensorgen, tensorgen_server; print(tensorgen.__file__, tensorgen_server.__file__)"
    assert run(sys.executable, "-c", script, env=env).stdout.count(str(release)) == 2
    return env


def check(release, address, tmp_path, sdk):
    """Fetches the recorded recipes, and runs the release's own tests of the SDK with their server swapped."""
    assert run(sys.executable, "-c", RECORDED_RECIPES, address, release.name, cwd=ROOT, env=sdk).stdout == "[]\n"
    for name in ("tests", "pyproject.toml"):
        run("cp", "-r", release / name, tmp_path)
    with (tmp_path / "tests/conftest.py").open("a") as conftest:
        conftest.write(USING_THIS_SERVER)
    command = sys.executable, "-m", "pytest", "-q", "-k", "not local", *SDK_TESTS
    report = run(*command, cwd=tmp_path, env=sdk | {"SERVER_UNDER_TEST": address})
    assert int(re.search(r"(\d+) passed", report.stdout)[1]) >= 97


def test_the_released_sdk_works_with_this_server(release, server, tmp_path):
    check(release, server.address, tmp_path, importing(release))


def test_this_sdk_works_with_the_released_server(release, tmp_path):
    with ServerProcess(env=importing(release), backends="numpy") as server:
        check(release, server.address, tmp_path, sdk={})


def test_the_released_server_refuses_what_is_newer(release):
    with ServerProcess(env=importing(release)) as server, tensorgen.Client(server.address) as client:
        for size in (9, 10**6):  # unary, and streamed
            for recipe in (
                tensorgen.ShardShuffle([size]),
                tensorgen.Full(size, 1),
                tensorgen.Exponential(size),
                tensorgen.Poisson(size, 3),
                tensorgen.Uniform(size, seed=[1, 2], profile="numpy"),
                tensorgen.Choice(size, 9, profile="numpy"),
                tensorgen.Choice(size, np.ones(size), replace=False),
                tensorgen.Mixture(size, [5, 5], {0: [1, 1], 3: [1, 2]}),
                tensorgen.Mixture(size, [5, 5], [1, 1], shuffle=False),
                tensorgen.Mixture(2, [5, 5], [1, 1], counts=True),
            ):
                for call in client.fetch, lambda recipe: client.batch([recipe]):
                    with pytest.raises(tensorgen.Unsupported, match="older than the client"):
                        call(recipe)


def test_the_released_sdk_loads_todays_states(release, server, local):
    script = """
import json, sys, tensorgen
state = json.loads(sys.argv[2])
rng = tensorgen.Client(sys.argv[1]).generator(profile=state["profile"])
rng.load_state_dict(state)
print(rng.uniform(3).tolist())
"""
    for rng in (
        local.generator(1),
        local.generator(1, profile="torch"),
        local.generator(like=np.random.default_rng(1)),
    ):
        rng.normal(3)
        report = run(sys.executable, "-c", script, server.address, json.dumps(rng.state_dict()), env=importing(release))
        assert json.loads(report.stdout) == rng.uniform(3).tolist()


def test_a_fetch_in_parts_from_old_and_new_replicas(release, server, local):
    def draws(client):
        rng = client.generator(1)
        return [rng.uniform(size).tobytes() for size in (2**24 + 1, 3)]

    with ServerProcess(env=importing(release)) as one, ServerProcess(env=importing(release)) as two:
        for target in ([one.address, two.address], [one.address, server.address]):
            with tensorgen.Client(target) as client:
                assert draws(client) == draws(local)
        assert min(metric(each.metrics_address, "sent_bytes_total") for each in (one, two)) > 2**22


def test_the_released_plug_in_passes_todays_conformance_suite(release, tmp_path):
    plugin = release / "examples/plugin"
    run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", tmp_path, plugin)
    suite = "-m", "pytest", "-q", "-c", os.devnull, "-p", "no:cacheprovider", plugin / "test_conformance.py"
    report = run(sys.executable, *suite, cwd=tmp_path, env={"PYTHONPATH": str(tmp_path)})
    assert re.search(r"^\d{3} passed in", report.stdout, re.MULTILINE)
