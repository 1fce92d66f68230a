"""PCG64 (O'Neill, 2014), through NumPy's own."""

from __future__ import annotations

import struct

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen_server.bits.states import bad_state

_STATE = struct.Struct("<16s?I")


class Pcg:
    """PCG64. Its state is 128 bits and the unused half of the last 32-bit draw; the increment comes from the seed."""

    def __init__(self, seed: int, state: bytes | None) -> None:
        self._bits = np.random.PCG64(seed)
        self.generator = np.random.Generator(self._bits)
        if state:
            if len(state) != _STATE.size:
                raise bad_state(state)
            position, has_half, half = _STATE.unpack(state)
            self._restore(int.from_bytes(position, "little"), has_half, half)

    def _restore(self, position: int | None, has_half: int, half: int) -> None:
        state = self._bits.state
        if position is not None:
            state["state"]["state"] = position
        state["has_uint32"], state["uinteger"] = int(has_half), half
        self._bits.state = state

    def draw(self, count: int) -> Array:
        """32-bit draws."""
        return self.generator.integers(2**32, size=count, dtype=np.uint32)

    def jump(self, count: int) -> None:
        """Passes over 64-bit draws, which leave the unused half alone."""
        before = self._bits.state
        self._bits.advance(count)
        self._restore(None, before["has_uint32"], before["uinteger"])

    def jump_halves(self, count: int) -> None:
        """Passes over at least one 32-bit draw."""
        count -= self._bits.state["has_uint32"]
        self._bits.advance(count // 2)
        self.draw(count % 2)

    def state(self) -> bytes:
        state = self._bits.state
        has_half = state["has_uint32"]
        return _STATE.pack(state["state"]["state"].to_bytes(16, "little"), has_half, has_half and state["uinteger"])
