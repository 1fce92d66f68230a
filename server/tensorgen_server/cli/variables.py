"""Finds misspelt TENSORGEN_* variables, which would otherwise be silently ignored."""

from __future__ import annotations

import difflib
import os
from collections.abc import Collection

_PREFIX = "TENSORGEN_"
_WITHOUT_A_FLAG = "CACHE_DIR", "MAX_COMPILERS", "TOKEN"

_MIN_SIMILARITY = 0.75
"""Kubernetes sets variables such as TENSORGEN_SERVICE_HOST for a service of that name. Those stay below this."""


def warnings(flags: Collection[str]) -> list[str]:
    """Returns a warning for each unknown variable whose name is close to a known one."""
    known = {*(flag.upper() for flag in flags), *_WITHOUT_A_FLAG}
    unknown = sorted(os.environ.keys() - {_PREFIX + name for name in known})
    return [
        f"{variable} is ignored: did you mean {_PREFIX}{nearest}?"
        for variable in unknown
        if variable.upper().startswith(_PREFIX)
        for nearest in difflib.get_close_matches(variable[len(_PREFIX) :].upper(), known, 1, _MIN_SIMILARITY)
    ]
