"""One server with HTTP for the tests of this folder."""

import functools

import pytest

from tests.support.http import ask, serving


@pytest.fixture(scope="module")
def address():
    with serving() as server:
        yield server.http_address


@pytest.fixture
def get(address):
    return functools.partial(ask, address)
