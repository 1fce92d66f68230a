"""The messages between a supervisor and its children."""

from __future__ import annotations

from typing import NamedTuple

from prometheus_client import Metric

from tensorgen_server.engine.ledger import Ledger
from tensorgen_server.settings import Settings


class Start(NamedTuple):
    """The first message to a child. It answers with a Report, or with the error that stopped it."""

    settings: Settings
    ledger: Ledger
    log_level: str
    log_format: str
    supervisor: int
    is_last: bool = False
    """Whether the other children are already serving, as they are when this one is a replacement."""


class Poll(NamedTuple):
    """Asks for a Report."""

    failed: frozenset[str]
    """The devices that are out of service in any child."""
    are_started: bool
    """Whether every child has started."""


class Report(NamedTuple):
    """The state of a child's devices, and its metrics."""

    healthy: list[str]
    failed: list[str]
    metrics: list[Metric]
