"""Rectangular blocks of a tensor, as one range for each axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import torch

Block: TypeAlias = tuple[range, ...]


def whole_block(shape: Sequence[int]) -> Block:
    """Returns the block of all elements."""
    return tuple(map(range, shape))


def shape_of(block: Block) -> tuple[int, ...]:
    """Returns a block's lengths."""
    return tuple(map(len, block))


def overlap(first: Block, second: Block) -> Block:
    """Returns the intersection of two blocks, which may be empty."""
    return tuple(range(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(first, second, strict=True))


def slices_within(inner: Block, outer: Block) -> tuple[slice, ...]:
    """Returns the index of a block in a tensor that holds the outer block."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


def block_of_view(view: torch.Tensor, shape: Sequence[int]) -> Block | None:
    """Returns the block that a view of a contiguous tensor covers, in the same order, or None if there is none."""
    if view.numel() == math.prod(shape) and view.is_contiguous():
        return whole_block(shape)
    if not view.numel():
        return None
    steps = [(length, stride) for length, stride in zip(view.shape, view.stride(), strict=True) if length > 1]
    block = []
    offset = view.storage_offset()
    for axis, size in enumerate(shape):
        stride = math.prod(shape[axis + 1 :])
        start, offset = divmod(offset, stride)
        length = steps.pop(0)[0] if steps and size > 1 and steps[0][1] == stride else 1
        if start + length > size:
            return None
        block.append(range(start, start + length))
    return None if steps else tuple(block)


def covers(blocks: Sequence[Block], shape: Sequence[int]) -> bool:
    """Returns whether every element is in a block."""
    if whole_block(shape) in blocks or 0 in shape:
        return True
    cuts = [
        sorted({0, size, *(end for block in blocks for end in (block[axis].start, block[axis].stop))})
        for axis, size in enumerate(shape)
    ]
    cells = np.zeros([len(each) - 1 for each in cuts], bool)
    for block in blocks:
        cells[tuple(slice(at.index(a.start), at.index(a.stop)) for at, a in zip(cuts, block, strict=True))] = True
    return bool(cells.all())
