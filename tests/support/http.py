"""HTTP as any client sees it: no proxy, no redirects followed, and nothing decoded."""

import contextlib
import http.client
import json
from typing import NamedTuple

from tensorgen_server import Server
from tests.support.processes import wait_until_idle

ENDLESS_URL = "/v1/uniform.bin?shape=1e11&seed=1"
SMALL_URL = "/v1/uniform.bin?shape=3&seed=1"


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        assert self.headers.get_content_type() == "application/json"
        return json.loads(self.body)

    def error(self):
        return self.status, self.json()["reason"], self.json()["field"]


@contextlib.contextmanager
def opened(address, path, method="GET", body=None, tls=None, **headers):
    """The response, once its headers have come. In the names of `headers`, _ stands for -."""
    options = {"timeout": 120} | ({"context": tls} if tls else {})
    kind = http.client.HTTPSConnection if tls else http.client.HTTPConnection
    with contextlib.closing(kind(address, **options)) as connection:
        connection.request(method, path, body, {name.replace("_", "-"): value for name, value in headers.items()})
        with connection.getresponse() as response:
            yield response


def ask(*arguments, **options):
    with opened(*arguments, **options) as response:
        return Answer(response.status, response.headers, response.read())


@contextlib.contextmanager
def serving(**settings):
    """A server with HTTP and metrics, which must have released everything at the end."""
    settings = {"http_listen": "127.0.0.1:0", "metrics_listen": "127.0.0.1:0", "grace": 0} | settings
    with Server(backends="cpu", **settings) as server:
        yield server
        wait_until_idle(server)
