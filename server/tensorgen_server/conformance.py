"""The pytest suite that checks a backend's device."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pytest

from tensorgen import Bernoulli, Client, Diagonal, DType, Normal, Randperm, Recipe, Uniform
from tensorgen_server.backends.known_answers import KnownAnswer, native_answers
from tensorgen_server.operations.catalog import OPERATIONS
from tensorgen_server.service.server import Server

_HUGE = 2**63 - 1
_LONG = 1_300_003  # several chunks, and not a multiple of any vector width


def _recipes(size: int) -> Iterator[Recipe]:
    """Yields recipes for every operation, dtype and code path, as near this size as the dtype allows."""
    for operation in OPERATIONS.values():
        for dtype in operation.dtypes:
            yield from operation.cases.recipes(size, DType(dtype))


def _name(value: Any) -> str:
    recipe = getattr(value, "recipe", value)
    return f"{recipe.operation}-{recipe.dtype}"


def _selections(size: int) -> list[Any]:
    crossings = [slice(edge - 70, edge + 71) for edge in (2**31, 2**32, 2**34) if edge < size]
    scattered = np.array([size - 1, 0, size // 3, 1, size // 3, -2])
    return [
        0,
        -1,
        slice(0, 0),
        slice(1, 66),
        slice(-1001, None),
        slice(None, None, -(size // 97)),
        scattered,
        *crossings,
    ]


class BackendConformance:
    """Tests that a device gives the right bytes. It needs the `conformance` extra.

    Subclass it in a pytest module, and override the `device` fixture. Every case goes through a real server, and is
    compared with the frozen vectors or with the `numpy` device. Recipes that the device has no kernel for must still
    give the right result, from the host.

    Example:
        >>> import pytest
        >>> from tensorgen_server.conformance import BackendConformance
        >>> class TestXpu(BackendConformance):
        ...     @pytest.fixture
        ...     def device(self):
        ...         return "xpu:0"
    """

    @pytest.fixture
    def device(self) -> str:
        """Names the device to test. Every subclass must override this fixture.

        Returns:
            The value for `device=`.
        """
        raise NotImplementedError("override the `device` fixture to return your device's name")

    @pytest.fixture(scope="class")
    @classmethod
    def client(cls) -> Iterator[Client]:
        """Starts a server that loads every installed backend. Override this fixture to test another server.

        Yields:
            A client of that server.
        """
        with Server() as server, server.client() as client:
            yield client

    @staticmethod
    def _check(client: Client, device: str, recipe: Recipe, select: Any = None) -> None:
        got, expected = (client.fetch(recipe, device=name, select=select) for name in (device, "numpy"))
        patterns = f"u{got.itemsize}"
        np.testing.assert_array_equal(got.view(patterns), expected.view(patterns), f"bits of {recipe}[{select}]")

    def test_header_names_the_device_that_has_the_kernel(self, client: Client, device: str) -> None:
        info = next(info for info in client.devices() if info.name == device)
        assert info.available, info.problem
        assert info.kernels
        for recipe in _recipes(100):
            has_kernel = recipe.dtype in info.kernels.get((recipe.operation, recipe.profile), ())
            expected = {device if has_kernel else "cpu"}
            if any(option.needs_opt_in and option.asked_by(recipe) for option in OPERATIONS[recipe.operation].options):
                expected.add("cpu")  # the listing does not show whether the device opts in to an option
            with client.stream(recipe, device=device) as stream:
                assert stream.header.device in expected

    @pytest.mark.parametrize("answer", native_answers(), ids=_name)
    def test_frozen_vector(self, client: Client, device: str, answer: KnownAnswer) -> None:
        got = client.fetch(answer.recipe, device=device, select=answer.select)
        assert hashlib.sha256(got.tobytes()).hexdigest() == answer.sha256, answer

    @pytest.mark.parametrize("recipe", list(_recipes(_LONG)), ids=_name)
    def test_several_chunks(self, client: Client, device: str, recipe: Recipe) -> None:
        self._check(client, device, recipe)

    @pytest.mark.parametrize("recipe", list(_recipes(_HUGE)), ids=_name)
    def test_selections_of_a_huge_tensor(self, client: Client, device: str, recipe: Recipe) -> None:
        for select in _selections(recipe.size):
            self._check(client, device, recipe, select)

    @pytest.mark.parametrize("dtype", ["bfloat16", "float32", "float64"])
    def test_blocks_of_several_axes(self, client: Client, device: str, dtype: str) -> None:
        shape = 10**5, 1001, 777
        selections = np.s_[5:9, 3:600, 1:700], np.s_[::-9973, 7, ::5], np.s_[77:80, ::-1, None, -3:], np.s_[-1, -1, -1]
        for recipe in (
            Uniform(shape, diag=Diagonal(10**9, 12), seed=1, dtype=dtype),
            Normal(shape, seed=1, dtype=dtype),
        ):
            for select in selections:
                self._check(client, device, recipe, select)

    @pytest.mark.parametrize("width", [1, 3, 1001])
    def test_a_list_of_rows(self, client: Client, device: str, width: int) -> None:
        shape, rows = (10**12, width), np.random.default_rng(0).integers(10**12, size=700)
        for recipe in (Uniform(shape, diag=Diagonal(10**10, 12), seed=1), Bernoulli(shape, 0.3, seed=1)):
            self._check(client, device, recipe, rows)

    def test_a_long_list_of_indices(self, client: Client, device: str) -> None:
        self._check(client, device, Randperm(10**12, seed=1), np.random.default_rng(0).integers(10**12, size=600_000))

    @pytest.mark.parametrize("size", [0, 1, 2, 3, 5, 31, 33, 1023, 1025, 4096, 4097])
    def test_small_sizes_in_a_batch(self, client: Client, device: str, size: int) -> None:
        recipes = list(_recipes(size))
        got, expected = (client.batch(recipes, device=name) for name in (device, "numpy"))
        assert [array.tobytes() for array in got] == [array.tobytes() for array in expected]

    def test_a_generator(self, client: Client, device: str) -> None:
        tested, reference = client.generator(5), client.generator(5)
        for _ in range(3):
            assert tested.uniform(99, device=device).tobytes() == reference.uniform(99, device="numpy").tobytes()

    def test_calls_that_take_turns(self, client: Client, device: str) -> None:
        with client.stream(Uniform(10**10, seed=0), device=device), ThreadPoolExecutor(4) as callers:
            list(callers.map(lambda seed: self._check(client, device, Uniform(2 * _LONG, seed=seed)), range(8)))
