"""Which bytes of a file a request asks for: ranges and conditions, by RFC 9110."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from tensorgen_server.service.http.errors import Refusal

_RANGE = re.compile(r"([0-9]{0,30})\s*-\s*([0-9]{0,30})")


class Part(NamedTuple):
    """The status of a response, and the bytes of the file that it describes."""

    status: int
    start: int
    stop: int


def _one_range(headers: Mapping[str, str]) -> str | None:
    """Returns the text of a single range of bytes. Any other Range header is ignored, as the RFC allows."""
    unit, _, text = headers.get("Range", "").partition("=")
    return text.strip() if unit.strip().lower() == "bytes" and "," not in text else None


def continues_a_file(headers: Mapping[str, str]) -> bool:
    """Returns whether a request asks for a range that does not begin at the first byte."""
    return not (_one_range(headers) or "0-").startswith("0-")


def part_of(headers: Mapping[str, str], size: int, etag: str) -> Part:
    """Returns the part of a file with this size and tag that answers a request.

    Raises:
        Refusal: The range is malformed, or lies outside the file.
    """
    if {etag, f"W/{etag}", "*"} & set(map(str.strip, headers.get("If-None-Match", "").split(","))):
        return Part(304, 0, 0)
    if (text := _one_range(headers)) is None or headers.get("If-Range", etag) != etag:
        return Part(200, 0, size)
    first, last = match.groups() if (match := _RANGE.fullmatch(text)) else ("", "")
    if first:
        start = int(first)
        stop = min(int(last or size) + 1, size)
    else:
        start = max(size - int(last or 0), 0)
        stop = size
    if start >= stop:
        expected = f"expected bytes=FIRST-LAST, bytes=FIRST- or bytes=-LENGTH inside the file's {size:,} bytes"
        raise Refusal(416, "Range", expected, {"Content-Range": f"bytes */{size}"})
    return Part(206, start, stop)
