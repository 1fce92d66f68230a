"""Runs a check on several real processes, joined by gloo on loopback."""

import importlib
import multiprocessing
import os
import sys
from pathlib import Path

from benchmarks.fleet.sockets import free_port
from tests.support.processes import ROOT, run

LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "ACCELERATE_USE_CPU": "true", "HF_HUB_OFFLINE": "1"}


def torchrun(count, *arguments, cwd=ROOT):
    flags = f"--nproc-per-node={count}", "--master-addr=127.0.0.1", f"--master-port={free_port()}"
    return run(sys.executable, "-m", "torch.distributed.run", *flags, *arguments, env=LOOPBACK, cwd=cwd)


def on_ranks(count, check, folder):
    """Calls `check(folder)` on every rank. It must be a function of a module of this package."""
    report = torchrun(count, "-m", __name__, Path(check.__code__.co_filename).stem, check.__name__, folder)
    assert report.stdout.count("checked") == count


def place():
    """This process's rank, and how many there are."""
    return int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))


if __name__ == "__main__":
    import torch

    module, name, folder = sys.argv[1:]
    # In CPython 3.11, a child hangs inside fork() if one of gloo's threads was just entering Python. These checks start
    # hundreds of loader workers, so the workers are forked from a server that has no such threads.
    needed = ["transformers.trainer"] if module == "test_transformers" else []
    multiprocessing.set_forkserver_preload([__spec__.name, "torchdata.stateful_dataloader", *needed])
    multiprocessing.set_start_method("forkserver")
    torch.distributed.init_process_group("gloo")
    getattr(importlib.import_module(f"tests.training.{module}"), name)(Path(folder))
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
    print("checked")
