"""The multiprocessor and thread counts of common cards. PyTorch's CUDA random numbers depend on both."""

from __future__ import annotations

import re

from tensorgen.values.errors import InvalidArgument, one_of

CARDS = {
    "V100": (80, 2048),
    "T4": (40, 1024),
    "A10": (72, 1536),
    "A40": (84, 1536),
    "A100": (108, 2048),
    "L4": (58, 1536),
    "L40": (142, 1536),
    "L40S": (142, 1536),
    "H100": (132, 2048),
    "H100 PCIe": (114, 2048),
    "H200": (132, 2048),
    "RTX A6000": (84, 1536),
    "RTX 3090": (82, 1536),
    "RTX 4090": (128, 1536),
    "RTX 5090": (170, 1536),
}
"""The multiprocessors of each card and the threads of each multiprocessor, as the maker states them.

Stored JSON may name a card, so an entry must never change.
"""

_IGNORED = re.compile(r"NVIDIA|GEFORCE|TESLA|RTX|SXM\d?|HBM\dE?|\b\d+ ?GB|(?<=[AV]100).*PCIE|[-_ ]")


def _key(name: str) -> str:
    return _IGNORED.sub("", name.upper().replace("_", " "))


_BY_KEY = {_key(name): figures for name, figures in CARDS.items()}


def figures_of(name: object) -> tuple[int, int]:
    """Returns both counts for a card that is named as in the table, or as `torch.cuda.get_device_name` names it."""
    if not isinstance(name, str) or len(name) > 99 or _key(name) not in _BY_KEY:
        raise InvalidArgument.about("gpu", name, f"the card's two figures, or {one_of(CARDS)}")
    return _BY_KEY[_key(name)]
