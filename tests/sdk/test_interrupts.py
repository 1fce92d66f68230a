"""Ctrl-C leaves nothing locked or half made."""

import functools
import itertools
import queue
import sys
import threading

import pytest

from tensorgen.api.background import Helpers
from tensorgen_server import LocalClient
from tests.sdk.test_processes import run_script

IN_THE_FIRST_CALL = """
import signal, sys, tensorgen_server

def interrupt(frame, event, argument):
    if event == "call" and frame.f_globals.get("__name__") == sys.argv[1]:
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits an ignored SIGINT
sys.setprofile(interrupt)
try:
    tensorgen_server.LocalClient().linspace(0, 1, 3)
except KeyboardInterrupt:
    print("interrupted", signal.getsignal(signal.SIGINT) is signal.default_int_handler)
print(tensorgen_server.LocalClient().linspace(0, 1, 3))
"""


def interrupted(call, entries):
    """Raises KeyboardInterrupt on entering a Python function, as a signal can. False if the call had fewer entries."""
    count = itertools.count()

    def interrupt(frame, event, argument):
        is_finalizer = frame.f_code.co_flags & 0x20 or frame.f_code.co_name in ("__del__", "_remove")
        if event == "call" and not is_finalizer and next(count) == entries:
            raise KeyboardInterrupt

    sys.setprofile(interrupt)
    try:
        call()
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
    return False


@pytest.mark.parametrize("profile", ["native", "torch-exact"])
def test_a_generator_goes_on_wherever_a_call_was_interrupted(profile):
    client = LocalClient()
    expected = client.normal(20, seed=1, profile=profile).tolist()
    for entries in range(10_000):
        rng, results = client.generator(1, profile=profile), []
        if not interrupted(lambda rng=rng: rng.normal(20), entries):
            break
        thread = threading.Thread(target=lambda rng=rng, to=results: to.extend(rng.normal(20)), daemon=True)
        thread.start()
        thread.join(60)
        assert results == expected, entries
    assert 20 < entries < 9999


def test_a_helper_thread_can_be_stopped_wherever_its_caller_was_interrupted():
    def cancel_and_close(helpers, call, gate):
        assert not call.cancel()
        gate.put(None)
        helpers.close()

    for entries in itertools.count():
        helpers, started, gate = Helpers(1, "helper"), queue.SimpleQueue(), queue.SimpleQueue()
        call = helpers.submit(lambda started=started, gate=gate: started.put(None) or gate.get())
        started.get()
        was_interrupted = interrupted(functools.partial(cancel_and_close, helpers, call, gate), entries)
        gate.put(None)
        closing = threading.Thread(target=helpers.close, daemon=True)
        closing.start()
        closing.join(20)
        assert not closing.is_alive(), entries
        if not was_interrupted:
            break
    assert entries > 3


@pytest.mark.slow
@pytest.mark.parametrize("module", ["numba.core.typeconv.rules", "numba.np.linalg"], ids=["importing", "compiling"])
def test_an_interrupted_first_call_leaves_numba_working(tmp_path, module):
    lines = run_script(tmp_path, IN_THE_FIRST_CALL, module, env={"TENSORGEN_CACHE_DIR": str(tmp_path / "cache")})
    assert lines == ["interrupted True", "[0.  0.5 1. ]"]
