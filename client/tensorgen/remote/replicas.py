"""The channels to a client's replicas, and whose turn it is."""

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
from tensorgen.remote.forking import fork_gate, inherited
from tensorgen.remote.links import Link
from tensorgen.remote.options import Retry, Tls
from tensorgen.remote.tokens import TokenSource
from tensorgen.values.arguments import as_number, as_seconds
from tensorgen.values.errors import InvalidArgument, TensorgenError

_Loop: TypeAlias = asyncio.AbstractEventLoop | None

_RENEWAL_SECONDS = 1.0
"""A link is replaced at most this often, however many calls run out of time."""


class Replicas:
    """A client's settings, and links that are opened on first use in each process and event loop."""

    all_refuse_until = 0.0
    """Until then, calls do not search behind the targets for a replica with room: one has just done so in vain."""
    width = 0, 0.0
    """How many replicas the last fetch in parts found, and until when to go by that."""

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
        if timeout is not None and as_number("timeout", timeout) <= 0:
            raise InvalidArgument.about("timeout", timeout, "more than 0 seconds, or None")
        if not isinstance(tls, (Tls, bool, type(None))):
            raise InvalidArgument.about("tls", type(tls), "tensorgen.Tls(...), True or None")
        if not isinstance(retry, (Retry, type(None))):
            raise InvalidArgument.about("retry", retry, "tensorgen.Retry(...) or None")
        self.targets = tuple(targets)
        self.timeout = None if timeout is None else as_seconds("timeout", timeout)
        self.retry = retry or Retry()
        self.token = TokenSource(token, token_file)
        self._tls = Tls() if tls is True else tls or None
        self._arguments = (self.targets, timeout, token, tls, retry, asynchronous, self.token.file)
        self._asynchronous = asynchronous
        self._closed = False
        self._links: dict[tuple[_Loop, str], Link] = {}
        self._retired: list[tuple[weakref.ref[Link], Any]] = []  # with their channels, which calls may still be using
        self._start_in_this_process()
        keep_freed_buffers()

    def __reduce__(self) -> tuple[Any, ...]:
        return Replicas, self._arguments

    def check_credentials(self) -> None:
        """Reports an unreadable file now. A pickle skips this, so that it also opens where the file is absent."""
        self.token.current()
        if self._tls:
            self._tls.read()

    def without_secrets(self) -> Replicas:
        """Returns the same settings without a token or a private key. The paths of files stay."""
        tls = self._tls and self._tls._without_key()
        return Replicas(self.targets, self.timeout, None, tls, self.retry, self._asynchronous, self.token.file)

    def _start_in_this_process(self) -> None:
        inherited.extend([*self._links.values(), *self._retired])
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._links, self._retired = {}, []
        self._renewed = dict.fromkeys(self.targets, -math.inf)
        self._turns = itertools.count(random.SystemRandom().randrange(len(self.targets)))

    def _check_process(self) -> None:
        if self._pid != os.getpid():
            self._start_in_this_process()

    def _loop(self) -> _Loop:
        self._check_process()
        return asyncio.get_running_loop() if self._asynchronous else None

    def next_turn(self) -> int:
        """Which of the candidates a new call tries first."""
        return next(self._turns)

    def candidates(self) -> Sequence[str]:
        """The targets that are not suspect, or else all."""
        if len(self.targets) == 1:
            return self.targets
        loop = self._loop()
        links = [(target, self._links.get((loop, target))) for target in self.targets]
        return [target for target, link in links if link is None or not link.is_suspect] or self.targets

    def link(self, target: str) -> Link:
        """The link for new calls to a target."""
        key = self._loop(), target
        if (link := self._links.get(key)) is None:
            with self._lock:
                if self._closed:
                    raise TensorgenError("this client is closed")
                if not self._asynchronous:
                    fork_gate.clients.add(self)
                link = self._links.get(key) or self._links.setdefault(key, self._connect(target))
        return link

    def _connect(self, target: str) -> Link:
        return Link(target, self._tls, self._asynchronous)

    def doubt(self, link: Link, is_silent: bool) -> None:
        """Passes over a target whose call broke or ran out of time, until it answers.

        gRPC cannot be told to leave one address of a name, but a new channel uses none that does not answer.
        """
        key, now = (self._loop(), link.target), time.monotonic()
        with fork_gate, self._lock:
            if self._links.get(key) is not link:
                return
            with contextlib.suppress(InvalidArgument):  # a file that is being replaced
                is_outdated = self._tls is not None and self._tls.read() != link.pems
                if (is_silent or is_outdated) and now > self._renewed[link.target] + _RENEWAL_SECONDS:
                    self._links[key], self._renewed[link.target] = self._connect(link.target), now
                    self._retired.append((weakref.ref(link), link.channel))
            if len(self.targets) > 1:
                self._links[key].probe()

    def disconnect(self) -> None:
        """Closes blocking channels. They open again when needed."""
        for channel in self._take_channels():
            channel.close()

    def release(self) -> list[Any]:
        """Refuses further calls, and hands over the channels to be closed."""
        self._closed = True
        return self._take_channels()

    def release_stale(self) -> list[Any]:
        """Hands over, to be closed, the channels of ended event loops and of retired links that no call uses.

        Every call asks, so it looks for ended loops only once there are more links than one loop can have.
        """
        if not self._retired and len(self._links) <= len(self.targets):
            return []
        self._check_process()
        with self._lock:
            ended = [(loop, target) for loop, target in self._links if loop is not None and loop.is_closed()]
            unused = [channel for link, channel in self._retired if link() is None]
            self._retired = [(link, channel) for link, channel in self._retired if channel not in unused]
            return [*unused, *(self._links.pop(key).channel for key in ended)]

    def _take_channels(self) -> list[Any]:
        self._check_process()
        with self._lock:
            links = [*self._links.values(), *(link() for link, _ in self._retired)]
            channels = [*(link.channel for link in self._links.values()), *(channel for _, channel in self._retired)]
            for link in filter(None, links):
                link.is_dropped = True
            self._links, self._retired = {}, []
        return channels
