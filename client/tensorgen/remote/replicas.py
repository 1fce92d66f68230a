"""The channels to a client's replicas, and the order in which calls try them."""

from __future__ import annotations

import asyncio
import contextlib
import itertools
import math
import os
import random
import re
import threading
import time
import weakref
from collections.abc import Sequence
from typing import Any, TypeAlias

from tensorgen.arrays.memory import keep_freed_buffers
from tensorgen.remote.coalescing import Coalescer
from tensorgen.remote.forking import fork_gate, inherited
from tensorgen.remote.links import MIN_AGE_SECONDS, Link
from tensorgen.remote.options import Retry, Tls
from tensorgen.remote.tokens import TokenSource
from tensorgen.values.arguments import as_timeout
from tensorgen.values.errors import InvalidArgument, TensorgenError

_Loop: TypeAlias = asyncio.AbstractEventLoop | None


class Replicas:
    """Holds a client's settings and its links. Each process and event loop opens its own links on first use."""

    all_refuse_until = 0.0
    """The time until which calls do not search for a free replica, because a search has just failed."""
    width = 0, 0.0
    """The number of replicas that the last split fetch found, and the time at which that count expires."""
    _replaced_at = -math.inf

    def __init__(
        self,
        target: str | Sequence[str],
        timeout: float | None,
        token: str | None,
        tls: Tls | bool | None,
        retry: Retry | None,
        asynchronous: bool,
        token_file: str | os.PathLike[str] | None = None,
    ) -> None:
        targets = [target] if isinstance(target, str) else target
        if not (isinstance(targets, Sequence) and targets and all(isinstance(t, str) and t for t in targets)):
            raise InvalidArgument.about("target", target, "'host:port', or a list of them")
        if any(re.match(r"https?://", t) for t in targets):
            raise InvalidArgument.about("target", target, "'host:port' with no http://; tls= turns TLS on")
        if not isinstance(tls, (Tls, bool, type(None))):
            raise InvalidArgument.about("tls", type(tls), "tensorgen.Tls(...), True or None")
        if not isinstance(retry, (Retry, type(None))):
            raise InvalidArgument.about("retry", retry, "tensorgen.Retry(...) or None")
        self.targets = tuple(targets)
        self.timeout = as_timeout(timeout)
        self.retry = retry or Retry()
        self.token = TokenSource(token, token_file)
        self._tls = Tls() if tls is True else tls or None
        self._arguments = (self.targets, timeout, token, tls, retry, asynchronous, self.token.file)
        self._asynchronous = asynchronous
        self._closed = False
        self._all_links: weakref.WeakSet[Link] = weakref.WeakSet()
        self._start_in_this_process()
        keep_freed_buffers()

    def __reduce__(self) -> tuple[Any, ...]:
        return Replicas, self._arguments

    def check_credentials(self) -> None:
        """Raises if a token or TLS file is unreadable. Unpickling skips this, so a pickle opens without the files."""
        self.token.current()
        if self._tls:
            self._tls.read()

    def without_secrets(self) -> Replicas:
        """Returns the same settings without a token or a private key. The paths of files stay."""
        tls = self._tls and self._tls._without_key()
        return Replicas(self.targets, self.timeout, None, tls, self.retry, self._asynchronous, self.token.file)

    def _start_in_this_process(self) -> None:
        inherited.extend(self._all_links)
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._links: dict[tuple[_Loop, str], Link] = {}  # the links that new calls use
        self._all_links = weakref.WeakSet()
        self._coalescers: dict[_Loop, Coalescer] = {}
        self._turns = itertools.count(random.SystemRandom().randrange(len(self.targets)))

    def _check_process(self) -> None:
        if self._pid != os.getpid():
            self._start_in_this_process()

    def _loop(self) -> _Loop:
        self._check_process()
        return asyncio.get_running_loop() if self._asynchronous else None

    def deadline(self) -> float | None:
        """Returns the time by which a call that starts now must end."""
        return None if self.timeout is None else time.monotonic() + self.timeout

    def next_turn(self) -> int:
        """Returns the round-robin index of the candidate that a new call tries first."""
        return next(self._turns)

    def coalescer(self) -> Coalescer:
        """Returns the coalescer of this process and event loop."""
        loop = self._loop()
        return self._coalescers.get(loop) or self._coalescers.setdefault(loop, Coalescer(len(self.targets)))

    def candidates(self) -> Sequence[str]:
        """Returns the targets that are not suspect, or all targets if every one is."""
        if len(self.targets) == 1:
            return self.targets
        loop = self._loop()
        links = [(target, self._links.get((loop, target))) for target in self.targets]
        return [target for target, link in links if link is None or not link.is_probing] or self.targets

    def link(self, target: str) -> Link:
        """Returns the link for new calls to a target. A replaced link closes when its last call has ended."""
        key = self._loop(), target
        link = self._links.get(key)
        if link is not None and not link.is_closed and time.monotonic() < link.renew_at:
            return link
        with self._lock:
            if self._closed:
                raise TensorgenError("this client is closed")
            self._forget_ended_loops()
            link = self._links.get(key)
            link = self._links[key] = self._connect(target) if link is None or link.is_closed else self._renew(link)
            return link

    def _connect(self, target: str) -> Link:
        link = Link(target, self._tls, self._asynchronous)
        self._all_links.add(link)
        return link

    def _renew(self, link: Link) -> Link:
        """Returns the link's successor once that has responded, so that a DNS outage never drops a working link."""
        now, successor = time.monotonic(), link.successor
        if successor is not None and successor.has_answered and not successor.is_closed:
            return successor
        if now >= link.renew_at and (successor is None or not successor.is_probing):
            with contextlib.suppress(InvalidArgument):  # a TLS file that is being replaced
                link.successor = self._connect(link.target)
                link.successor.probe()
            if link.successor is None or successor is not None:
                link.renew_at = now + MIN_AGE_SECONDS
        return link

    def _forget_ended_loops(self) -> None:
        for loop, target in list(self._links):
            if loop is not None and loop.is_closed():
                del self._links[loop, target]
                self._coalescers.pop(loop, None)

    def mark_suspect(self, link: Link, is_silent: bool) -> None:
        """Skips a target whose call broke or timed out, until it responds to a probe.

        gRPC cannot be told to avoid one address of a DNS name. A silent target therefore gets a new channel, which
        uses only the addresses that respond.
        """
        key = self._loop(), link.target
        with fork_gate, self._lock:
            if self._links.get(key) is not link:
                return
            with contextlib.suppress(InvalidArgument):  # a TLS file that is being replaced
                is_outdated = self._tls is not None and self._tls.read() != link.pems
                if (is_silent or is_outdated) and time.monotonic() > self._replaced_at + MIN_AGE_SECONDS:
                    self._links[key], self._replaced_at = self._connect(link.target), time.monotonic()
            if len(self.targets) > 1:
                self._links[key].probe()

    def close(self) -> list[Link]:
        """Refuses further calls, and returns the links for the caller to close."""
        self._check_process()
        with self._lock:
            self._closed = True
            links = list(self._all_links)
            self._links.clear()
        return links
