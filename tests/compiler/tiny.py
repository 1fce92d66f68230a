"""Processes with two tiny kernels and a cache of their own. A test can count each compilation, and hold it up."""

import contextlib
import os
import pty
import subprocess
import sys

import psutil

from tests.support.processes import wait_until

NAMES = ["first", "second"]

MODULE = """
import os, pathlib, time
from tensorgen_server.compiler.internals import intrinsic, types
from tensorgen_server.compiler.jit import kernel

@intrinsic
def noted(_, number):
    def emit(context, builder, _, arguments):  # runs once in each compilation
        folder = pathlib.Path(__file__).parent
        with open(folder / "compilations", "a") as record:
            record.write(f"{__name__} {os.getpid()}\\n")
        while os.environ.get("HOLD") and not (folder / "go").exists():
            time.sleep(0.01)
        return arguments[0]
    return types.int64(types.int64), emit

@kernel
def double(number: int) -> int:
    return 2 * noted(number)
"""

LAZY = """
import logging, first
logging.basicConfig(level="INFO")
print(first.double(21))
"""

# The real command, with the tiny kernels in place of the real ones and with enough cores and memory for two children.
COMMAND = """
import sys
import tensorgen_server.backends.cpu
from tensorgen_server.backends import registry
from tensorgen_server.cli.main import main
from tensorgen_server.compiler import jit, warm_up
jit.KERNELS.clear()
import first, second
registry.self_test = lambda device: None
registry.guards.problems = list
warm_up.usable_cores = lambda: 2
warm_up.available_memory = lambda: 2**40
sys.exit(main())
"""

SERVE = COMMAND, "serve", "--listen=127.0.0.1:0", "--backends=cpu"


class Tiny(contextlib.ExitStack):
    """Starts the processes, and kills them at the end of the block."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.cache = folder / "cache"
        (folder / "compilations").touch()
        for name in NAMES:
            (folder / f"{name}.py").write_text(MODULE)

    def start(self, script, *arguments, stderr=subprocess.PIPE, **variables):
        """With HOLD="1", the process stops inside each compilation until `release`."""
        # A background job, as a test run may be, inherits an ignored SIGINT.
        command = "env", "--default-signal=INT", sys.executable, "-c", script, *arguments
        inherited = {name: value for name, value in os.environ.items() if name != "TQDM_DISABLE"}
        env = inherited | {"TENSORGEN_CACHE_DIR": str(self.cache)} | variables
        process = subprocess.Popen(command, cwd=self.folder, env=env, stdout=subprocess.PIPE, stderr=stderr, text=True)
        self.enter_context(process)
        self.callback(process.kill)
        return process

    def run(self, script, *arguments, **variables):
        """Returns the standard output and error of a process that must succeed."""
        return finish(self.start(script, *arguments, **variables))

    def start_on_terminal(self, script, *arguments, **variables):
        """Returns the process, and a function that returns what the terminal has received so far."""
        terminal, its_end = pty.openpty()
        self.callback(os.close, terminal)
        subprocess.run(["stty", "rows", "24", "cols", "80"], stdin=its_end, check=True)
        process = self.start(script, *arguments, stderr=its_end, **variables)
        os.close(its_end)
        os.set_blocking(terminal, False)
        received = bytearray()

        def shown():
            with contextlib.suppress(OSError):  # nothing more has come, or the process has ended
                while data := os.read(terminal, 4096):
                    received.extend(data)
            return received.decode(errors="replace")

        return process, shown

    def compilations(self):
        """Returns the module and the process id of each compilation that has begun, in order."""
        lines = (self.folder / "compilations").read_text().splitlines()
        return [(name, int(pid)) for name, pid in map(str.split, lines)]

    def compiled(self):
        return sorted(name for name, _ in self.compilations())

    def wait_for_compilers(self, count):
        wait_until(lambda: len(self.compilations()) == count)
        return [psutil.Process(pid) for _, pid in self.compilations()]

    def release(self):
        (self.folder / "go").touch()


def finish(process):
    output, errors = process.communicate(timeout=300)
    assert process.returncode == 0, errors
    return output, errors


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
