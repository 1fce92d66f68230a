"""JAX's threefry keys, which are created without JAX or read from its arrays."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from tensorgen.values.arguments import ScalarLike, as_flag, as_uint64, as_whole, is_sequence
from tensorgen.values.errors import InvalidArgument, Unsupported

ROTATIONS = (17, 29, 16, 24), (13, 15, 26, 6)
"""Threefry's rotation amounts, for its even and its odd groups of four rounds."""

_WORD = 2**32 - 1
_MAX_SPLIT = 2**20


@dataclass(frozen=True, init=False, repr=False)
class JaxKey:
    """Represents `jax.random.key(seed)` without JAX. Pass it as `seed=` in a jax profile.

    Args:
        seed: The seed of the key.
        x64: Whether to use all 64 bits of the seed, as JAX does with `jax_enable_x64`. Otherwise only the low 32 bits
            are used.

    Attributes:
        data: The key's two 32-bit words, as `jax.random.key_data` returns them.

    Raises:
        InvalidArgument: The seed is not a 64-bit integer.

    Example:
        >>> client.uniform(3, seed=tensorgen.JaxKey(42), profile="jax")
        array([0.48870957, 0.6797972 , 0.6162715 ], dtype=float32)
    """

    data: tuple[int, int]

    def __init__(self, seed: ScalarLike, *, x64: bool = False) -> None:
        upper, lower = divmod(as_uint64("seed", seed), 2**32)
        vars(self).update(data=(upper if as_flag("x64", x64) else 0, lower))

    @classmethod
    def from_data(cls, data: ArrayLike) -> JaxKey:
        """Creates a key from its two words, as `jax.random.wrap_key_data` does.

        Args:
            data: Two unsigned 32-bit integers.

        Returns:
            The key.

        Raises:
            InvalidArgument: `data` is not two such integers.

        Example:
            >>> tensorgen.JaxKey.from_data([0, 42]) == tensorgen.JaxKey(42)
            True
        """
        words = data.tolist() if hasattr(data, "tolist") else data
        if not is_sequence(words) or len(words) != 2:
            raise InvalidArgument.about("data", data, "two 32-bit words")
        upper, lower = (as_whole("data", word, 0, _WORD) for word in words)
        return cls((upper << 32) | lower, x64=True)

    @property
    def seed(self) -> int:
        """The key as a 64-bit integer, which is its seed in the jax-key profile."""
        return (self.data[0] << 32) | self.data[1]

    def split(self, num: ScalarLike = 2) -> tuple[JaxKey, ...]:
        """Splits the key into new keys, as `jax.random.split` does.

        Args:
            num: The number of keys, up to 2**20.

        Returns:
            The keys. The key at index `i` equals `fold_in(i)`.

        Raises:
            InvalidArgument: `num` is outside its range.

        Example:
            >>> key, subkey = tensorgen.JaxKey(42).split()
            >>> subkey.data
            (64467757, 2916123636)
        """
        return tuple(map(self.fold_in, range(as_whole("num", num, 0, _MAX_SPLIT))))

    def fold_in(self, data: ScalarLike) -> JaxKey:
        """Derives a new key from this key and a number, as `jax.random.fold_in` does.

        Args:
            data: An integer from 0 to 2**32 - 1. A NumPy or JAX integer outside that range wraps around, as in JAX.

        Returns:
            The new key.

        Raises:
            InvalidArgument: `data` is not an integer, or is a Python integer outside the range.

        Example:
            >>> tensorgen.JaxKey(42).fold_in(1).data
            (64467757, 2916123636)
        """
        if getattr(getattr(data, "dtype", None), "kind", "") in ("i", "u"):
            data = as_uint64("data", data) & _WORD
        keys = *self.data, self.data[0] ^ self.data[1] ^ 0x1BD11BDA
        x, y = keys[0], (keys[1] + as_whole("data", data, 0, _WORD)) & _WORD
        for group in range(1, 6):  # Threefry-2x32, in 20 rounds
            for rotation in ROTATIONS[group % 2]:
                x = (x + y) & _WORD
                y = (((y << rotation) | (y >> (32 - rotation))) & _WORD) ^ x
            x, y = (x + keys[group % 3]) & _WORD, (y + keys[(group + 1) % 3] + group) & _WORD
        return JaxKey((x << 32) | y, x64=True)

    def __repr__(self) -> str:
        return f"JaxKey.from_data({self.data})"


def key_of(value: Any) -> JaxKey | None:
    """Returns the value as a key if it is a `JaxKey`, a JAX key or the two uint32 words of `PRNGKey`; else None."""
    if isinstance(value, JaxKey):
        return value
    dtype = getattr(value, "dtype", None)
    if dtype is None:
        return None
    if is_jax_array(value):
        return _key_of_array(sys.modules["jax"], value)
    return JaxKey.from_data(value) if _is_raw(value) else None


def is_jax_array(value: object) -> bool:
    """Returns whether the value is a JAX array or key."""
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def _is_raw(value: Any) -> bool:
    return bool(value.dtype == np.uint32 and value.shape == (2,))


def _key_of_array(jax: Any, value: Any) -> JaxKey | None:
    is_typed = jax.dtypes.issubdtype(value.dtype, jax.dtypes.prng_key)
    if not (is_typed or _is_raw(value)):
        return None
    if is_typed and (kind := str(jax.random.key_impl(value))) != "threefry2x32":
        raise Unsupported.about("seed", f"a key of {kind}", "a threefry2x32 key")
    if not jax.config.jax_threefry_partitionable:
        raise Unsupported("jax_threefry_partitionable is off, and JAX then gives other numbers", field="seed")
    if isinstance(value, jax.core.Tracer) or (is_typed and value.shape):
        raise InvalidArgument.about("seed", value, "one key, outside jit and vmap")
    return JaxKey.from_data(jax.random.key_data(value))
