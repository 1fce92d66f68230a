"""A small server under awkward requests: its peak memory, and the longest that another caller waits meanwhile."""

from __future__ import annotations

import collections
import functools
import itertools
import multiprocessing
import os
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from typing import Any

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

import tensorgen
from benchmarks import awkward
from benchmarks.measure import Row, duration
from benchmarks.processes import peak_memory, tensorgen_server

_AFTERWARDS = 1.0
"""Seconds for which the watch goes on, since work could outlast its call."""


def rows() -> Iterator[Row]:
    # The awkward callers stand for another machine, and so run at the lowest priority.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), os.nice, (19,)) as process:
        for caller in awkward.CALLERS:
            with tensorgen_server(*awkward.FLAGS) as (address, server):
                waits, endings = _watch(address, functools.partial(process.submit, caller, address))
                codes = ", ".join(f"{count} {code}" for code, count in sorted(endings.items()))
                yield Row(str(caller.__doc__), f"{peak_memory(server) >> 20} MiB; {waits}; {codes}")
        with tensorgen_server(*awkward.FLAGS) as (address, server), awkward.unread_streams(address):
            first_wait = duration(_seconds_until_served(address))
            waits, _ = _watch(address, functools.partial(process.submit, awkward.Endings))
            result = f"{peak_memory(server) >> 20} MiB; the next call waits {first_wait}, then {waits}"
            yield Row("every slot held by an unread stream", result)


def _seconds_until_served(address: str) -> float:
    began = time.perf_counter()
    with tensorgen.Client(address) as client:
        client.uniform(1)
    return time.perf_counter() - began


def _watch(address: str, start: Callable[[], Future[awkward.Endings]]) -> tuple[str, awkward.Endings]:
    """Asks for health and for a batch of 20 new recipes, again and again, while the awkward caller runs."""
    highs, longest = itertools.count(1), collections.defaultdict[str, float](float)
    with grpc.insecure_channel(address) as channel, tensorgen.Client(address) as client:
        health: Any = health_pb2_grpc.HealthStub(channel)
        calls: dict[str, Callable[[], object]] = {
            "health": lambda: health.Check(health_pb2.HealthCheckRequest()),
            "batch": lambda: _batch(client, highs),
            "on a new connection": lambda: _first_batch(address, highs),
        }
        grpc.channel_ready_future(channel).result(60)
        client.devices()
        calling, last_busy = start(), time.monotonic()
        while time.monotonic() < last_busy + _AFTERWARDS:
            for name, call in calls.items():
                began = time.perf_counter()
                call()
                longest[name] = max(longest[name], time.perf_counter() - began)
            time.sleep(0.005)
            last_busy = last_busy if calling.done() else time.monotonic()
    waits = ", ".join(f"{name} {duration(seconds)}" for name, seconds in longest.items())
    return waits, calling.result()


def _batch(client: tensorgen.Client, highs: Iterator[int]) -> None:
    client.batch([tensorgen.Uniform(1024, 0, next(highs)) for _ in range(20)])


def _first_batch(address: str, highs: Iterator[int]) -> None:
    with tensorgen.Client(address) as client:
        _batch(client, highs)
