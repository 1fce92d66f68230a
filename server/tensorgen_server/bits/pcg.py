"""PCG64 (O'Neill, 2014), through NumPy's own."""

from __future__ import annotations

import copy

import numpy as np

from tensorgen.values.arguments import Array
from tensorgen.values.positions import PCG_INCREMENT_BYTES, PCG_STATE
from tensorgen_server.bits.states import bad_state

_FEW = 1024  # 32-bit draws, which NumPy makes one by one in less time than it takes to set up pairs


class Pcg:
    """PCG64. Its state is 128 bits, the unused half of the last 32-bit draw, and any increment but the seed's."""

    def __init__(self, seed: int, state: bytes | None) -> None:
        self._bits = np.random.PCG64(seed)
        self.generator = np.random.Generator(self._bits)
        self._increment = (state or b"")[PCG_STATE.size :]
        if state:
            is_odd = len(self._increment) == PCG_INCREMENT_BYTES and self._increment[0] % 2
            if len(state) != PCG_STATE.size and not is_odd:
                raise bad_state(state)
            position, has_half, half = PCG_STATE.unpack_from(state)
            numbers = {"state": position, "inc": self._increment}
            self._restore(has_half, half, **{key: int.from_bytes(raw, "little") for key, raw in numbers.items() if raw})

    def _restore(self, has_half: int, half: int, **numbers: int) -> None:
        state = self._bits.state
        state["state"].update(numbers)  # type: ignore[typeddict-item]
        state["has_uint32"], state["uinteger"] = int(has_half), half
        self._bits.state = state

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
        self._restore(before["has_uint32"], before["uinteger"])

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
        state = self._bits.state
        position, has_half = state["state"]["state"].to_bytes(16, "little"), state["has_uint32"]
        return PCG_STATE.pack(position, has_half, has_half and state["uinteger"]) + self._increment
