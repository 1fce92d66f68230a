"""Bernoulli values. 16 random bits decide an element, except for the 1 in 65,536 that ties and needs 64 more."""

from __future__ import annotations

from typing import Any

import numpy as np

from tensorgen_server.compiler.jit import helper, kernel, scratch
from tensorgen_server.compiler.loops import Column, vector_loop
from tensorgen_server.compiler.types import Bytes, Integers
from tensorgen_server.operations.bernoulli.plan import Chance
from tensorgen_server.operations.common.keys import Key
from tensorgen_server.operations.common.walk import TILE, tile_indices
from tensorgen_server.operations.common.words import WORDS, encrypt, tile_bits
from tensorgen_server.operations.declaration import CpuKernel

_LANES = 32


@vector_loop(lanes=_LANES, variants=(1, 2, 4, 8))
def _compare(itemsize: int, bits: Column, chance: Any, out: Column) -> None:
    is_one = (bits.load(np.uint16) < chance.head.to(np.uint16)) | chance.head.equals(2**16)
    out.store(is_one.pick(chance.one.to(f"u{itemsize}"), 0))


@helper
def _has_tie(bits: Bytes, count: int, head: np.uint16) -> bool:
    heads, found = bits[: 2 * count].view(np.uint16), False
    for at in range(count):
        found |= heads[at] == head
    return found


@helper
def _break_ties(
    walk: Integers, position: int, key: Key, chance: Chance, bits: Bytes, itemsize: int, out: Bytes
) -> None:
    count = out.size // itemsize
    indices, heads = scratch(TILE, np.int64), bits[: 2 * count].view(np.uint16)
    counters, words = scratch(TILE, np.int64), scratch(WORDS, np.uint32)
    tile_indices(walk, position, count, indices)
    for at in range(count):
        if heads[at] == chance.head:
            counters[0] = indices[at] | -(2**63)
            encrypt(counters, min(count, 1), key, words)
            if words.view(np.uint64)[0] < np.uint64(chance.tail):
                for byte in range(itemsize):
                    out[at * itemsize + byte] = chance.one >> (8 * byte)


@kernel
def bernoulli(walk: Integers, position: int, key: Key, chance: Chance, _: int, itemsize: int, out: Bytes) -> None:
    words, size = scratch(WORDS, np.uint32), out.size // itemsize
    for done in range(0, size, TILE):
        count = min(TILE, size - done)
        bits = words.view(np.uint8)[tile_bits(walk, position + done, count, key, int(np.int64(3)), words) :]
        target = out[done * itemsize : (done + count) * itemsize]
        _compare(count, itemsize, bits, chance, target)
        if chance.tail and _has_tie(bits, count, np.uint16(chance.head)):
            _break_ties(walk, position + done, key, chance, bits, itemsize, target)


KERNELS = {Chance: CpuKernel(bernoulli, grain=2**20)}
