"""The progress bar of commands that write or read tensors."""

from __future__ import annotations

from typing import NoReturn

from tqdm import tqdm


def progress_bar(nbytes: int) -> tqdm[NoReturn]:
    """Returns a bar that counts bytes. It appears only on a terminal, and only after 0.1 s."""
    return tqdm(total=nbytes, unit="B", unit_scale=True, leave=False, disable=None, delay=0.1)
