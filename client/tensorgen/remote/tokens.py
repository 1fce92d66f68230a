"""Where a client's bearer token comes from."""

from __future__ import annotations

import contextlib
import os
import re
from pathlib import Path

from tensorgen.values.errors import InvalidArgument

VARIABLE = "TENSORGEN_TOKEN"

MISSING = (
    f"This client has no token: pass token= or token_file=, or set {VARIABLE}. "
    "A pickled sampler or generator does not keep the token= of its client."
)


def as_token(field: str, value: object) -> str:
    """Returns a checked token. The error never shows the value."""
    if not (isinstance(value, str) and re.fullmatch(r"[!-~]+", value.strip())):
        raise InvalidArgument(f"{field}: expected a token, in printable ASCII without spaces", field=field)
    return value.strip()


def read_token(path: str) -> str:
    """Returns the first line of a file."""
    try:
        text = Path(path).read_text("utf-8-sig", "replace")
    except OSError as error:
        raise InvalidArgument.about("token_file", path, f"a readable file ({error.strerror})") from None
    return as_token("token_file", text.strip().partition("\n")[0])


class TokenSource:
    """Supplies the token that was given, or else the one in a file, or else the one in the environment."""

    def __init__(self, token: str | None, file: str | os.PathLike[str] | None) -> None:
        if token is not None and file is not None:
            raise InvalidArgument("token_file: expected None beside token=", field="token_file")
        if not isinstance(file, str | os.PathLike | None):
            raise InvalidArgument.about("token_file", type(file), "a path")
        self._token = None if token is None else as_token("token", token)
        self.file = None if file is None else os.path.abspath(os.path.expanduser(file))

    def current(self) -> str | None:
        """Returns the token for a call that starts now."""
        if self.file is not None:
            # A file that is being replaced may be missing or empty for a moment. Keep the last token then.
            with contextlib.suppress(InvalidArgument) if self._token else contextlib.nullcontext():
                self._token = read_token(self.file)
        if self._token is None and (token := os.environ.get(VARIABLE)):
            return as_token(VARIABLE, token)
        return self._token
