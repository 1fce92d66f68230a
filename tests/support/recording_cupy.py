"""A stand-in for CuPy that records which cards get a context, and what is launched on them.

It follows CUDA 12's rules. Selecting a card creates its context and makes that current. Work in a thread without a
current context goes to card 0. It runs no kernel, so a test replaces the self-test with one that only uses the card.
"""

import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np

CARDS = 8


class RecordingCupy:
    def __init__(self):
        self.contexts, self.launches = set(), []
        self._thread = threading.local()
        card = {"name": b"stand-in", "totalGlobalMem": 2**30, "multiProcessorCount": 2}
        runtime = SimpleNamespace(
            getDeviceCount=lambda: CARDS,
            getDeviceProperties=lambda _: card | {"maxThreadsPerMultiProcessor": 512},
            setDevice=self._select,
        )
        driver = SimpleNamespace(
            ctxGetCurrent=self.current_context, ctxSetCurrent=lambda context: setattr(self._thread, "context", context)
        )
        self.cuda = SimpleNamespace(
            runtime=runtime,
            driver=driver,
            Stream=self._working(),
            get_current_stream=mock.MagicMock(),
            alloc_pinned_memory=self._working(bytearray),
        )
        self.empty = self._working()

    class ndarray:
        def __init__(self, card, size, address=4096):
            self.card, self.shape, self.dtype = card, (size,), np.dtype("float32")
            self.data, self.flags = SimpleNamespace(ptr=address), SimpleNamespace(c_contiguous=True)

        def __dlpack_device__(self):
            return 2, self.card

    def from_dlpack(self, array):
        return self.ndarray(array.__dlpack_device__()[1], array.size)

    def RawModule(self, **_):
        self._card()

        def launch(blocks, threads, arguments, stream):
            if isinstance(arguments[0], np.integer):  # the address of a caller's array
                self.launches.append((self._card(), int(arguments[0])))

        return SimpleNamespace(get_function=self._working(lambda name: launch))

    def current_context(self):
        """0 for none, and else the card's number plus one."""
        return getattr(self._thread, "context", 0)

    def _select(self, card):
        self.contexts.add(card)
        self._thread.context = card + 1

    def _card(self):
        if not self.current_context():
            self._select(0)
        return self.current_context() - 1

    def _working(self, make=lambda *_, **__: mock.MagicMock()):
        def call(*arguments, **options):
            self._card()
            return make(*arguments, **options)

        return call
