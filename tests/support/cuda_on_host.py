"""A device that runs the CUDA dialect of the device source on the host. It shows the arithmetic, and not a card."""

import ctypes
import re
from pathlib import Path

import numpy as np

from tensorgen.arrays.results import allocate
from tensorgen_server.backends.abilities import native_kernels
from tensorgen_server.backends.accelerator import Accelerator, Stage
from tensorgen_server.backends.device_source import program
from tensorgen_server.operations.catalog import DEVICE_OPERATIONS
from tests.support.processes import run

INSTRUCTIONS = {"mul.rn.f32": r"\1 *= \2;", "add.rn.f32": r"\1 += \2;", "cvt.rn.f32.f64": r"\1 = \2;"}
ENTRY = """
extern "C" void run(decltype(overlay) kernel, unsigned blocks, void** arguments) {
  run_grid(kernel, blocks, arguments);
}
"""


def build(folder):
    """The path of the source as a shared library."""
    source = program(DEVICE_OPERATIONS)
    for name, statement in INSTRUCTIONS.items():
        source = re.sub(rf'asm\("{name} .*?\((\w+)\).*?\((\w+)\)\);', statement, source)
    (folder / "native.cpp").write_text(Path(__file__).with_suffix(".h").read_text() + source + ENTRY)
    run("g++", "-O2", "-shared", "-fPIC", "-ffp-contract=off", "-o", folder / "native.so", folder / "native.cpp")
    return folder / "native.so"


class HostStage(Stage):
    def __init__(self, device, nbytes):
        self._device, self.buffer, self.host = device, allocate(nbytes), allocate(nbytes)

    def upload(self, array):
        return array.copy()

    def run(self, kernel, tasks, out, walk, table, launch):
        self._device.launched.add(kernel)
        buffers = out, walk, table, np.frombuffer(launch, np.uint8)
        addresses = (ctypes.c_void_p * 4)(*(buffer.ctypes.data for buffer in buffers))
        self._device.library.run(self._device.library[kernel], min(tasks, 5), addresses)

    def download(self, nbytes):
        self.host[:nbytes] = self.buffer[:nbytes]

    def wait(self):
        pass


class HostCard(Accelerator):
    name = driver = "hostcard"
    description = "the CUDA dialect, on the host"
    kernels = native_kernels(DEVICE_OPERATIONS)

    def __init__(self, library):
        super().__init__()
        self.library, self.launched, self.stage_sizes = ctypes.CDLL(str(library)), set(), []

    def new_stage(self, nbytes):
        self.stage_sizes.append(nbytes)
        return HostStage(self, nbytes)
