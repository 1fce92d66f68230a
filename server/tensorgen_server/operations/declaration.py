"""How a native operation declares itself.

An operation is a folder. Its `__init__.py` holds a `NativeOperation`, from which dispatch, the device listing and the
conformance suite derive. Beside it lie the five modules that the protocols below
describe. Each is imported when it is first needed: `--help` needs none, and only the `numpy` device needs the
reference.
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
    """Whether it is newer than the first release, and so reaches only devices that name it in `opts_in`."""

    def asked_by(self, recipe: object) -> str | None:
        """The first field with which the recipe asks for it, if any."""
        for field, default in self.defaults.items():
            if getattr(recipe, field) != default:
                return field
        return None


class CpuKernel(NamedTuple):
    """A compiled function of (walk, position, key, parameters, dtype code, itemsize, out)."""

    function: Callable[..., None]
    grain: int
    """The fewest elements worth a thread of their own: some tenths of a millisecond of work."""
    is_quick: bool = True
    """Whether a whole message of successive elements is one short step."""


class PlanModule(Protocol):
    """`plan.py` checks a recipe and reduces it, in exact arithmetic, to constants for any backend."""

    def inputs(self, recipe: Any) -> tuple[Hashable, ...]:
        """The arguments of `reduce`. Plans are cached by these, so they are all that `reduce` sees of a recipe."""

    def reduce(self, *inputs: Any) -> Constants | Steps[Constants]:
        """Raises at once if the recipe is wrong. Work of over a millisecond or so is returned as steps."""


class CpuModule(Protocol):
    """`cpu.py` has the compiled kernels."""

    KERNELS: Mapping[type, CpuKernel]
    """By the type of the parameters."""


class DeviceModule(Protocol):
    """`device.py` launches the kernels of `device.cl`, which is one source for CUDA and OpenCL."""

    DEFINITIONS: str
    """Constants, to stand before that source."""

    def call_of(self, parameters: Any, key: Key, dtype: DType) -> KernelCall: ...


class ReferenceModule(Protocol):
    """`reference.py` is the oracle, in plain NumPy."""

    def elements(self, indices: Array, key: Key, parameters: Any, dtype: DType) -> Array: ...


class CasesModule(Protocol):
    """`cases.py` feeds the conformance suite."""

    def recipes(self, size: int, dtype: DType) -> Iterator[Recipe]:
        """A recipe for each path through the kernels, as near this size as the dtype allows."""


@dataclass(frozen=True)
class NativeOperation:
    """One operation of the native profile."""

    name: str
    """Of its folder, its recipe's `operation`, and its command."""
    dtypes: tuple[str, ...]
    """Those that its plan and all its kernels are written for."""
    options: tuple[Option, ...] = ()
    needs_floats: bool = False
    """Whether a device needs float64 and subnormal floats for it. Otherwise it is all integer arithmetic."""
    has_device_kernels: bool = True
    """If not, it has no `device.py` and `device.cl`, and an accelerator leaves it to the host."""
    needs_opt_in: bool = False
    """As for an option."""
    table_bytes: Callable[[Any], int] | None = None
    """The most memory that a recipe's constants take, while they are made too, if that grows with the recipe."""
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
