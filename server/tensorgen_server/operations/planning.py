"""Reduces a native recipe to its constants, and caches them."""

from __future__ import annotations

from collections.abc import Hashable

from cachetools import LRUCache

from tensorgen.values.errors import Unsupported, one_of
from tensorgen.values.locks import Lock
from tensorgen.values.recipes import RandomRecipe, Recipe
from tensorgen.values.steps import Steps, finish
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.common.constants import Constants
from tensorgen_server.operations.common.keys import NO_KEY, Key, calls_made, key_of

LARGE_TABLE_BYTES = 2**18
"""Constants above this size go to the engine's cache, which counts against --max-memory."""

_CACHE_BYTES = 8 * 2**20
_ENTRY_BYTES = 1024


def _new_cache() -> LRUCache[Hashable, Constants]:
    return LRUCache(_CACHE_BYTES, getsizeof=lambda constants: _ENTRY_BYTES + constants.table_bytes)


_cache = _new_cache()
_lock = Lock()


def check_dtype(recipe: Recipe) -> None:
    """Raises Unsupported if the native operation does not have the recipe's dtype."""
    operation = OPERATIONS[recipe.operation]
    if recipe.dtype not in operation.dtypes:
        raise Unsupported.about("dtype", str(recipe.dtype), f"{one_of(operation.dtypes)} for {operation.name}")


def needs_key(recipe: Recipe) -> bool:
    """Returns whether a native recipe's constants depend on its seed, its stream and its generator's state."""
    return OPERATIONS[recipe.operation].needs_key(recipe)


def constants_of(recipe: Recipe, state: bytes | None = None) -> Constants | Steps[Constants]:
    """Checks a native recipe and returns its constants, or the steps that compute them if that is long work."""
    operation = OPERATIONS[recipe.operation]
    check_dtype(recipe)
    _, inputs = key = plan_key(recipe, state)
    with _lock.current:
        known = _cache.get(key)
    if known is not None:
        return known
    outcome = operation.plan.reduce(*inputs)
    return _remember(key, outcome) if isinstance(outcome, Constants) else _remember_later(key, outcome)


def _remember(key: Hashable, constants: Constants) -> Constants:
    global _cache
    if constants.table_bytes <= LARGE_TABLE_BYTES:
        with _lock.current:
            try:
                _cache[key] = constants
            except BaseException:  # Ctrl-C can leave the cache's tables inconsistent
                _cache = _new_cache()
                raise
    return constants


def _remember_later(key: Hashable, steps: Steps[Constants]) -> Steps[Constants]:
    return _remember(key, (yield from steps))


def plan_key(recipe: Recipe, state: bytes | None = None) -> tuple[str, tuple[Hashable, ...]]:
    """Returns a value that is equal for recipes with the same constants."""
    inputs = OPERATIONS[recipe.operation].plan.inputs(recipe)
    return recipe.operation, (*inputs, key_for(recipe, state)) if needs_key(recipe) else inputs


def table_bytes(recipe: Recipe) -> int:
    """Returns the memory to reserve for building and holding a native recipe's constants."""
    measure = OPERATIONS[recipe.operation].table_bytes
    nbytes = measure(recipe) if measure else 0
    return nbytes if nbytes > LARGE_TABLE_BYTES else 0


def constants_now(recipe: Recipe, state: bytes | None = None) -> Constants:
    """Returns the constants without yielding."""
    outcome = constants_of(recipe, state)
    return outcome if isinstance(outcome, Constants) else finish(outcome)


def key_for(recipe: Recipe, state: bytes | None) -> Key:
    """Returns the key of a standalone call, or of a generator's call at this state."""
    if isinstance(recipe, RandomRecipe):
        return key_of(recipe.operation, recipe.seed_bits, recipe.stream, calls_made(state))
    return NO_KEY
