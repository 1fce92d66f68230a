"""Runs both sides of each table on the Porting page. A table's heading seeds them."""

import importlib
import re

import numpy as np
import pytest

import tensorgen
from tensorgen.arrays.interop import from_torch, is_torch
from tests.support.frameworks import require_jax_normal
from tests.support.processes import ROOT
from tests.support.strategies import assert_same

PAGE = (ROOT / "docs/porting.md").read_text().partition("## Handing")[0]
TABLES = [
    re.findall(r"^\| `(.*)` \| `(.*)` \|$", table, re.MULTILINE) for table in re.findall(r"(?m)(?:^\|.*\n)+", PAGE)
]


def case(table):
    package = re.search(r"torch|jax|paddle|np", table[0][0])[0].replace("np", "numpy")
    return pytest.param(package, table, id=package, marks=() if package == "numpy" else pytest.mark.frameworks)


def test_no_row_is_left_out():
    assert sum(map(len, TABLES)) == PAGE.count("\n| ") - len(TABLES) > 35


@pytest.mark.parametrize(("package", "table"), [case(table) for table in TABLES])
@pytest.mark.parametrize("shape", [(3,), (37, 101)])
def test_a_table(client, package, table, shape):
    if package == "jax":
        require_jax_normal("float32")
    common = {"shape": shape, "n": 1001, "p": [0.1, 0, 0.6, 0.3]}
    theirs = common | {"np": np, package: importlib.import_module(package)}
    ours = common | {"client": client, "tensorgen": tensorgen}
    (their_seeding, our_seeding), *rows = table
    exec(their_seeding, theirs)
    exec(our_seeding, ours)
    for their_call, our_call in rows:
        expected = eval(their_call, theirs)
        assert_same(eval(our_call, ours), from_torch(expected) if is_torch(expected) else expected)
