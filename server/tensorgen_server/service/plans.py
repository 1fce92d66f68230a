"""The plan cache: a request that comes again with other seeds is not decoded or checked again."""

from __future__ import annotations

from typing import Any, TypeAlias

from tensorgen.values.errors import InvalidArgument
from tensorgen.values.numbers import Numbers
from tensorgen.values.profiles import as_seed
from tensorgen.values.recipes import RECIPES, RandomRecipe
from tensorgen.wire import decode
from tensorgen_server.cache import BoundedCache
from tensorgen_server.engine.items import KEPT_TABLE_BYTES, Item, Template

CutOut: TypeAlias = dict[str, Numbers] | None
"""The long lists of a message, which were read apart from it."""

RANDOM = {operation for operation, kind in RECIPES.items() if issubclass(kind, RandomRecipe)}

# What a decoded and planned item takes beside its lists, measured and rounded up.
_ITEM_BYTES, _AXIS_BYTES = 2560 + KEPT_TABLE_BYTES, 320

KEPT_BYTES = 20 * 2**20
"""Room for some 4,000 plans, such as one for each length that a sequence can have."""

_LONGEST_REMEMBERED = 512
_ANY_PROFILES_SEED = 1

_known: BoundedCache[tuple[Template, int]] = BoundedCache(KEPT_BYTES)
"""Templates and their memory, by the bytes of a request without its seed, stream and generator."""


def item_of(operation: str, message: Any, is_resumed: bool, cut_out: CutOut = None) -> tuple[Item, int]:
    """An operation's request as an item, and the memory of that. The message loses all that the cache ignores."""
    state = None
    if is_random := operation in RANDOM:
        seed, stream = message.seed if message.HasField("seed") else None, message.stream
        message.seed, message.stream = _ANY_PROFILES_SEED, 0
        if message.HasField("generator"):
            state = decode.state(message.generator)
            message.ClearField("generator")
    unseeded = message.SerializeToString()
    known = None if cut_out else _known.get((operation, unseeded))
    template, memory = known or _decode(operation, message, unseeded, cut_out)
    if not is_random:
        return Item(template), memory
    if state is not None:
        template, memory = Template(template.request.at(state)), memory + len(state)
    if seed is None:
        if is_resumed or state:
            raise InvalidArgument.about("seed", None, "the seed that its header gave, since this call continues one")
        seed = as_seed(None, template.request.recipe.profile)
    return Item(template, (seed,), (stream,)), memory


def _decode(operation: str, message: Any, unseeded: bytes, cut_out: CutOut) -> tuple[Template, int]:
    request = decode.request(operation, message, **cut_out or {})
    memory = _ITEM_BYTES + _AXIS_BYTES * (len(request.recipe.shape) + len(request.selection.axes)) + len(unseeded)
    known = Template(request), memory
    if len(unseeded) <= _LONGEST_REMEMBERED and not cut_out:
        _known.put((operation, unseeded), known, memory)
    return known
