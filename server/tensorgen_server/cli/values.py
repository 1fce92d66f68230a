"""Reads numbers, shapes and selections as people type them."""

from __future__ import annotations

import re
from argparse import ArgumentTypeError
from decimal import Decimal, InvalidOperation
from typing import Any

_BRACKETS = " ()[]"


def number(text: str) -> int | float:
    """`-1`, `1_000`, `1e9`, `0.5` or `inf`. A whole number stays exact, however it is spelled."""
    try:
        exact = Decimal(text.strip())
        is_whole = exact.is_finite() and exact.adjusted() < 309 and exact == exact.to_integral_value()
        is_negative_zero = exact.is_zero() and exact.is_signed() and "." in text  # which the frameworks keep
        return int(exact) if is_whole and not is_negative_zero else float(exact)
    except (InvalidOperation, ValueError):
        raise ArgumentTypeError(f"{text.strip()!r} is not a number, such as -1, 0.5, 1e9 or 1_000") from None


def whole(text: str) -> int:
    """A number with no fraction."""
    value = number(text)
    if not (isinstance(value, int) or Decimal(text.strip()).is_zero()):
        raise ArgumentTypeError(f"{text.strip()!r} is not a whole number")
    return int(value)


def processes(text: str) -> int:
    """A number of processes, or 0 for `auto`."""
    if text.strip().lower() == "auto":
        return 0
    if not re.fullmatch(r"[1-9]\d{0,2}", text.strip()):
        raise ArgumentTypeError(f"{text.strip()!r} is not auto, or a number from 1 to 999")
    return int(text)


def whole_numbers(text: str) -> tuple[int, ...]:
    """`3,4`, `3x4`, `3 4`, `(3, 4)`, `[3]` or `()`."""
    inner = text.strip(_BRACKETS).removesuffix(",")
    parts = re.split(r"\s*[,x*\N{MULTIPLICATION SIGN}]\s*|\s+", inner, flags=re.IGNORECASE) if inner else []
    if not text.strip() or any(re.match(r"0\d", part) for part in parts):  # 1,000 is not the shape (1, 0)
        raise ArgumentTypeError(f"{text.strip()!r} is not a list such as 3,4 or 3x4; for thousands write 1_000 or 1e3")
    return tuple(map(whole, parts))


def numbers(text: str) -> tuple[int | float, ...]:
    """`0.7,0.3`, `1e6 2e6` or `[1, 2]`."""
    parts = re.split(r"\s*,\s*|\s+", text.strip(_BRACKETS).removesuffix(","))
    if any(re.match(r"0\d", part) for part in parts):  # 1,000 is not two numbers
        raise ArgumentTypeError(f"{text.strip()!r} is not a list such as 0.7,0.3; for thousands write 1_000 or 1e3")
    return tuple(map(number, parts))


def stream(text: str) -> int | str:
    """A number if it reads as one, and else a name."""
    try:
        is_number = Decimal(text.strip()).is_finite()
    except InvalidOperation:
        is_number = False
    return whole(text) if is_number or not text.strip() else text


def selection(text: str) -> tuple[Any, ...]:
    """What would stand between the brackets in NumPy: `5`, `10:20`, `..., ::-1`."""
    return tuple(_axis(part.strip()) for part in text.strip(_BRACKETS).removesuffix(",").split(","))


def _axis(text: str) -> Any:
    if text == "...":
        return ...
    if ":" not in text:
        return whole(text)
    if text.count(":") > 2:
        raise ArgumentTypeError(f"{text!r} is not START:STOP:STEP")
    return slice(*(whole(part) if part.strip() else None for part in text.split(":")))


def gpu(text: str) -> tuple[int, ...]:
    """`132,2048`."""
    if len(numbers := whole_numbers(text)) != 2:
        raise ArgumentTypeError(f"{text.strip()!r} is not SM_COUNT,THREADS_PER_SM")
    return numbers


def diagonal(text: str) -> tuple[int | float, ...]:
    """`4,4` or `4,4,1.0`."""
    if len(parts := text.strip(_BRACKETS).split(",")) not in (2, 3):
        raise ArgumentTypeError(f"{text.strip()!r} is not NUM,STEP or NUM,STEP,VALUE")
    return tuple(map(number, parts))
