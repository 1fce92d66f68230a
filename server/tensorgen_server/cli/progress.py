"""The progress bar."""

from __future__ import annotations

from typing import NoReturn

from tqdm import tqdm


def progress_bar(nbytes: int) -> tqdm[NoReturn]:
    """On a terminal only, and only for work that lasts."""
    return tqdm(total=nbytes, unit="B", unit_scale=True, leave=False, disable=None, delay=0.1)
