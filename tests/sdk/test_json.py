"""Recipes as JSON."""

import hashlib
import json
import subprocess
from decimal import Decimal

import pytest
from hypothesis import given

import tensorgen
from tensorgen import Choice, Diagonal, Gpu, InvalidArgument, JaxKey, Linspace, Mixture, Normal, Randperm, Uniform
from tensorgen.values.documents import MOST_LENGTH
from tests.support.processes import ROOT
from tests.support.strategies import assert_same, native_recipes

FRAGILE = [
    Linspace(1, -0.0, 2, profile="numpy"),
    Linspace(1.2345678901234568e18, 2**63 - 1, 2**53 + 1, dtype="int64"),
    Uniform((2**62, 1), -(2**63), 2**63, diag=Diagonal(2, 2**60, 2**53 + 1), seed=-1, stream="a", dtype="int64"),
    Uniform(3, seed=1, profile="torch-cuda", gpu="A100"),
    Normal(3, 1e20, 5e-324, low=0, seed=JaxKey(1).fold_in(2), profile="jax"),
    Choice(3, [1.2345678901234568e20, 1, 0.1], seed=2**53 + 1),
    Mixture(3, [2**62 + 1, 1], [1, 2], seed=0),
]


def through_doubles(text):
    """As JavaScript would parse the text and write it again: whole doubles below 1e21 get digits, and -0.0 no sign."""

    def number(token):
        value = float(token)
        return int(Decimal(repr(value))) if value.is_integer() and abs(value) < 1e21 else value

    return json.dumps(json.loads(text, parse_int=number, parse_float=number, parse_constant=pytest.fail))


@given(recipe=native_recipes())
def test_a_recipe_survives_a_reader_that_has_only_doubles(local, recipe):
    twin = tensorgen.from_json(through_doubles(recipe.to_json()))
    assert twin == tensorgen.from_json(recipe.to_json()) == recipe
    if not isinstance(recipe, Linspace):  # whose last element may not fit
        assert_same(local.fetch(twin), local.fetch(recipe))


@pytest.mark.parametrize("recipe", FRAGILE)
def test_so_do_the_numbers_that_doubles_would_change(recipe):
    assert tensorgen.from_json(through_doubles(recipe.to_json())) == recipe


@pytest.mark.system
def test_and_through_node_itself():
    script = "for (const text of process.argv.slice(1)) console.log(JSON.stringify(JSON.parse(text)))"
    lines = subprocess.check_output(["node", "-e", script, *(recipe.to_json() for recipe in FRAGILE)]).splitlines()
    assert list(map(tensorgen.from_json, lines)) == FRAGILE


@pytest.mark.parametrize("line", (ROOT / "tests/data/recipes_v1.jsonl").read_text().splitlines())
def test_documents_of_format_1_still_load(line):
    stored = json.loads(line)
    assert tensorgen.from_json(json.dumps(stored["json"])) == eval(stored["python"], vars(tensorgen).copy())


def test_what_is_written():
    assert Normal((2,), std=2, seed=2**64 - 1).to_json() == (
        '{"version": 1, "op": "normal", "shape": [2], "mean": 0.0, "std": 2.0, "seed": "18446744073709551615", '
        '"stream": 0, "dtype": "float32", "profile": "native"}'
    )


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-8-sig", "utf-16"])
def test_a_text_as_editors_save_it(encoding):
    text = '{\r\n\t"op": "randperm",\r\n\t"n": 5, "seed": 1, "stream": "層"\r\n}\r\n'
    assert tensorgen.from_json(text.encode(encoding) if encoding else "\ufeff" + text) == Randperm(
        5, seed=1, stream="層"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"op": "normal", "shape": [2], "seed": 1, "sigma": 2}', "key='sigma': expected one of shape, mean, std"),
        ('{"op": "normal", "shape": [2], "seed": 1, "seed": 2}', "key='seed'.*repeated"),
        ('{"op": "normal", "shape": [2]}', "'seed' is missing"),
        ('{"op": "normal", "shape": [2], "seed": null}', "'seed' is missing"),
        ('{"op": "normal", "seed": 1}', "'shape' is missing"),
        ('{"op": "normal", "shape": [true], "seed": 1}', "shape=True"),
        ('{"op": "normal", "shape": [2], "seed": 1.2345678901234567e19}', "may have been rounded"),
        ('{"op": "normal", "shape": [2], "seed": "forty"}', "seed='forty'"),
        ('{"op": "normal", "shape": [2], "seed": 1, "std": NaN}', "std=nan"),
        ('{"op": "normal", "shape": [2], "seed": 1, "dtype": ["float32"]}', "dtype="),
        ('{"op": "uniform", "shape": 9, "seed": 1, "diag": {"num": 1, "step": 1, "x": 1}}', "key='diag.x'"),
        ('{"op": "uniform", "shape": 9, "seed": 1, "diag": {"num": 1}}', "'diag.step' is missing"),
        ('{"op": "randperm", "n": 9, "seed": 1, "inverse": "false"}', "inverse='false'"),
        ('{"op": "linspace", "start": 0, "stop": 1, "num": 2, "seed": 1}', "key='seed'"),
        ('{"op": "choice", "shape": 2, "seed": 1, "weights": [1, "x"]}', r"weights\[1\]='x'"),
        ('{"op": "normal", "shape": 2, "seed": 1, "stream": "0.1"}', "stream='0.1'.*stream_name"),
        ('{"op": "normal", "shape": 2, "seed": 1, "stream_name": 0}', "stream_name=0: expected a string"),
        ('{"op": "normal", "shape": 2, "seed": 1, "stream": 0, "stream_name": "a"}', 'no "stream" beside it'),
        ('{"op": "linspace", "start": 0, "stop": 1, "num": 2, "stream_name": "a"}', "key='stream_name'"),
        ('{"op": "randn"}', "op='randn': expected one of linspace"),
        ('{"shape": [2]}', "op=None"),
        ('{"version": 2, "op": "new"}', "version=2.*too old"),
        ('{"op": "normal",}', "not JSON: .* line 1 column 1"),
        ("", "not JSON"),
        ("[]", "expected an object"),
        ({}, "a string or bytes"),
        ('{"stream": "é"}'.encode("cp1252"), "not UTF-8 at byte 12"),
        ('{"op": "normal", "shape": [[2]], "seed": 1}', "shape is nested too deeply"),
        pytest.param("[" * 10**6, "nested too deeply", id="deep"),
        pytest.param('{"op": "randperm", "seed": 1, "n": 1%s}' % ("0" * 10**6), "4300 digits", id="digits"),
    ],
)
def test_an_error_names_its_cause(text, message):
    with pytest.raises(InvalidArgument, match=message):
        tensorgen.from_json(text)


@pytest.mark.parametrize("name", ["0", "0.0", "0.1", "1e3", "h.0", ""])
def test_a_stream_name_is_never_a_number(name):
    recipe = tensorgen.from_json(f'{{"op": "randperm", "n": 5, "seed": 1, "stream_name": "{name}"}}')
    assert recipe.stream == int.from_bytes(hashlib.sha256(f"tensorgen/1/stream/{name}".encode()).digest()[:8], "little")


def test_neither_direction_passes_the_limit(monkeypatch):
    with pytest.raises(InvalidArgument, match="limit of 64 MiB"):
        tensorgen.from_json(" " * (MOST_LENGTH + 1))
    monkeypatch.setattr("tensorgen.values.documents.MOST_LENGTH", 500)
    with pytest.raises(InvalidArgument, match="longer than the limit"):
        Choice(1, [1] * 100).to_json()


@pytest.mark.parametrize(
    ("name", "figures"),
    [
        ("h100", (132, 2048)),
        ("NVIDIA H100 80GB HBM3", (132, 2048)),
        ("NVIDIA H100 PCIe", (114, 2048)),
        ("h100_pcie", (114, 2048)),
        ("NVIDIA A100-SXM4-80GB", (108, 2048)),
        ("NVIDIA A100 80GB PCIe", (108, 2048)),
        ("Tesla V100-PCIE-16GB", (80, 2048)),
        ("Tesla T4", (40, 1024)),
        ("NVIDIA GeForce RTX 4090", (128, 1536)),
    ],
)
def test_a_card_by_name(name, figures):
    assert Gpu.named(name) == Uniform(1, profile="torch-cuda", gpu=name).gpu == Gpu(*figures)


@pytest.mark.parametrize("name", ["NVIDIA GeForce RTX 4090 Laptop GPU", "NVIDIA A100-SXM4-40GB MIG 1g.5gb", "H10", ""])
def test_a_card_that_only_resembles_one_is_refused(name):
    with pytest.raises(InvalidArgument, match="two figures, or one of V100"):
        Gpu.named(name)
