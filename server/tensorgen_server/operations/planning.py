"""From a native recipe to its constants, which are cached."""

from __future__ import annotations

from collections.abc import Hashable

from tensorgen.values.errors import Unsupported, one_of
from tensorgen.values.recipes import RandomRecipe, Recipe
from tensorgen.values.steps import Steps, finish
from tensorgen_server.cache import BoundedCache
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.keys import NO_KEY, Key, calls_made, key_of

LARGE_TABLE_BYTES = 2**18
"""Constants above this size are not for these caches, but for the engine's, which answers to --max-memory."""

_ENTRY_BYTES = 1024
_dear: BoundedCache[Constants] = BoundedCache(4 * 2**20)
_cheap: BoundedCache[Constants] = BoundedCache(2**20)
"""Those of one step and no table. They are kept apart, so that ever new bounds push out nothing of many steps."""


def constants_of(recipe: Recipe) -> Constants | Steps[Constants]:
    """Checks a native recipe. Where the rest is long work that has not been done before, returns its steps."""
    operation = OPERATIONS[recipe.operation]
    if recipe.dtype not in operation.dtypes:
        raise Unsupported.about("dtype", str(recipe.dtype), f"{one_of(operation.dtypes)} for {operation.name}")
    _, inputs = key = plan_key(recipe)
    if known := _cheap.get(key) or _dear.get(key):
        return known
    outcome = operation.plan.reduce(*inputs)
    if not isinstance(outcome, Constants):
        return _remember_later(key, outcome)
    return _remember(key, outcome) if outcome.table_bytes else _cheap.put(key, outcome, _ENTRY_BYTES)


def _remember(key: Hashable, constants: Constants) -> Constants:
    if constants.table_bytes <= LARGE_TABLE_BYTES:
        _dear.put(key, constants, _ENTRY_BYTES + constants.table_bytes)
    return constants


def _remember_later(key: Hashable, steps: Steps[Constants]) -> Steps[Constants]:
    return _remember(key, (yield from steps))


def plan_key(recipe: Recipe) -> tuple[str, tuple[Hashable, ...]]:
    """Equal for recipes that have the same constants."""
    return recipe.operation, OPERATIONS[recipe.operation].plan.inputs(recipe)


def table_bytes(recipe: Recipe) -> int:
    """The memory to admit for making and holding a native recipe's constants."""
    measure = OPERATIONS[recipe.operation].table_bytes
    nbytes = measure(recipe) if measure else 0
    return nbytes if nbytes > LARGE_TABLE_BYTES else 0


def constants_now(recipe: Recipe) -> Constants:
    """The constants, for a caller that takes turns with nobody."""
    outcome = constants_of(recipe)
    return outcome if isinstance(outcome, Constants) else finish(outcome)


def key_for(recipe: Recipe, state: bytes | None) -> Key:
    """The key of a lone call, or of a generator's call at this state."""
    if isinstance(recipe, RandomRecipe):
        return key_of(recipe.operation, recipe.seed, recipe.stream, calls_made(state))
    return NO_KEY
