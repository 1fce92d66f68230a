"""Bearer tokens, and the names of their callers."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterator, Mapping

from tensorgen.values.errors import InvalidArgument, Unauthenticated
from tensorgen_server.service.security.reloading import Reloading
from tensorgen_server.settings import Settings


class Tokens(Reloading[dict[bytes, str]]):
    """The callers in --token-file, keyed by SHA-256 so that the timing of a look-up reveals nothing about a token."""

    def __init__(self, path: str) -> None:
        self._path = path
        super().__init__({"token_file": path})
        if not self.value:
            raise InvalidArgument.about("token_file", path, "a folder with a file of tokens for each caller")

    @classmethod
    def of(cls, settings: Settings) -> Tokens | None:
        """Reads the tokens, or returns None if the server needs none."""
        return None if settings.token_file is None else cls(settings.token_file)

    def files(self, path: str) -> Iterator[str]:
        """Yields the file, or a folder's files. Skips those of Kubernetes and editors, such as `..data` or `alice~`."""
        if not os.path.isdir(path):
            yield path
            return
        for entry in os.scandir(path):
            if entry.is_file() and not entry.name.startswith((".", "#")) and not entry.name.endswith("~"):
                yield entry.path

    def parse(self, contents: Mapping[str, bytes]) -> dict[bytes, str]:
        """Returns the caller of each digest. A folder or its files may be empty, so that any token can be revoked."""
        callers: dict[bytes, str] = {}
        for path, content in sorted(contents.items()):
            name = "" if path == self._path else os.path.basename(path)
            if not name.isprintable():
                raise InvalidArgument.about("token_file", path, "a caller's name in printable UTF-8")
            tokens = list(filter(None, map(bytes.strip, content.removeprefix(b"\xef\xbb\xbf").splitlines())))
            if not (tokens or name) or not all(re.fullmatch(rb"[!-~]+", token) for token in tokens):
                raise InvalidArgument.about(
                    "token_file", path, "one token on each line, in printable ASCII without spaces"
                )
            for token in tokens:
                if (other := callers.setdefault(hashlib.sha256(token).digest(), name)) != name:
                    raise InvalidArgument.about("token_file", path, f"tokens of its own, and {other} has one of them")
        return callers

    def caller_of(self, authorization: str) -> str:
        """Returns the name that goes with an `authorization` header. Tokens from a single file have an empty one.

        Raises:
            Unauthenticated: The header holds no known token.
        """
        scheme, _, token = authorization.partition(" ")
        name = self.value.get(hashlib.sha256(token.strip().encode(errors="replace")).digest())
        if name is None or scheme.lower() != "bearer":
            raise Unauthenticated(
                "token: expected 'authorization: Bearer TOKEN' with one that the server knows", field="token"
            )
        return name
