"""The figures of common cards, on which PyTorch's CUDA streams depend."""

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
"""Multiprocessors, and the threads of each, by their makers' figures. Stored JSON may name one, so none may change."""

_IMMATERIAL = re.compile(r"NVIDIA|GEFORCE|TESLA|RTX|SXM\d?|HBM\dE?|\b\d+ ?GB|(?<=[AV]100).*PCIE|[-_ ]")


def _key(name: str) -> str:
    return _IMMATERIAL.sub("", name.upper().replace("_", " "))


_BY_KEY = {_key(name): figures for name, figures in CARDS.items()}


def figures_of(name: object) -> tuple[int, int]:
    """Of a card in the table, named as there or as `torch.cuda.get_device_name` has it."""
    if not isinstance(name, str) or len(name) > 99 or _key(name) not in _BY_KEY:
        raise InvalidArgument.about("gpu", name, f"the card's two figures, or {one_of(CARDS)}")
    return _BY_KEY[_key(name)]
