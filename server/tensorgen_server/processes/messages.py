"""What a supervisor and its children say to each other."""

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
    """Whether the others are serving, as they are when it replaces one."""


class Poll(NamedTuple):
    """Asks for a Report."""

    failed: frozenset[str]
    """The devices that are out of service in any child."""
    are_started: bool
    """Whether every child has started."""


class Report(NamedTuple):
    """How a child is."""

    healthy: list[str]
    failed: list[str]
    metrics: list[Metric]
