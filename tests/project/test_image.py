"""Builds the Dockerfile and runs it, with no registry and no daemon: as root, with buildah on a debootstrap base."""

import json
import os
import shutil
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest

import tensorgen
from tests.support.processes import ROOT, ServerProcess, run

pytestmark = [pytest.mark.system, pytest.mark.timeout(2400), pytest.mark.skipif(os.geteuid() != 0, reason="needs root")]

CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


@pytest.fixture(scope="module")
def buildah(tmp_path_factory):
    """buildah's command, with its own store that holds the image `base`."""
    folder = tmp_path_factory.mktemp("images")
    # vfs copies every layer whole, and takes 22 GB. It is for where overlay does not work, as inside a container.
    for driver in ("overlay", "vfs"):
        store = folder / driver
        command = ["buildah", f"--storage-driver={driver}", f"--root={store}", f"--runroot={store}.run"]
        if container := run(*command, "from", "scratch", check=driver == "vfs").stdout.strip():
            break
    base = Path(run(*command, "mount", container).stdout.strip())
    run("debootstrap", "--variant=minbase", "--include=python3,python3-venv", "bookworm", base)
    shutil.rmtree(base / "var/cache/apt/archives")
    shutil.copy(CA_BUNDLE, base / CA_BUNDLE[1:])  # so that pip trusts what this machine trusts
    run(*command, "config", f"--env=PIP_CERT={CA_BUNDLE}", "--env=PATH=/usr/bin:/bin", container)
    run(*command, "commit", "--rm", container, "base")
    yield command
    run(*command, "rm", "--all")  # which unmounts them
    shutil.rmtree(folder, ignore_errors=True)


def build(buildah, target, *more):
    """The image's configuration, and its file system."""
    options = "--pull-never", "--isolation=chroot", "--format=docker", "--build-arg=BASE_IMAGE=localhost/base"
    run(*buildah, "bud", *options, *more, f"--target={target}", f"--tag={target}", ROOT)
    config = json.loads(run(*buildah, "inspect", "--type=image", target).stdout)["Docker"]["config"]
    return config, run(*buildah, "mount", run(*buildah, "from", "--pull-never", target).stdout.strip()).stdout.strip()


def read_only(config, root, *env):
    """The command that runs in the image as a container runtime would: its user, its variables, nothing writable."""
    script = 'mount --bind "$0" "$0" && mount -o remount,ro,bind "$0" && mount -t proc proc "$0/proc" && exec "$@"'
    enter = shutil.which("chroot"), f"--userspec={config['User']}", root
    return ["unshare", "--mount", "sh", "-c", script, root, "env", "-i", *config["Env"], *env, *enter]


def test_the_cpu_image(buildah, local):
    config, root = build(buildah, "cpu")
    assert "TENSORGEN_LISTEN=[::]:50051" in config["Env"]
    assert config["Cmd"] == ["serve"]
    assert "Read-only" in run(*read_only(config, root), "touch", "/tmp/a", check=False).stderr
    run(*read_only(config, root), "sleep", 0)  # which the chart's pre-stop hook needs
    # This processor, one with AVX2 alone, and one without AVX2 or FMA, for which the image has no kernels.
    for variable in ("TENSORGEN_PROCESSES=2", "NUMBA_CPU_NAME=x86-64-v3", "NUMBA_CPU_NAME=x86-64"):
        env, is_cached = [variable], not variable.endswith("x86-64")
        inside = read_only(config, root, *env)
        with ServerProcess("--log-level=debug", command=[*inside, *config["Entrypoint"]]) as server:
            assert psutil.Process(server.process.pid).uids().real == 10001
            assert bool(server.logged("compiling")) != is_cached
            run(*read_only(config, root, f"TENSORGEN_LISTEN=[::]:{server.port}"), *config["Healthcheck"]["Test"][1:])
            with tensorgen.Client(server.address) as client:
                for name, profile in (
                    ("uniform", "native"),
                    ("normal", "native"),
                    ("randperm", "native"),
                    ("uniform", "torch"),
                ):
                    arguments = (10**6,) if name == "randperm" else (10**6, 0.1, 0.7)
                    got, expected = (
                        getattr(source, name)(*arguments, seed=1, profile=profile) for source in (client, local)
                    )
                    np.testing.assert_array_equal(got, expected)
            server.process.send_signal(signal.SIGTERM)
            assert server.process.wait(60) == 0


def test_the_cuda_image_has_cupy_and_says_why_it_finds_no_card(buildah):
    extra = os.environ.get("TEST_CUDA_EXTRA")
    config, root = build(buildah, "cuda", *([f"--build-arg=CUDA_EXTRA={extra}"] if extra else []))
    assert config["User"] == "10001:10001"
    result = run(*read_only(config, root), *config["Entrypoint"], "serve", "--listen=127.0.0.1:0", check=False)
    assert "--device='cuda'" in result.stderr
    assert "cuda did not load: CUDARuntimeError" in result.stderr
