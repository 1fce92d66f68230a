"""The generators of torch and NumPy, read into a position and set from one. Torch is never imported."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tensorgen.values.errors import InvalidArgument, Unsupported
from tensorgen.values.positions import SPARE_NORMAL, WINDOW_BYTES, bad_state, pcg_at, pcg_position
from tensorgen.values.profiles import Profile
from tensorgen.values.versions import Version, version_of

_WORDS, _MIDDLE, _TWIST, _UPPER, _LOWER = 624, 397, 0x9908B0DF, 0x80000000, 0x7FFFFFFF

_TORCH_STATE = struct.Struct(f"<QiiQ{8 * _WORDS}s8xd8xi4xf?3x")
"""The seed, words left plus one, whether it is seeded, the next word's place, the words, and two spare normal values,
each followed by whether it is one."""


class Live(NamedTuple):
    """One kind of generator."""

    profiles: tuple[Profile, ...]
    """That continue it, the closest first."""
    read: Callable[[Any], tuple[int, bytes]]
    """A seed and a position."""
    write: Callable[[Any, int, bytes], None]
    """From those. An empty position is the seed's start."""


def kind_of(field: str, live: Any) -> Live:
    """Checks that the value is a generator that a profile can continue."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(live, torch.Generator):
        kind, found, needed = _TORCH, live.device.type, "cpu"
    elif isinstance(live, np.random.Generator):
        kind, found, needed = _NUMPY, live.bit_generator.state["bit_generator"], "PCG64"
    elif isinstance(live, np.random.RandomState) or live is np.random:
        kind, found, needed = _NUMPY_LEGACY, live.get_state(legacy=False)["bit_generator"], "MT19937"
    elif isinstance(live, np.random.BitGenerator):
        raise Unsupported.about(field, type(live).__name__, "a np.random.Generator on PCG64, not a bare bit generator")
    else:
        raise InvalidArgument.about(field, live, "a torch.Generator, a np.random.Generator or a RandomState")
    if found != needed:
        raise Unsupported.about(field, f"a {type(live).__name__} on {found}", f"one on {needed}")
    return kind


def torch_build(kind: Live) -> tuple[Version, str] | None:
    """Returns what a live torch generator's numbers depend on: the version, and the CPU kernels that are in use."""
    if kind is not _TORCH:
        return None
    return version_of("torch"), sys.modules["torch"].backends.cpu.get_cpu_capability()


def _twister_position(words: list[int], used: int, spare: float | None) -> bytes:
    """The frameworks make 624 words ahead. A position has the 624 before the next, so the recurrence runs backwards."""
    line = [0] * (_WORDS - used) + words
    for at in reversed(range(_WORDS - used)):
        twisted = line[at + _WORDS] ^ line[at + _MIDDLE]
        joined = ((twisted ^ _TWIST) << 1) | 1 if twisted & _UPPER else twisted << 1
        line[at], line[at + 1] = joined & _UPPER, (line[at + 1] & _UPPER) | (joined & _LOWER)
    if not used and line[_WORDS] != words[0]:
        raise Unsupported("this twister's next word was set by hand: draw a number from it first", field="like")
    return np.array(line[:_WORDS], "<u4").tobytes() + (b"" if spare is None else SPARE_NORMAL.pack(spare))


def _twister_of(position: bytes) -> tuple[Any, float, bool]:
    """The words, all of them used, and a spare normal value and whether it is one."""
    if len(position) not in (WINDOW_BYTES, WINDOW_BYTES + SPARE_NORMAL.size):
        raise bad_state(position)
    rest = position[WINDOW_BYTES:]
    return np.frombuffer(position, "<u4", _WORDS), SPARE_NORMAL.unpack(rest)[0] if rest else 0.0, bool(rest)


def _read_torch(live: Any) -> tuple[int, bytes]:
    state = live.get_state().numpy().tobytes()
    if len(state) != _TORCH_STATE.size:
        raise Unsupported(f"this torch's generator has an unknown state, of {len(state)} bytes", field="like")
    seed, left, _, _, words, spare, has_spare, _, has_float_spare = _TORCH_STATE.unpack(state)
    if has_float_spare:
        raise Unsupported("the generator holds a spare float32 normal value, which no profile keeps", field="like")
    used = _WORDS + 1 - left
    return seed, _twister_position(np.frombuffer(words, "<u8").tolist(), used, spare if has_spare else None)


def _write_torch(live: Any, seed: int, position: bytes) -> None:
    if not position:
        live.manual_seed(seed)
        return
    words, spare, has_spare = _twister_of(position)
    state = _TORCH_STATE.pack(seed, 1, True, _WORDS, words.astype("<u8").tobytes(), spare, has_spare, 0, False)
    live.set_state(sys.modules["torch"].from_numpy(np.frombuffer(bytearray(state), np.uint8)))


def _read_numpy(live: Any) -> tuple[int, bytes]:
    return 0, pcg_position(live.bit_generator.state, has_increment=True)


def _write_numpy(live: Any, seed: int, position: bytes) -> None:
    live.bit_generator.state = pcg_at(seed, position).state


def _read_numpy_legacy(live: Any) -> tuple[int, bytes]:
    _, words, used, has_spare, spare = live.get_state()
    return 0, _twister_position(words.tolist(), used, spare if has_spare else None)


def _write_numpy_legacy(live: Any, seed: int, position: bytes) -> None:
    if not position:
        live.seed(seed)
        return
    words, spare, has_spare = _twister_of(position)
    live.set_state(("MT19937", words, _WORDS, int(has_spare), spare))


_TORCH = Live((Profile.TORCH_EXACT, Profile.TORCH), _read_torch, _write_torch)
_NUMPY = Live((Profile.NUMPY,), _read_numpy, _write_numpy)
_NUMPY_LEGACY = Live((Profile.NUMPY_LEGACY,), _read_numpy_legacy, _write_numpy_legacy)
