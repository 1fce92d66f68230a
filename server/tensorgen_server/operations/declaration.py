"""The types with which a native operation declares itself.

An operation is a folder. Its `__init__.py` holds a `NativeOperation`, which dispatch, the device listing and the
conformance suite all read. The folder also has the five modules that the protocols below describe. Each is imported on
first use: `--help` needs none, and only the `numpy` device needs the reference.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

if TYPE_CHECKING:
    from tensorgen.values.arguments import Array
    from tensorgen.values.dtypes import DType
    from tensorgen.values.recipes import Recipe
    from tensorgen.values.steps import Steps
    from tensorgen_server.operations.common.constants import Constants
    from tensorgen_server.operations.common.device import KernelCall
    from tensorgen_server.operations.common.keys import Key


FLOAT_NAMES = "float16", "bfloat16", "float32", "float64"
INTEGER_NAMES = "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"


class Option(NamedTuple):
    """A feature that a framework's profile may lack."""

    name: str
    defaults: Mapping[str, object]
    """A recipe asks for the option if any of these fields has another value."""
    needs_opt_in: bool = False
    """Whether it is outside the base set, and so is sent only to devices that name it in `opts_in`."""

    def asked_by(self, recipe: object) -> str | None:
        """Returns the first field with which the recipe asks for the option, or None."""
        for field, default in self.defaults.items():
            if getattr(recipe, field) != default:
                return field
        return None


class CpuKernel(NamedTuple):
    """A compiled function of (walk, position, key, parameters, dtype code, itemsize, out)."""

    function: Callable[..., None]
    grain: int
    """The minimum number of elements that is worth a separate thread: a few tenths of a millisecond of work."""
    is_quick: bool = True
    """Whether a full message of consecutive elements can be computed in one short step."""


class PlanModule(Protocol):
    """`plan.py` checks a recipe and reduces it, in exact arithmetic, to constants for any backend."""

    def inputs(self, recipe: Any) -> tuple[Hashable, ...]:
        """Returns the arguments of `reduce`. They are the cache key, so `reduce` sees nothing else of a recipe."""

    def reduce(self, *inputs: Any) -> Constants | Steps[Constants]:
        """Returns the constants, or steps if they take over about 1 ms. Raises at once if the recipe is invalid."""


class CpuModule(Protocol):
    """`cpu.py` has the compiled kernels."""

    KERNELS: Mapping[type, CpuKernel]
    """The kernel for each type of parameters."""


class DeviceModule(Protocol):
    """`device.py` launches the kernels of `device.cl`, which is one source for CUDA and OpenCL."""

    DEFINITIONS: str
    """Constant definitions that are prepended to that source."""

    def call_of(self, parameters: Any, key: Key, dtype: DType) -> KernelCall: ...


class ReferenceModule(Protocol):
    """`reference.py` is the oracle, in plain NumPy."""

    def elements(self, indices: Array, key: Key, parameters: Any, dtype: DType) -> Array: ...


class CasesModule(Protocol):
    """`cases.py` feeds the conformance suite."""

    def recipes(self, size: int, dtype: DType) -> Iterator[Recipe]:
        """Yields a recipe for each code path of the kernels, as close to this size as the dtype allows."""


@dataclass(frozen=True)
class NativeOperation:
    """One operation of the native profile."""

    name: str
    """The name of its folder and its command, and the `operation` of its recipes."""
    dtypes: tuple[str, ...]
    """The dtypes that its plan and all its kernels support."""
    options: tuple[Option, ...] = ()
    needs_floats: bool = False
    """Whether a device needs float64 and subnormal floats for it. Otherwise it is all integer arithmetic."""
    has_device_kernels: bool = True
    """Whether it has `device.py` and `device.cl`. If not, the host computes it for an accelerator."""
    needs_opt_in: bool = False
    """Whether it is outside the base set, and so is sent only to devices that name it in `opts_in`."""
    table_bytes: Callable[[Any], int] | None = None
    """Returns the peak memory for building and holding a recipe's constants. Set it if that grows with the recipe."""
    needs_key: Callable[[Any], bool] = lambda recipe: False
    """Whether a recipe's constants are random, as a shuffled table is. `reduce` then gets the key after its inputs."""

    @functools.cached_property
    def plan(self) -> PlanModule:
        return cast(PlanModule, self._module("plan"))

    @functools.cached_property
    def cpu(self) -> CpuModule:
        return cast(CpuModule, self._module("cpu"))

    @functools.cached_property
    def device(self) -> DeviceModule:
        return cast(DeviceModule, self._module("device"))

    @functools.cached_property
    def reference(self) -> ReferenceModule:
        return cast(ReferenceModule, self._module("reference"))

    @functools.cached_property
    def cases(self) -> CasesModule:
        return cast(CasesModule, self._module("cases"))

    @property
    def device_source(self) -> str:
        return self.device.DEFINITIONS + (Path(__file__).with_name(self.name) / "device.cl").read_text()

    def _module(self, name: str) -> Any:
        return importlib.import_module(f"{__package__}.{self.name}.{name}")
