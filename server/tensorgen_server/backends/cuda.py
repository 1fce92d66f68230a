"""The `cuda:N` devices, through CuPy and NVRTC."""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from typing import Any

import cupy
import numpy as np

from tensorgen.arrays.dlpack import check_writable
from tensorgen.values.arguments import Array
from tensorgen.values.arithmetic import ceil_div
from tensorgen.values.dtypes import as_dtype
from tensorgen.values.errors import InvalidArgument
from tensorgen_server.backends.abilities import native_kernels
from tensorgen_server.backends.accelerator import Accelerator, Launcher, Queue, Stage, check_driver
from tensorgen_server.backends.device_source import NVRTC_OPTIONS, program
from tensorgen_server.interface import Device, DeviceArray, Job
from tensorgen_server.operations.catalog import DEVICE_OPERATIONS
from tensorgen_server.operations.common.device import VECTOR_BYTES

_BLOCK = 256
_TASKS_PER_THREAD = 16  # in a large launch: enough to pay for a thread's round keys, few enough to end evenly
_DLPACK_CUDA = 2


class _Stream(Queue[Any]):
    """A CUDA stream. Its buffers are CuPy arrays, or device addresses as NumPy integers."""

    def __init__(self, device: CudaDevice, stream: Any) -> None:
        self._device = device
        self.stream = stream

    def upload(self, array: Array) -> Any:
        # CuPy's pool hands memory out again only to the stream that took it, so it is safe to drop while in use.
        with self.stream:
            copy = cupy.empty(array.shape, array.dtype)
        copy.data.copy_from_host_async(array.ctypes.data, array.nbytes, self.stream)
        return copy

    def run(self, kernel: str, tasks: int, out: Any, walk: Any, table: Any, launch: bytes) -> None:
        blocks = ceil_div(tasks, _BLOCK)
        blocks = min(blocks, max(blocks // _TASKS_PER_THREAD, self._device.resident_blocks), 2**31 - 1)
        arguments = out, walk, table, np.frombuffer(launch, f"V{len(launch)}")
        self._device.function(kernel)((blocks,), (_BLOCK,), arguments, stream=self.stream)


class _CudaStage(_Stream, Stage[Any]):
    def __init__(self, device: CudaDevice, nbytes: int) -> None:
        super().__init__(device, cupy.cuda.Stream(non_blocking=True))
        with self.stream:
            self.buffer = cupy.empty(nbytes, np.uint8)
        self.host = np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)

    def upload(self, array: Array) -> Any:
        copy = super().upload(array)
        self.wait()  # the other stages read it too
        return copy

    def download(self, nbytes: int) -> None:
        self.buffer.data.copy_to_host_async(self.host.ctypes.data, nbytes, self.stream)

    def wait(self) -> None:
        self.stream.synchronize()


class _CudaArray(DeviceArray):
    """A caller's array. Work is queued on the caller's current stream, in order with the caller's own work."""

    def __init__(self, device: CudaDevice, out: Any) -> None:
        self._device = device
        self._must_wait = False
        torch = sys.modules.get("torch")
        with device.current():
            if torch is not None and isinstance(out, torch.Tensor):
                stream = _torch_stream(torch.cuda.current_stream(out.device).cuda_stream, device.number)
                self._address = out.data_ptr()
                is_contiguous = out.is_contiguous()
            else:
                stream = cupy.cuda.get_current_stream()
                if not isinstance(out, cupy.ndarray):
                    check_writable(out)
                    # DLPack orders the owner's earlier work before ours; its later work can only be waited for.
                    out = cupy.from_dlpack(out)
                    self._must_wait = True
                self._address = out.data.ptr
                is_contiguous = out.flags.c_contiguous
        if not self._address and 0 not in out.shape:
            raise InvalidArgument.about("out", type(out), "an array with memory: this one's address is 0")
        if not is_contiguous:
            raise InvalidArgument.about("out", "strided", "a C-contiguous array on a GPU")
        self._array = out  # keeps the memory alive
        self._queue = _Stream(device, stream)
        self.shape = tuple(out.shape)
        self.dtype = as_dtype(out.dtype)

    def compute(self, job: Job) -> None:
        with self._queued():
            out = np.uint64(self._address)
            is_aligned = self._address % VECTOR_BYTES == 0
            Launcher(job, self._queue).launch(self._queue, 0, job.selection.size, out, is_aligned)

    def write(self, position: int, elements: Array) -> None:
        runtime = cupy.cuda.runtime
        target = self._address + position * elements.itemsize
        with self._queued():  # a copy from pageable memory returns once its source may be reused
            source = elements.ctypes.data
            stream = self._queue.stream.ptr
            runtime.memcpyAsync(target, source, elements.nbytes, runtime.memcpyHostToDevice, stream)

    @contextlib.contextmanager
    def _queued(self) -> Iterator[None]:
        with self._device.current():
            yield
            if self._must_wait:
                self._queue.stream.synchronize()


@functools.lru_cache(maxsize=64)
def _torch_stream(handle: int, device: int) -> Any:
    class Handle:
        def __cuda_stream__(self) -> tuple[int, int]:
            return 0, handle

    return cupy.cuda.Stream.from_external(Handle()) if handle else cupy.cuda.Stream.null


class CudaDevice(Accelerator):
    """One NVIDIA card. It gets a context only when it is first used."""

    kernels = native_kernels(DEVICE_OPERATIONS)
    priority = 20
    driver = "CUDA"

    def __init__(self, number: int) -> None:
        super().__init__()
        card = cupy.cuda.runtime.getDeviceProperties(number)
        self.number = number
        self.name = f"cuda:{number}"
        self.dlpack_device = (_DLPACK_CUDA, number)
        self.description = f"{card['name'].decode()}, {card['totalGlobalMem'] / 2**30:.0f} GiB"
        self.resident_blocks = card["multiProcessorCount"] * card["maxThreadsPerMultiProcessor"] // _BLOCK
        module = functools.cache(lambda: cupy.RawModule(code=program(DEVICE_OPERATIONS), options=NVRTC_OPTIONS))
        self.function = functools.cache(lambda name: module().get_function(name))

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        # `with cupy.cuda.Device` would end by selecting the previous card. In a thread that has used none that is
        # card 0, and since CUDA 12 selecting a card creates a context on it.
        previous = cupy.cuda.driver.ctxGetCurrent()
        try:
            cupy.cuda.runtime.setDevice(self.number)
            yield
        finally:
            cupy.cuda.driver.ctxSetCurrent(previous)

    def new_stage(self, nbytes: int) -> Stage[Any]:
        return _CudaStage(self, nbytes)

    def attach(self, out: Any) -> DeviceArray:
        check_driver(self.driver)
        return _CudaArray(self, out)


def devices() -> list[Device]:
    """Returns the CUDA devices. This is the backend's entry point."""
    check_driver(CudaDevice.driver)
    return [CudaDevice(number) for number in range(cupy.cuda.runtime.getDeviceCount())]
