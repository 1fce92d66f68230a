"""The channels to a client's replicas, and whose turn it is."""

from __future__ import annotations

import asyncio
import ipaddress
import itertools
import json
import os
import random
import re
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import grpc

from tensorgen.arrays.memory import keep_freed_buffers
from tensorgen.remote.forking import fork_gate, inherited
from tensorgen.remote.options import Retry, Tls
from tensorgen.values.arguments import as_number, as_seconds
from tensorgen.values.errors import InvalidArgument, TensorgenError
from tensorgen.wire.schema import ANNOUNCING_AGENT, SERVICE, UNARY

_Loop: TypeAlias = asyncio.AbstractEventLoop | None

_CHANNEL_OPTIONS = (
    # Spreads calls over the addresses of a DNS name.
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.dns_min_time_between_resolutions_ms", 5000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # Notices, during a call, a server that has vanished without closing the connection.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
    ("grpc.enable_retries", 0),  # calls resume at their offset instead
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.primary_user_agent", ANNOUNCING_AGENT),
)


def is_loopback(address: str) -> bool:
    """Whether a `host:port` stays on this machine."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    host = re.sub(r"^(dns|ipv4|ipv6):/*|:\d+$", "", address).strip("[]").lower()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class Replicas:
    """A client's settings, and channels that are opened on first use in each process and event loop."""

    def __init__(
        self,
        target: str | Sequence[str],
        timeout: float | None,
        token: str | None,
        tls: Tls | bool | None,
        retry: Retry | None,
        asynchronous: bool,
    ) -> None:
        targets = [target] if isinstance(target, str) else target
        if not (isinstance(targets, Sequence) and targets and all(isinstance(t, str) and t for t in targets)):
            raise InvalidArgument.about("target", target, "'host:port', or a list of them")
        if any(re.match(r"https?://", t) for t in targets):
            raise InvalidArgument.about("target", target, "'host:port' with no http://; tls= turns TLS on")
        if timeout is not None and as_number("timeout", timeout) <= 0:
            raise InvalidArgument.about("timeout", timeout, "more than 0 seconds, or None")
        if token is not None and not (isinstance(token, str) and re.fullmatch(r"[!-~]+", token.strip())):
            raise InvalidArgument("token: expected printable ASCII without spaces", field="token")
        if not isinstance(tls, (Tls, bool, type(None))):
            raise InvalidArgument.about("tls", type(tls), "tensorgen.Tls(...), True or None")
        if not isinstance(retry, (Retry, type(None))):
            raise InvalidArgument.about("retry", retry, "tensorgen.Retry(...) or None")
        self.targets = tuple(targets)
        self.timeout = None if timeout is None else as_seconds("timeout", timeout)
        self.retry = retry or Retry()
        self.metadata = None if token is None else (("authorization", f"Bearer {token.strip()}"),)
        self._tls = Tls() if tls is True else tls or None
        self._arguments = (self.targets, timeout, token, tls, retry, asynchronous)
        self._asynchronous = asynchronous
        self._closed = False
        self._channels: dict[tuple[_Loop, str], Any] = {}
        self._start_in_this_process()
        if self._tls:
            self._tls.credentials()  # so that an unreadable file is reported here
        keep_freed_buffers()

    def __reduce__(self) -> tuple[Any, ...]:
        return Replicas, self._arguments

    def _start_in_this_process(self) -> None:
        inherited.extend(self._channels.values())
        self._pid = os.getpid()
        self._lock = threading.Lock()
        self._channels = {}
        self._methods: dict[tuple[_Loop, str, str], Callable[..., Any]] = {}
        self._turns = itertools.count(random.SystemRandom().randrange(len(self.targets)))

    def next_turn(self) -> int:
        """The replica that a new call tries first."""
        return next(self._turns)

    def method(self, turn: int, name: str, service: str = SERVICE) -> Callable[..., Any]:
        """A method of one replica; of another service, a unary one. It takes and returns serialised messages."""
        if self._pid != os.getpid():
            self._start_in_this_process()
        target = self.targets[turn % len(self.targets)]
        loop = asyncio.get_running_loop() if self._asynchronous else None
        method = self._methods.get((loop, target, name))
        if method is None:
            with self._lock:
                if self._closed:
                    raise TensorgenError("this client is closed")
                if (loop, target) not in self._channels:
                    self._channels[loop, target] = self._connect(target)
                channel = self._channels[loop, target]
                make = channel.unary_unary if name in UNARY or service != SERVICE else channel.unary_stream
                method = self._methods[loop, target, name] = make(f"/{service}/{name}", _registered_method=True)
        return method

    def disconnect(self) -> None:
        """Closes blocking channels. They open again when needed."""
        for channel in self._take_channels():
            channel.close()

    def release(self) -> list[Any]:
        """Refuses further calls, and hands over the channels to be closed."""
        self._closed = True
        return self._take_channels()

    def release_stale(self) -> list[Any]:
        """Hands over, to be closed, the channels of event loops that have ended."""
        if self._pid != os.getpid():
            self._start_in_this_process()
        with self._lock:
            stale = [(loop, target) for loop, target in self._channels if loop is not None and loop.is_closed()]
            if stale:
                self._methods = {}
            return [self._channels.pop(key) for key in stale]

    def _take_channels(self) -> list[Any]:
        if self._pid != os.getpid():
            self._start_in_this_process()
        with self._lock:
            channels = list(self._channels.values())
            self._channels, self._methods = {}, {}
        return channels

    def _connect(self, target: str) -> Any:
        fork_gate.before_connecting()
        options: list[tuple[str, Any]] = list(_CHANNEL_OPTIONS)
        if is_loopback(target):
            options.append(("grpc.enable_http_proxy", 0))
        if not self._asynchronous:
            fork_gate.clients.add(self)
            options.append(("SingleThreadedUnaryStream", 1))  # reads in the caller's thread, with no hand-over
        api: Any = grpc.aio if self._asynchronous else grpc
        if self._tls is None:
            return api.insecure_channel(target, options)
        if self._tls.server_name:
            options.append(("grpc.ssl_target_name_override", self._tls.server_name))
        return api.secure_channel(target, self._tls.credentials(), options)
