"""Wraps the channel to one target. A target may be a DNS name or a proxy, with several replicas behind it."""

from __future__ import annotations

import asyncio
import contextlib
import ipaddress
import json
import re
import threading
import time
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import grpc

from tensorgen.remote.forking import fork_gate
from tensorgen.remote.options import Tls
from tensorgen.wire.schema import REQUESTS, SDK_AGENT, SERVICE, UNARY

HEALTH_CHECK = "/grpc.health.v1.Health/Check"

_RENEWAL_SECONDS = 30.0
"""gRPC resolves a name again only when a connection ends. A channel is replaced at this age to find new replicas."""
MIN_AGE_SECONDS = 1.0
"""The minimum age at which a channel is replaced, however many calls fail on it."""

_PROBE_SECONDS = 10

_OPTIONS = (
    # Spreads calls over the addresses of a DNS name, and looks it up again when a connection ends. Health checking is
    # off, since it would judge a proxy by whichever replica the check happened to reach.
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 4000),  # gRPC also uses this as the connect timeout
    # During a call, a server that has been silent for a second is pinged. Even a busy one answers, from gRPC's threads.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.http2.ping_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
    # Limits how much gRPC buffers of a stream that is not being read. The BDP probe would grow that without bound.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 10 * 2**20),
    ("grpc.http2.max_frame_size", 2**22),
    ("grpc.enable_retries", 1),  # with no retry policy, this retries only calls that never reached a server
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_channelz", 0),  # channelz adds a cost to every call
    ("grpc.primary_user_agent", SDK_AGENT),
)


def is_loopback(address: str) -> bool:
    """Returns whether a `host:port` is on this machine."""
    if address.startswith(("unix:", "unix-abstract:")):
        return True
    host = re.sub(r"^(dns|ipv4|ipv6):/*|:\d+$", "", address).strip("[]").lower()
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class Link:
    """Owns a gRPC channel, whose `methods` take and return serialised messages. It closes when it is collected."""

    is_closed = False
    """Whether the SDK closed the channel."""
    is_probing = False
    """Whether a probe is waiting for its response."""
    has_answered = False
    """Whether the target responded to the last probe."""
    successor: Link | None = None
    """A new channel to the same target, which takes over once it has answered."""

    def __init__(self, target: str, tls: Tls | None, asynchronous: bool) -> None:
        fork_gate.before_connecting()
        self.target, self._asynchronous = target, asynchronous
        self.opened_at = time.monotonic()
        self.renew_at = self.opened_at + _RENEWAL_SECONDS
        self._calls: weakref.WeakSet[Any] = weakref.WeakSet()
        options: list[tuple[str, Any]] = list(_OPTIONS)
        if is_loopback(target):
            options.append(("grpc.enable_http_proxy", 0))
        if not asynchronous:
            options.append(("SingleThreadedUnaryStream", 1))  # reads in the caller's thread, with no thread switch
        if tls and tls.server_name:
            options.append(("grpc.ssl_target_name_override", tls.server_name))
        api: Any = grpc.aio if asynchronous else grpc
        self.pems = tls.read() if tls else None
        if tls is None:
            self.channel = api.insecure_channel(target, options)
        else:
            self.channel = api.secure_channel(target, tls.credentials(), options)
        self.methods: dict[str, Callable[..., Any]] = {HEALTH_CHECK: self.channel.unary_unary(HEALTH_CHECK)}
        for name in REQUESTS:
            make = self.channel.unary_unary if name in UNARY else self.channel.unary_stream
            self.methods[name] = make(f"/{SERVICE}/{name}", _registered_method=True)
        if not asynchronous:  # grpcio closes an asyncio channel that is dropped, but not a blocking one
            fork_gate.add(self)

    def start(self, method: str, request: bytes, **options: Any) -> Any:
        """Starts a call and returns its call object. For a blocking unary method, returns the response."""
        call = self.methods[method](request, **options)
        if self._asynchronous:
            self._calls.add(call)
        return call

    async def close_async(self) -> None:
        """Closes an asyncio channel. grpcio 1.82 would leave its streams running unless a task was reading them."""
        self.is_closed = True
        for call in list(self._calls):
            call.cancel()
        await self.channel.close()

    def renew_soon(self) -> None:
        """Schedules an early replacement, which resolves the name again. Call it when a replica is stopping."""
        self.renew_at = min(self.renew_at, self.opened_at + MIN_AGE_SECONDS)

    def probe(self) -> None:
        """Starts a health check in the background. Any response from the target counts as success."""
        if self.is_probing:
            return
        self.is_probing = True
        if self._asynchronous:
            self._probing = asyncio.ensure_future(self._probe_in_task())
            return
        try:
            threading.Thread(target=self._probe_in_thread, name="tensorgen-probe", daemon=True).start()
        except RuntimeError:  # the interpreter is shutting down
            self.is_probing = False

    def _probe_in_thread(self) -> None:
        with self._recording_probe(), fork_gate:
            self.methods[HEALTH_CHECK](b"", timeout=_PROBE_SECONDS, wait_for_ready=True)

    async def _probe_in_task(self) -> None:
        with self._recording_probe():
            await self.methods[HEALTH_CHECK](b"", timeout=_PROBE_SECONDS, wait_for_ready=True)

    @contextlib.contextmanager
    def _recording_probe(self) -> Iterator[None]:
        try:
            yield
            self.has_answered = True
        except grpc.RpcError as failure:  # a proxy that does not route health checks has answered too
            self.has_answered = failure.code().name not in ("DEADLINE_EXCEEDED", "UNAVAILABLE", "CANCELLED")
        except (ValueError, grpc.aio.UsageError):  # the channel was closed first
            pass
        finally:
            self.is_probing = False
