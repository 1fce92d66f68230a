"""Decides which requests a device may be sent.

Every device must handle the base set of dtypes, operations and options, as far as its `kernels` list them. It is sent
anything else only if it names that in `opts_in`, so an existing plug-in never gets a job that it would misread.
"""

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
_OPT_IN_DTYPES = set(DType) - {*FLOATS, *INTEGERS}
_OPT_IN_OPERATIONS = {name for name, operation in OPERATIONS.items() if operation.needs_opt_in}
_OPT_IN_OPTIONS = {name: [each for each in OPERATIONS[name].options if each.needs_opt_in] for name in OPERATIONS}
_OPTION_NAMES = {option.name for options in _OPT_IN_OPTIONS.values() for option in options}

ADDITIONS = frozenset([_ROWS, *map(str, _OPT_IN_DTYPES), *_OPT_IN_OPERATIONS, *_OPTION_NAMES])
"""Every name that `opts_in` can hold. The built-in devices opt in to all of them."""


def native_kernels(operations: Iterable[NativeOperation]) -> Kernels:
    """Returns the `kernels` of a device that computes these operations."""
    return {(operation.name, Profile.NATIVE): tuple(map(DType, operation.dtypes)) for operation in operations}


def _opt_ins_needed_by(request: Request) -> set[str]:
    """Returns the names that a device must have in `opts_in` to be sent this request."""
    recipe, selection, _, _ = request
    names = {str(recipe.dtype), recipe.operation} & ADDITIONS
    names.update(option.name for option in _OPT_IN_OPTIONS[recipe.operation] if option.asked_by(recipe))
    return names | {_ROWS} if selection.indices is not None and len(recipe.shape) > 1 else names


def can_compute(device: Device, request: Request) -> bool:
    """Returns whether the device has a kernel for the request, and has opted in to everything that it uses."""
    return _opt_ins_needed_by(request).issubset(device.opts_in) and device.has_kernel(request.recipe)


def usable_kernels(device: Device) -> Kernels:
    """Returns a device's `kernels`, without the operations and dtypes that it has not opted in to."""
    lacking = ADDITIONS.difference(device.opts_in)
    usable = {key: tuple(filterfalse(lacking.__contains__, dtypes)) for key, dtypes in device.kernels.items()}
    return {key: dtypes for key, dtypes in usable.items() if dtypes and key[0] not in lacking}
