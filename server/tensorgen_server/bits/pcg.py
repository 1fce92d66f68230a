"""PCG64 (O'Neill, 2014), through NumPy's own."""

from __future__ import annotations

import copy

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.positions import PCG_STATE, pcg_at, pcg_position

_FEW = 1024  # 32-bit draws, which NumPy makes one by one in less time than it takes to set up pairs


class Pcg:
    """PCG64. Its state is 128 bits, the unused half of the last 32-bit draw, and any increment but the seed's."""

    def __init__(self, seed: int, state: bytes | None) -> None:
        self._bits = pcg_at(seed, state or b"")
        self.generator = np.random.Generator(self._bits)
        self._has_increment = len(state or b"") > PCG_STATE.size

    def draw(self, count: int) -> Array:
        """32-bit draws."""
        if count <= _FEW:
            return self.generator.integers(2**32, size=count, dtype=np.uint32)
        saved = self._bits.state["has_uint32"]
        pairs, odd = divmod(count - saved, 2)
        if not (saved or odd):
            return self.draw_long(pairs).view(np.uint32)
        return np.concatenate([self.draw(saved), self.draw_long(pairs).view(np.uint32), self.draw(odd)])

    def draw_long(self, count: int) -> Array:
        """64-bit draws, which leave the unused half alone."""
        return self._bits.random_raw(count)

    def jump(self, count: int) -> None:
        """Passes over 64-bit draws."""
        before = self._bits.state
        self._bits.advance(count)
        self._bits.state = before | {"state": self._bits.state["state"]}  # with the half that `advance` drops

    def jump_halves(self, count: int) -> None:
        """Passes over at least one 32-bit draw."""
        count -= self._bits.state["has_uint32"]
        self._bits.advance(count // 2)
        self.draw(count % 2)

    def copy(self) -> Pcg:
        """One that goes on from here by itself."""
        twin = copy.copy(self)
        twin._bits = np.random.PCG64(0)
        twin._bits.state, twin.generator = self._bits.state, np.random.Generator(twin._bits)
        return twin

    def state(self) -> bytes:
        return pcg_position(self._bits.state, has_increment=self._has_increment)
