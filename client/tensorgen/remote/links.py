"""A channel to one target, which may be a name or a proxy with several replicas behind it."""

from __future__ import annotations

import ipaddress
import json
import re
from collections.abc import Callable
from typing import Any

import grpc

from tensorgen.remote.forking import fork_gate
from tensorgen.remote.options import Tls
from tensorgen.wire.schema import ANNOUNCING_AGENT, MOVING_AGENT, SERVICE, UNARY

HEALTH = "grpc.health.v1.Health"

_PROBE_SECONDS = 10

_OPTIONS = (
    # Spreads calls over the addresses of a DNS name, and looks it up again when a connection ends. Health checking is
    # left off: it would take a proxy for the one replica that its question happened to reach.
    ("grpc.service_config", json.dumps({"loadBalancingConfig": [{"round_robin": {}}]})),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.min_reconnect_backoff_ms", 4000),  # which is how long a connection may take to make
    # During a call, a server that has been silent for a second is pinged. Even a busy one answers, from gRPC's threads.
    ("grpc.keepalive_time_ms", 1000),
    ("grpc.http2.ping_timeout_ms", 3000),
    ("grpc.http2.max_pings_without_data", 0),
    # What gRPC may hold of a stream that is not being read. Its probe would widen that without bound.
    ("grpc.http2.bdp_probe", 0),
    ("grpc.http2.lookahead_bytes", 10 * 2**20),
    ("grpc.http2.max_frame_size", 2**22),
    ("grpc.enable_retries", 1),  # with no policy, only of a call that a closing connection never delivered
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_channelz", 0),  # which would count every call
    ("grpc.primary_user_agent", f"{ANNOUNCING_AGENT} {MOVING_AGENT}"),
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


class Link:
    """Its methods take and return serialised messages."""

    is_dropped = False
    """Whether we closed it ourselves."""
    _probe: Any = None

    def __init__(self, target: str, tls: Tls | None, asynchronous: bool) -> None:
        fork_gate.before_connecting()
        self.target, self._methods = target, dict[str, Callable[..., Any]]()
        options: list[tuple[str, Any]] = list(_OPTIONS)
        if is_loopback(target):
            options.append(("grpc.enable_http_proxy", 0))
        if not asynchronous:
            options.append(("SingleThreadedUnaryStream", 1))  # reads in the caller's thread, with no hand-over
        if tls and tls.server_name:
            options.append(("grpc.ssl_target_name_override", tls.server_name))
        api: Any = grpc.aio if asynchronous else grpc
        self.pems = tls.read() if tls else None
        if tls is None:
            self.channel = api.insecure_channel(target, options)
        else:
            self.channel = api.secure_channel(target, tls.credentials(), options)

    def method(self, name: str, service: str = SERVICE) -> Callable[..., Any]:
        """One of ours, or a unary one of another service."""
        if (method := self._methods.get(name)) is None:
            make = self.channel.unary_unary if name in UNARY or service != SERVICE else self.channel.unary_stream
            method = self._methods[name] = make(f"/{service}/{name}", _registered_method=True)
        return method

    @property
    def is_suspect(self) -> bool:
        """Whether it has yet to answer a probe."""
        return self._probe is not None and not self._probe.done()

    def probe(self) -> None:
        """Asks for any answer, and does not wait for it."""
        if not self.is_suspect:
            check = self.method("Check", HEALTH)
            self._probe = getattr(check, "future", check)(b"", timeout=_PROBE_SECONDS, wait_for_ready=True)
