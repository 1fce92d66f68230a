"""A sampler asks for block after block with the same weights, and so has their table made once."""

from __future__ import annotations

from tensorgen.values.recipes import Recipe
from tensorgen.values.steps import Steps
from tensorgen_server.engine.spare import Spare
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.planning import LARGE_TABLE_BYTES, constants_of, plan_key


def kept_constants(recipe: Recipe, spare: Spare) -> Steps[Constants]:
    """A native recipe's constants: from the spare memory, from the cache of plans, or made anew."""
    key = plan_key(recipe)
    outcome = spare.get(key) or constants_of(recipe)
    constants = outcome if isinstance(outcome, Constants) else (yield from outcome)
    if constants.table_bytes > LARGE_TABLE_BYTES:
        spare.put(key, constants, constants.table_bytes)
    return constants
