"""Runs both sides of each table on the Porting page. A table's heading seeds them."""

import importlib
import math
import re
import sys

import numpy as np
import pytest

import tensorgen
from tensorgen.arrays.interop import from_torch, is_torch
from tests.support.frameworks import require_jax_normal
from tests.support.processes import ROOT, run
from tests.support.strategies import assert_same

PAGE = (ROOT / "docs/porting.md").read_text().partition("## Handing")[0]
TABLES = [
    re.findall(r"^\| `(.*)` \| `(.*)` \|$", table, re.MULTILINE) for table in re.findall(r"(?m)(?:^\|.*\n)+", PAGE)
]


def case(table):
    package = re.search(r"torch|jax|paddle|np|sklearn|datasets|random", table[0][0])[0].replace("np", "numpy")
    marks = () if package in ("numpy", "random") else pytest.mark.frameworks
    return pytest.param(package, table, id=package, marks=marks)


def test_no_row_is_left_out():
    assert sum(map(len, TABLES)) == PAGE.count("\n| ") - len(TABLES) > 35


@pytest.mark.parametrize(("package", "table"), [case(table) for table in TABLES])
@pytest.mark.parametrize("shape", [(3,), (37, 101)])
def test_a_table(client, package, table, shape):
    if package == "jax":
        require_jax_normal("float32")
    common = {"shape": shape, "n": 1001, "p": [0.1, 0, 0.6, 0.3]}
    theirs = common | {"np": np, package: importlib.import_module(package)}
    ours = common | {"client": client, "tensorgen": tensorgen, "np": np, "math": math}
    (their_seeding, our_seeding), *rows = table
    exec(their_seeding, theirs)
    exec(our_seeding, ours)
    for their_call, our_call in rows:
        expected = eval(their_call, theirs)
        assert_same(eval(our_call, ours), from_torch(expected) if is_torch(expected) else expected)


@pytest.mark.frameworks
@pytest.mark.parametrize("has_generator", [False, True])
def test_each_epoch_of_a_data_loader(client, has_generator):
    import torch

    torch.manual_seed(42)
    generator = torch.Generator().manual_seed(42) if has_generator else None
    loader = torch.utils.data.DataLoader(range(99), 10, shuffle=True, generator=generator)
    rng = client.generator(42, profile="torch-exact")
    for _ in range(3):
        seeds = rng.uniform(1 if has_generator else 2, 0, 2**63, dtype="int64")
        if has_generator:
            order, _unused = rng.randperm(99), rng.randperm(99)
        else:
            order = client.randperm(99, seed=seeds[1], profile="torch-exact")
        assert_same(order, torch.cat(list(loader)).numpy())


WARNED = """
import warnings, tensorgen, tensorgen_server
warnings.simplefilter("always")
client = tensorgen_server.LocalClient()
client.normal(20, profile="torch-exact"), client.uniform(20, profile="torch")
warnings.warn("nothing so far")
{call}
client.normal(20, profile="torch")
"""


@pytest.mark.parametrize(
    "call", ["client.generator(profile='torch').normal(3)", "client.batch([tensorgen.Normal(3, profile='torch')])"]
)
def test_a_torch_normal_warns_once(call):
    before, _, after = run(
        sys.executable, "-c", WARNED.format(call=call + "; warnings.warn('again')")
    ).stderr.partition("so far")
    first, _, second = after.partition("again")
    assert [text.count("only close") for text in (before, first, second)] == [0, 1, 0]
    assert "torch-exact" in first
