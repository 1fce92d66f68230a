"""Bearer tokens."""

from __future__ import annotations

import hashlib
import hmac
import re

from tensorgen.values.errors import InvalidArgument
from tensorgen_server.service.security.reloading import Reloading
from tensorgen_server.settings import Settings


class Tokens(Reloading[list[bytes]]):
    """The digests of the tokens in --token-file. Comparing digests does not reveal a token's length."""

    @classmethod
    def of(cls, settings: Settings) -> Tokens | None:
        """Reads the file, or returns None if the server needs no token."""
        return None if settings.token_file is None else cls({"token_file": settings.token_file})

    def parse(self, *contents: bytes) -> list[bytes]:
        lines = [line.strip() for line in contents[0].removeprefix(b"\xef\xbb\xbf").splitlines()]
        tokens = list(filter(None, lines))
        if not tokens or not all(re.fullmatch(rb"[!-~]+", token) for token in tokens):
            expected = "one token on each line, in printable ASCII without spaces"
            raise InvalidArgument.about("token_file", self.paths["token_file"], expected)
        return [hashlib.sha256(token).digest() for token in tokens]

    def accepts(self, authorization: str) -> bool:
        """Returns whether an `authorization` header holds a known token."""
        scheme, _, token = authorization.partition(" ")
        digest = hashlib.sha256(token.strip().encode(errors="replace")).digest()
        matches = [hmac.compare_digest(digest, known) for known in self.value]
        return any(matches) and scheme.lower() == "bearer"
