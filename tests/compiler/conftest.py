"""Fixtures for the tests of compiling."""

import pytest

from tests.compiler.tiny import Tiny


@pytest.fixture
def tiny(tmp_path):
    with Tiny(tmp_path) as tiny:
        yield tiny
