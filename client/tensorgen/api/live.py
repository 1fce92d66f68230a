"""Converts between a position and the state of a live generator.

A live generator is a framework's own object: a torch, NumPy or Python generator. This module never imports torch.
"""

from __future__ import annotations

import random
import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.positions import (
    TWISTER_WORDS,
    legacy_position,
    pcg_at,
    pcg_position,
    set_legacy,
    twister_of,
    twister_position,
)
from tensorgen.values.profiles import Profile
from tensorgen.values.versions import Version, version_of

_TORCH_STATE = struct.Struct(f"<QiiQ{8 * TWISTER_WORDS}s8xd8xi4xf?3x")
"""The state of torch's CPU generator: the seed, the unused words plus one, whether it is seeded, the index of the next
word, the words, and two spare normal values, each followed by a flag that says whether it is valid.
"""


class Live(NamedTuple):
    """Reads and writes one kind of live generator."""

    profiles: tuple[Profile, ...]
    """The profiles that can continue it, with the closest match first."""
    read: Callable[[Any], tuple[int, bytes]]
    """Returns the generator's seed and position."""
    write: Callable[[Any, int, bytes], None]
    """Sets the generator from a seed and a position. An empty position means the start of the seed's sequence."""


def kind_of(field: str, live: Any) -> Live:
    """Returns the kind of a live generator, after checking that a profile can continue it."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(live, torch.Generator):
        kind, found, needed = _TORCH, live.device.type, "cpu"
    elif isinstance(live, np.random.Generator):
        kind, found, needed = _NUMPY, live.bit_generator.state["bit_generator"], "PCG64"
    elif isinstance(live, np.random.RandomState) or live is np.random:
        kind, found, needed = _NUMPY_LEGACY, live.get_state(legacy=False)["bit_generator"], "MT19937"
    elif isinstance(live, random.Random) or live is random:
        kind, found, needed = _PYTHON, _source_of(live), "MT19937"
    elif isinstance(live, np.random.BitGenerator):
        raise Unsupported.about(field, type(live).__name__, "a np.random.Generator on PCG64, not a bare bit generator")
    else:
        raise InvalidArgument.about(
            field, live, "a torch.Generator, a np.random.Generator, a RandomState or a random.Random"
        )
    if found != needed:
        raise Unsupported.about(field, f"a {type(live).__name__} on {found}", f"one on {needed}")
    return kind


def _source_of(live: Any) -> str:
    """Names a Python generator's algorithm. A subclass such as SystemRandom does not use the twister it inherits."""
    kind = random.Random if live is random else type(live)
    is_plain = kind.random is random.Random.random and kind.getrandbits is random.Random.getrandbits
    return "MT19937" if is_plain else "a source of its own"


def torch_build(kind: Live) -> tuple[Version, str] | None:
    """Returns what a live torch generator's numbers depend on: the version, and the CPU kernels that are in use."""
    if kind is not _TORCH:
        return None
    return version_of("torch"), sys.modules["torch"].backends.cpu.get_cpu_capability()


def _read_torch(live: Any) -> tuple[int, bytes]:
    state = live.get_state().numpy().tobytes()
    if len(state) != _TORCH_STATE.size:
        raise Unsupported(f"this torch's generator has an unknown state, of {len(state)} bytes", field="like")
    seed, left, _, _, words, spare, has_spare, _, has_float_spare = _TORCH_STATE.unpack(state)
    if has_float_spare:
        raise Unsupported("the generator holds a spare float32 normal value, which no profile keeps", field="like")
    used = TWISTER_WORDS + 1 - left
    return seed, twister_position(np.frombuffer(words, "<u8"), used, spare if has_spare else None)


def _write_torch(live: Any, seed: int, position: bytes) -> None:
    if not position:
        live.manual_seed(seed)
        return
    words, spare, has_spare = twister_of(position)
    state = _TORCH_STATE.pack(seed, 1, True, TWISTER_WORDS, words.astype("<u8").tobytes(), spare, has_spare, 0, False)
    live.set_state(sys.modules["torch"].from_numpy(np.frombuffer(bytearray(state), np.uint8)))


def _read_numpy(live: Any) -> tuple[int, bytes]:
    return 0, pcg_position(live.bit_generator.state, has_increment=True)


def _write_numpy(live: Any, seed: int, position: bytes) -> None:
    live.bit_generator.state = pcg_at(seed, position).state


def _read_numpy_legacy(live: Any) -> tuple[int, bytes]:
    return 0, legacy_position(live)


def _write_numpy_legacy(live: Any, seed: int, position: bytes) -> None:
    if not position:
        live.seed(seed)
        return
    set_legacy(live, position)


def _read_python(live: Any) -> tuple[int, bytes]:
    _, (*words, used), spare = live.getstate()
    return 0, twister_position(words, used, spare)


def _write_python(live: Any, seed: int, position: bytes) -> None:
    if not position:
        live.seed(seed)
        return
    words, spare, has_spare = twister_of(position)
    live.setstate((random.Random.VERSION, (*words.tolist(), TWISTER_WORDS), spare if has_spare else None))


def start_of(profile: Profile, words: tuple[int, ...]) -> bytes:
    """Returns the position at which a seed of several words starts. Python seeds its twister as RandomState does."""
    if profile is Profile.NUMPY:
        return _read_numpy(np.random.default_rng(words))[1]
    return legacy_position(np.random.RandomState(words))


_TORCH = Live((Profile.TORCH_EXACT, Profile.TORCH), _read_torch, _write_torch)
_NUMPY = Live((Profile.NUMPY,), _read_numpy, _write_numpy)
_NUMPY_LEGACY = Live((Profile.NUMPY_LEGACY,), _read_numpy_legacy, _write_numpy_legacy)
_PYTHON = Live((Profile.PYTHON,), _read_python, _write_python)
