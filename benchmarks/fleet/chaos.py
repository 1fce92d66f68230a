"""Mixed calls through a DNS name and through nginx, while replicas are killed, drained, frozen, added and removed."""

from __future__ import annotations

import asyncio
import collections
import contextlib
import random
import signal
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

import tensorgen
from benchmarks.fleet.names import named
from benchmarks.fleet.nginx import proxied
from benchmarks.fleet.replicas import Replica, fleet
from tensorgen import Linspace, Normal, Randperm, Recipe, Uniform
from tensorgen.values.arguments import Array
from tensorgen_server import LocalClient

_REPLICAS, _GRACE = 4, 2
_SETTLED = 2.0
"""A replica counts as the one that is up only once it has been for this long."""
_LONGEST_PAUSE, _LONGEST_FREEZE = 0.3, 8.0
_MOST_CALLS = 10**6

_RECIPES: dict[Recipe, int] = {  # with their weights
    Uniform(1024, seed=1): 20,
    Linspace(0, 1, 1000): 10,
    Normal((512, 512), seed=2): 8,
    Randperm(200_000, seed=3, profile="numpy"): 4,
    Uniform(2_000_000, seed=4, profile="torch"): 4,
    Randperm(5_000_000, seed=5): 2,
    Uniform(2**24, seed=6): 1,
}


@dataclass
class Outcome:
    """What happened."""

    events: collections.Counter[str] = field(default_factory=collections.Counter)
    calls: list[tuple[str, int, float]] = field(default_factory=list)
    """The way, the bytes and the seconds of each that returned."""
    failures: list[str] = field(default_factory=list)
    wrong_bytes: list[int] = field(default_factory=list)


class _Havoc:
    """Does things to replicas. A killed or drained one stays in the DNS for a while, as it would in a cluster."""

    def __init__(self, replicas: list[Replica], seed: int) -> None:
        self._replicas, self._random = replicas, random.Random(seed)
        self._up_since = dict.fromkeys(replicas, time.monotonic())
        self._listed_until = dict.fromkeys(replicas, float("inf"))
        self._frozen_until: dict[Replica, float] = {}

    def hosts(self) -> list[str]:
        return [replica.host for replica in self._replicas if self._listed_until[replica] > time.monotonic()]

    def step(self) -> str | None:
        """Waits a little, and then makes an event if one is possible."""
        time.sleep(self._random.uniform(0, _LONGEST_PAUSE))
        now, replica = time.monotonic(), self._random.choice(self._replicas)
        for thawed in [each for each, until in self._frozen_until.items() if until < now]:
            thawed.send(signal.SIGCONT)
            del self._frozen_until[thawed]
            self._up_since[thawed] = now
        if not replica.is_alive:
            replica.start()
            self._up_since[replica], self._listed_until[replica] = time.monotonic(), float("inf")
            return "add"
        others = [since for other, since in self._up_since.items() if other is not replica]
        if replica not in self._up_since or not any(since < now - _SETTLED for since in others):
            return None
        del self._up_since[replica]
        event = self._random.choice(("kill", "drain", "freeze", "remove"))
        replica.send({"kill": signal.SIGKILL, "freeze": signal.SIGSTOP}.get(event, signal.SIGTERM))
        if event == "freeze":
            self._frozen_until[replica] = now + self._random.uniform(0, _LONGEST_FREEZE)
        else:
            self._listed_until[replica] = now if event == "remove" else now + self._random.uniform(1, 5)
        return event


def _ways_to_call(target: str, stack: contextlib.ExitStack) -> list[list[Callable[[Recipe], Array]]]:
    """For each of two threads."""
    client, async_client = stack.enter_context(tensorgen.Client(target)), tensorgen.AsyncClient(target)
    loop = stack.enter_context(contextlib.closing(asyncio.new_event_loop()))
    stack.callback(lambda: loop.run_until_complete(async_client.close()))
    return [
        [client.fetch, lambda recipe: np.concatenate(list(client.stream(recipe)))],
        [lambda recipe: client.batch([recipe])[0], lambda recipe: loop.run_until_complete(async_client.fetch(recipe))],
    ]


def run(events: int, seed: int) -> Outcome:
    """Clients have their default settings. Every result is compared with LocalClient's."""
    outcome, is_over = Outcome(), threading.Event()
    with LocalClient() as local:
        expected = {recipe: local.fetch(recipe).reshape(-1).view(np.uint8) for recipe in _RECIPES}

    def load(way: str, calls: list[Callable[[Recipe], Array]], chooser: random.Random) -> None:
        for _ in range(_MOST_CALLS):
            if is_over.wait(chooser.uniform(0, 0.01)):
                return
            (recipe,), began = chooser.choices(list(_RECIPES), list(_RECIPES.values())), time.monotonic()
            try:
                result = chooser.choice(calls)(recipe).reshape(-1).view(np.uint8)
            except tensorgen.TensorgenError as error:
                outcome.failures.append(f"{way}: {error}")
            else:
                outcome.calls.append((way, result.size, time.monotonic() - began))
                outcome.wrong_bytes.append(int(np.count_nonzero(result != expected[recipe])))

    with contextlib.ExitStack() as stack:
        replicas = stack.enter_context(fleet(_REPLICAS, f"--grace={_GRACE}", "--log-level=error"))
        havoc = _Havoc(replicas, seed)
        targets = {
            "a DNS name": stack.enter_context(named(havoc.hosts, replicas[0].port)),
            "nginx": stack.enter_context(proxied([replica.address for replica in replicas]))[0],
        }
        callers = [(way, calls) for way, target in targets.items() for calls in _ways_to_call(target, stack)]
        threads = stack.enter_context(ThreadPoolExecutor(len(callers)))
        stack.callback(is_over.set)
        loads = [threads.submit(load, *caller, random.Random(f"{seed} {at}")) for at, caller in enumerate(callers)]
        while outcome.events.total() < events:
            outcome.events.update(filter(None, [havoc.step()]))
    for each in loads:
        each.result()
    return outcome
