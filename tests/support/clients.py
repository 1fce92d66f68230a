"""One way to drive either remote client, so that a test covers both."""

import asyncio
import inspect
from concurrent.futures import ThreadPoolExecutor

import pytest

import tensorgen
from tests.support.processes import wait_until

both_clients = pytest.mark.parametrize("kind", [tensorgen.Client, tensorgen.AsyncClient], ids=["blocking", "async"])


class Driven:
    """Has a client's methods as coroutines. The blocking client's run on threads."""

    def __init__(self, kind, target, **options):
        self.client = kind(target, **options)
        self._threads = ThreadPoolExecutor(128)

    def __getattr__(self, name):
        method = getattr(self.client, name)

        async def call(*arguments, **options):
            if isinstance(self.client, tensorgen.Client):
                return await asyncio.wrap_future(self._threads.submit(method, *arguments, **options))
            result = method(*arguments, **options)
            return await result if inspect.isawaitable(result) else result

        return call

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.close()
        self._threads.shutdown()


def in_event_loop(test):
    """Runs a test that is a coroutine function."""

    def run(**fixtures):
        asyncio.run(test(**fixtures))

    run.__signature__ = inspect.signature(test)
    return run


async def until(condition, seconds=120):
    """`wait_until` that lets the event loop run."""
    await asyncio.to_thread(wait_until, condition, seconds)
