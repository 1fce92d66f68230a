"""Reads numbers and lists as people type them."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError
from decimal import Context, Decimal, InvalidOperation

BRACKETS = " ()[]"
OFF = "0", "false", "no", "off"

_SCALED = re.compile(r"([-+]?[\d_.]{1,99})([kKMGBT]|[KMGT]i)")
_SCALES = {"k": 10**3, "K": 10**3, "M": 10**6, "G": 10**9, "B": 10**9, "T": 10**12} | {
    f"{letter}i": 1024**power for power, letter in enumerate("KMGT", 1)
}
_BETWEEN_NUMBERS = re.compile(r"\s*,\s*|\s+")
_BETWEEN_LENGTHS = re.compile(r"\s*[,xX*\N{MULTIPLICATION SIGN}]\s*|\s+")
_BETWEEN_STAGES = re.compile(r";|(?<=[])]),")
_HEXADECIMAL = re.compile(r"[-+]?0x[0-9a-f_]{1,200}", re.IGNORECASE)


def _exact(text: str) -> Decimal:
    if scaled := _SCALED.fullmatch(text):
        return Context(prec=200).multiply(Decimal(scaled[1]), _SCALES[scaled[2]])
    return Decimal(int(text, 16) if _HEXADECIMAL.fullmatch(text) else text)


def number(text: str) -> int | float:
    """Parses `-1`, `1_000`, `1e9`, `2k`, `1.5M`, `4Ki`, `0x2a`, `0.5` or `inf`. An integer stays exact."""
    try:
        exact = _exact(text.strip())
        is_whole = exact.is_finite() and exact.adjusted() < 309 and exact == exact.to_integral_value()
        is_negative_zero = exact.is_zero() and exact.is_signed() and "." in text  # which the frameworks keep
        return int(exact) if is_whole and not is_negative_zero else float(exact)
    except (InvalidOperation, ValueError):
        raise ArgumentTypeError(f"{text.strip()!r} is not a number, such as -1, 0.5, 1e9, 2M or 1_000") from None


def whole(text: str) -> int:
    """Parses an integer. A suffix may be in lower case: `1m` is a million."""
    spelled = text.strip().upper() if _SCALED.fullmatch(text.strip().upper()) else text.strip()
    value = number(spelled)
    if not (isinstance(value, int) or _exact(spelled).is_zero()):
        raise ArgumentTypeError(f"{text.strip()!r} is not a whole number")
    return int(value)


def switch(text: str) -> bool:
    """Parses `true`, `1`, `yes`, `on` or an empty string as True, and `false`, `0`, `no` or `off` as False."""
    word = text.strip().lower()
    if word not in ("", "true", "1", "yes", "on", *OFF):
        raise ArgumentTypeError(f"{text.strip()!r} is not true or false")
    return word not in OFF


def processes(text: str) -> int:
    """Parses a number of processes. Returns 0 for `auto`."""
    if text.strip().lower() == "auto":
        return 0
    if not re.fullmatch(r"[1-9]\d{0,2}", text.strip()):
        raise ArgumentTypeError(f"{text.strip()!r} is not auto, or a number from 1 to 999")
    return int(text)


def whole_numbers(text: str, separator: re.Pattern[str] = _BETWEEN_LENGTHS) -> tuple[int, ...]:
    """Parses a list of integers, such as the shapes `3,4`, `3x4`, `3 4`, `(3, 4)`, `[3]` or `()`."""
    inner = text.strip(BRACKETS).removesuffix(",")
    parts = separator.split(inner) if inner else []
    if not text.strip() or any(re.match(r"0\d", part) for part in parts):  # 1,000 is not the shape (1, 0)
        raise ArgumentTypeError(f"{text.strip()!r} is not a list such as 3,4 or 3x4; for thousands write 1_000 or 1e3")
    return tuple(map(whole, parts))


def numbers(text: str) -> tuple[int | float, ...]:
    """Parses a list of numbers, such as `0.7,0.3`, `1e6 2e6` or `[1, 2]`."""
    parts = _BETWEEN_NUMBERS.split(text.strip(BRACKETS).removesuffix(","))
    if any(re.match(r"0\d", part) for part in parts):  # 1,000 is not two numbers
        raise ArgumentTypeError(f"{text.strip()!r} is not a list such as 0.7,0.3; for thousands write 1_000 or 1e3")
    return tuple(map(number, parts))


def schedule(text: str) -> tuple[int | float, ...] | dict[int, tuple[int | float, ...]]:
    """Parses weights, `7,2,1`, or stages by their start: `0:7,2,1;1e9:2,3,5` or `{0: [7, 2, 1], 1e9: [2, 3, 5]}`."""
    if ":" not in text:
        return numbers(text)
    stages = {}
    for stage in _BETWEEN_STAGES.split(text.strip().strip("{}").strip(" ,;\n")):
        start, _, weights = stage.partition(":")
        position = whole(start.strip(" \n\"'"))
        if position in stages or ":" in weights:
            raise ArgumentTypeError(f"{stage.strip()!r} is not a stage of its own, as in 0:7,2,1;1e9:2,3,5")
        stages[position] = numbers(weights.strip())
    return stages


def seed(text: str) -> int | tuple[int, ...]:
    """Parses an integer or a list of integers. A list needs brackets, since `1,234` could be either."""
    return whole_numbers(text, _BETWEEN_NUMBERS) if text.strip().startswith(("[", "(")) else whole(text)


def stream(text: str) -> int | str:
    """Parses a stream's number, or else returns the text as its name. `2k` and `7B` are names."""
    try:
        is_number = Decimal(text.strip()).is_finite()
    except InvalidOperation:
        is_number = bool(_HEXADECIMAL.fullmatch(text.strip()))
    try:
        return whole(text) if is_number or not text.strip() else text
    except ArgumentTypeError as error:
        raise ArgumentTypeError(f"{error}; give a name that reads as a number as --stream-name") from None


def gpu(text: str) -> tuple[int, ...] | str:
    """Parses `132,2048`, or else returns the text as a card's name."""
    try:
        sm_count, threads_per_sm = whole_numbers(text)
    except (ArgumentTypeError, ValueError):
        return text
    return sm_count, threads_per_sm


def diagonal(text: str) -> tuple[int | float, ...]:
    """Parses `4,4` or `4,4,1.0`."""
    if len(parts := text.strip(BRACKETS).split(",")) not in (2, 3):
        raise ArgumentTypeError(f"{text.strip()!r} is not NUM,STEP or NUM,STEP,VALUE")
    return tuple(map(number, parts))
