"""The `opencl:N` devices, through PyOpenCL."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import numpy as np
import pyopencl as cl

from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import round_up
from tensorgen_server.backends.abilities import native_kernels
from tensorgen_server.backends.accelerator import Accelerator, Stage, check_driver
from tensorgen_server.backends.device_source import program
from tensorgen_server.interface import Device
from tensorgen_server.operations.catalog import DEVICE_OPERATIONS

_GROUP = 64
_MAX_THREADS = 64 * 1008
"""Just below the size at which PoCL compiles a second variant of each kernel."""


class _OpenClStage(Stage[Any]):
    def __init__(self, device: OpenClDevice, nbytes: int) -> None:
        self._device = device
        self._queue = cl.CommandQueue(device.context)
        self.buffer = cl.Buffer(device.context, cl.mem_flags.READ_WRITE, nbytes)
        # Mapping a buffer that the driver allocated is OpenCL's way to get pinned memory.
        pinned = cl.Buffer(device.context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        self.host, _ = cl.enqueue_map_buffer(self._queue, pinned, access, 0, (nbytes,), np.uint8)
        self._copy: Any = None  # PyOpenCL waits for a copy when its event is dropped

    def upload(self, array: Array) -> Any:
        return cl.Buffer(self._device.context, cl.mem_flags.READ_ONLY | cl.mem_flags.COPY_HOST_PTR, hostbuf=array)

    def run(self, kernel: str, tasks: int, out: Any, walk: Any, table: Any, launch: bytes) -> None:
        compiled = self._device.compiled[kernel]
        group = min(_GROUP, self._device.handle.max_work_group_size)
        for index, argument in enumerate((out, walk, table, launch)):
            compiled.set_arg(index, argument)
        threads = round_up(min(tasks, _MAX_THREADS), group)
        cl.enqueue_nd_range_kernel(self._queue, compiled, (threads,), (group,))

    def download(self, nbytes: int) -> None:
        self._copy = cl.enqueue_copy(self._queue, self.host[:nbytes], self.buffer, is_blocking=False)
        self._queue.flush()

    def wait(self) -> None:
        self._queue.finish()


def has_exact_floats(handle: Any) -> bool:
    """Returns whether a device has float64 and subnormal float32, which bit-exact normal values need."""
    return "cl_khr_fp64" in handle.extensions and bool(handle.single_fp_config & cl.device_fp_config.DENORM)


class OpenClDevice(Accelerator):
    """One device of any OpenCL platform."""

    driver = "OpenCL"

    def __init__(self, number: int, handle: Any, has_floats: bool) -> None:
        super().__init__()
        self.handle = handle
        self._operations = [each for each in DEVICE_OPERATIONS if has_floats or not each.needs_floats]
        self.name = f"opencl:{number}"
        self.description = f"{handle.name.strip()} ({handle.platform.name})"
        self.priority = 0 if handle.type & cl.device_type.CPU else 10
        self.kernels = native_kernels(self._operations)

    @functools.cached_property
    def context(self) -> Any:
        return cl.Context([self.handle])

    @functools.cached_property
    def compiled(self) -> dict[str, Any]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            built = cl.Program(self.context, program(self._operations)).build(cache_dir=False)
        return {kernel.function_name: kernel for kernel in built.all_kernels()}

    def new_stage(self, nbytes: int) -> Stage[Any]:
        return _OpenClStage(self, nbytes)


def devices() -> list[Device]:
    """Returns the OpenCL devices. This is the backend's entry point."""
    check_driver(OpenClDevice.driver)
    handles = [handle for platform in cl.get_platforms() for handle in platform.get_devices()]
    return [OpenClDevice(number, handle, has_exact_floats(handle)) for number, handle in enumerate(handles)]
