"""What a device says that it computes, and what it may therefore be sent."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import filterfalse

from tensorgen.values.dtypes import FLOATS, INTEGERS, DType
from tensorgen.values.profiles import Profile
from tensorgen.values.requests import Request
from tensorgen_server.interface import Device, Kernels
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.operations.declaration import NativeOperation

_ROWS = "rows"
_LATER_DTYPES = set(DType) - {*FLOATS, *INTEGERS}
_LATER_OPERATIONS = {name for name, operation in OPERATIONS.items() if operation.needs_opt_in}
_LATER_OPTIONS = {name: [each for each in OPERATIONS[name].options if each.needs_opt_in] for name in OPERATIONS}
_OPTION_NAMES = {option.name for options in _LATER_OPTIONS.values() for option in options}

ADDITIONS = frozenset([_ROWS, *map(str, _LATER_DTYPES), *_LATER_OPERATIONS, *_OPTION_NAMES])
"""The `opts_in` of our own devices."""


def native_kernels(operations: Iterable[NativeOperation]) -> Kernels:
    """The `kernels` of a device that computes these operations."""
    return {(operation.name, Profile.NATIVE): tuple(map(DType, operation.dtypes)) for operation in operations}


def _additions_in(request: Request) -> set[str]:
    """What a request has that the first release could not have sent to a device."""
    recipe, selection, _, _ = request
    names = {str(recipe.dtype), recipe.operation} & ADDITIONS
    names.update(option.name for option in _LATER_OPTIONS[recipe.operation] if option.asked_by(recipe))
    return names | {_ROWS} if selection.indices is not None and len(recipe.shape) > 1 else names


def can_compute(device: Device, request: Request) -> bool:
    """Whether the device has a kernel for the request, and was written for all that is in it."""
    return _additions_in(request).issubset(device.opts_in) and device.has_kernel(request.recipe)


def usable_kernels(device: Device) -> Kernels:
    """Its `kernels`, less what it will never be sent."""
    lacking = ADDITIONS.difference(device.opts_in)
    usable = {key: tuple(filterfalse(lacking.__contains__, dtypes)) for key, dtypes in device.kernels.items()}
    return {key: dtypes for key, dtypes in usable.items() if dtypes and key[0] not in lacking}
