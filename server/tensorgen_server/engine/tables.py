"""A sampler asks for block after block with the same weights, and so has their table made once."""

from __future__ import annotations

from tensorgen.values.recipes import Recipe
from tensorgen.values.steps import Steps
from tensorgen_server.engine.spare import Spare
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.planning import LARGE_TABLE_BYTES, constants_of, plan_key


def kept_constants(recipe: Recipe, spare: Spare) -> Steps[Constants]:
    """A native recipe's constants: from the cache of plans, from the spare memory, or made anew."""
    if isinstance(outcome := constants_of(recipe), Constants):
        return outcome
    key = plan_key(recipe)
    constants: Constants = spare.get(key) or (yield from outcome)
    if constants.table_bytes > LARGE_TABLE_BYTES:
        spare.put(key, constants, constants.table_bytes)
    return constants
