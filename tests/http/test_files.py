"""A URL is a file: its parameters, formats, ranges and cache headers."""

import functools
import io
import json
import shlex
import urllib.parse

import fsspec
import numpy as np
import openapi_spec_validator
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st

from tensorgen import Choice, Diagonal, Normal
from tensorgen.values.recipes import RECIPES
from tensorgen_server.cli.main import main
from tests.support.devices import ScriptedDevice
from tests.support.http import ask, serving
from tests.support.strategies import assert_same

CASES = {
    "linspace?start=-1&stop=1&num=5&no-endpoint": lambda c: c.linspace(-1, 1, 5, endpoint=False),
    "linspace?start=-1&stop=1&num=5&endpoint=FALSE": lambda c: c.linspace(-1, 1, 5, endpoint=False),
    "uniform?shape=3x4&seed=0x2a&diag=3,4&dtype=fp64": lambda c: c.uniform(
        (3, 4), seed=42, diag=Diagonal(3, 4), dtype="float64"
    ),
    "uniform?shape=(2,+3)&seed=-1&high=1e+06&dtype=int32": lambda c: c.uniform(
        (2, 3), 0, 10**6, seed=-1, dtype="int32"
    ),
    "uniform?shape=()&seed=1": lambda c: c.uniform((), seed=1),
    "uniform?shape=3,0&seed=1&": lambda c: c.uniform((3, 0), seed=1),
    "normal?shape=2,3&seed=1&dtype=fp16&low=-2&stream=caf%C3%A9+1": lambda c: c.normal(
        (2, 3), seed=1, dtype="float16", low=-2, stream="café 1"
    ),
    "normal?shape=4&seed=42&profile=torch-exact": lambda c: c.normal(4, seed=42, profile="torch-exact"),
    "normal?shape=4&seed=1&profile=torch-cuda&gpu=H100": lambda c: c.normal(
        4, seed=1, profile="torch-cuda", gpu="H100"
    ),
    "randperm?n=1T&seed=7&select=-4:&inverse": lambda c: c.randperm(10**12, seed=7, inverse=True, select=np.s_[-4:]),
    "bernoulli?shape=9,2&p=0.3&seed=1&stream-name=0.1&select=[[1,5]]": lambda c: c.bernoulli(
        (9, 2), 0.3, seed=1, stream="0.1", select=[1, 5]
    ),
    "choice?shape=7&weights=0.7%2C0.3&seed=1&stream=1e+01": lambda c: c.choice(7, [0.7, 0.3], seed=1, stream=10),
    "mixture?num=9&sizes=1B,50k&weights=9,1&seed=1&device=cpu": lambda c: c.mixture(9, [10**9, 50_000], [9, 1], seed=1),
    "mixture?num=9&sizes=5,5&weights=0:1,0;4e+00:1,3&seed=1": lambda c: c.mixture(
        9, [5, 5], {0: [1, 0], 4: [1, 3]}, seed=1
    ),
    "mixture?num=9&sizes=5,5&weights=2,1&counts&seed=1": lambda c: np.array([6, 3]),
    "exponential?shape=2,3&scale=0.5&seed=1": lambda c: c.exponential((2, 3), 0.5, seed=1),
    "gumbel?shape=9&loc=-1&seed=1": lambda c: c.gumbel(9, -1, seed=1),
    "laplace?shape=9&scale=2&seed=1&dtype=fp16": lambda c: c.laplace(9, scale=2, seed=1, dtype="float16"),
    "gamma?shape=9&alpha=1e-3&scale=4&seed=1": lambda c: c.gamma(9, 1e-3, 4, seed=1),
    "beta?shape=9&alpha=0.2&beta=5&seed=1&profile=numpy": lambda c: np.random.default_rng(1).beta(0.2, 5, 9),
    "poisson?shape=9&rate=1e15&seed=1": lambda c: c.poisson(9, 1e15, seed=1),
    "full?shape=2,3&value=-0.1&dtype=fp16": lambda c: np.full((2, 3), -0.1, np.float16),
    "choice?shape=3&weights=1,2,3&replace=false&seed=1": lambda c: c.choice(3, [1, 2, 3], replace=False, seed=1),
    "shard_shuffle?sizes=1T,0,5&window=2&seed=1&select=-4:": lambda c: c.shard_shuffle(
        [10**12, 0, 5], 2, seed=1, select=np.s_[-4:]
    ),
}


def test_every_operation_has_a_case():
    assert {case.partition("?")[0] for case in CASES} == set(RECIPES)


@pytest.mark.parametrize("case", CASES)
def test_every_format_holds_the_sdks_tensor(get, local, case):
    expected = CASES[case](local)
    answers = {kind: get("/v1/" + case.replace("?", f".{kind}?")) for kind in ("npy", "safetensors", "bin", "json")}
    assert {answer.status for answer in answers.values()} == {200}
    assert_same(np.load(io.BytesIO(answers["npy"].body)), expected)
    assert_same(safetensors.numpy.load(answers["safetensors"].body)["tensor"], expected)
    assert answers["bin"].body == expected.tobytes()
    assert answers["bin"].headers["tensorgen-shape"] == ",".join(map(str, expected.shape))
    assert answers["bin"].headers["tensorgen-dtype"] == answers["json"].json()["dtype"] == expected.dtype.name
    assert answers["json"].json()["values"] == expected.tolist()
    assert len({answer.headers["ETag"] for answer in answers.values()}) == 4


@pytest.mark.parametrize("kind", ["npy", "safetensors"])
def test_the_file_is_the_command_lines(get, tmp_path, monkeypatch, kind):
    monkeypatch.setattr("signal.signal", lambda *_: None)
    path = tmp_path / f"t.{kind}"
    assert main([*shlex.split("normal 2000 600 --seed 1 --select ::2 --name w -o"), str(path)]) == 0
    assert get(f"/v1/normal.{kind}?shape=2000,600&seed=1&select=::2&name=w").body == path.read_bytes()


def test_json_keeps_what_a_double_would_change(get, local):
    bounds = f"low={2**53 - 3}&high={2**53 + 3}"
    values = get(f"/v1/uniform.json?shape=50&{bounds}&dtype=int64&seed=1").json()["values"]
    expected = local.uniform(50, 2**53 - 3, 2**53 + 3, dtype="int64", seed=1).tolist()
    assert values == [value if value < 2**53 else str(value) for value in expected]
    assert get(f"/v1/linspace.json?start={-(2**63)}&stop=0&num=1&dtype=int64").json()["values"] == [str(-(2**63))]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_recipes_json_is_posted(get, local, encoding):
    for recipe in (Normal((9, 3), seed=2**64 - 1, dtype="bfloat16"), Choice(9, np.arange(50_000), seed=1)):
        answer = get("/v1/fetch.bin?select=2:", "POST", recipe.to_json().encode(encoding))
        assert answer.body == local.fetch(recipe, select=np.s_[2:]).tobytes()
        assert answer.headers["Cache-Control"] == "no-store"


def test_a_posted_recipe_may_have_a_name(get):
    body = json.dumps({"w\r\n": {"op": "uniform", "shape": [2], "seed": 1}})
    assert list(safetensors.numpy.load(get("/v1/fetch.safetensors", "POST", body).body)) == ["w\r\n"]


FILES = [
    "/v1/normal.npy?shape=1100,1001&seed=1",
    "/v1/uniform.safetensors?shape=3001,500&seed=1&dtype=bf16&select=::-1",
    "/v1/randperm.bin?n=300001&seed=1&profile=torch",
    "/v1/normal.bin?shape=600001&seed=1&profile=torch-exact",
    "/v1/normal.npy?shape=300001&seed=1&profile=numpy",
    "/v1/uniform.npy?shape=600001&seed=1&profile=jax",
    "/v1/mixture.npy?num=300001&sizes=1000,50&weights=9,1&seed=1",
    "/v1/bernoulli.json?shape=500&seed=1",
    "/v1/uniform.npy?shape=0&seed=1",
]


@functools.cache
def whole(address, path):
    return ask(address, path).body


@settings(max_examples=300)
@given(st.sampled_from(FILES), st.data())
def test_any_range_is_that_part_of_the_file(address, path, data):
    file = whole(address, path)
    places = st.integers(0, 300) | st.integers(0, len(file)) | st.integers(-9, 9).map(lambda near: 2**21 + near)
    first, last = sorted(min(data.draw(places), len(file) - 1) for _ in range(2))
    text, start, stop = data.draw(
        st.sampled_from(
            [
                (f"{first}-{last}", first, last + 1),
                (f"{first}-", first, len(file)),
                (f"{first}-{10**20}", first, len(file)),
                (f"-{first + 1}", len(file) - first - 1, len(file)),
            ]
        )
    )
    answer = ask(address, path, Range=f"bytes={text}")
    assert (answer.status, answer.headers["Content-Range"]) == (206, f"bytes {start}-{stop - 1}/{len(file)}")
    assert answer.body == file[start:stop]


@pytest.mark.parametrize("path", FILES)
def test_head_has_the_headers_of_get(get, path):
    head, full = get(path, "HEAD"), get(path)
    del head.headers["Date"], full.headers["Date"]
    assert (head.status, head.headers.items(), head.body) == (200, full.headers.items(), b"")
    assert int(head.headers["Content-Length"]) == len(full.body)


def test_a_range_costs_only_its_own_bytes():
    device, path = ScriptedDevice(), "/v1/uniform.bin?shape=1e15&seed=1&device=fake"
    with serving(devices=[device], max_response_bytes=1000) as server:
        device.fills.clear()
        assert ask(server.http_address, path, "HEAD").headers["Content-Length"] == str(4 * 10**15)
        assert device.fills == []
        assert len(ask(server.http_address, path, Range=f"bytes={10**15 + 1}-{10**15 + 100}").body) == 100
        assert device.fills == [1]
        assert ask(server.http_address, path, Range="bytes=0-1000").error() == (
            413,
            "LIMIT_EXCEEDED",
            "max_response_bytes",
        )


def test_fsspec_seeks_in_a_shuffle_of_a_trillion(address, local):
    with fsspec.open(
        f"http://{address}/v1/randperm.npy?n=1000000000000&seed=7", expand=False, block_size=2**16
    ) as file:
        np.lib.format.read_magic(file)
        assert np.lib.format.read_array_header_1_0(file)[0] == (10**12,)
        start = file.tell()
        for at in (10**12 - 4, 123_456_789_012, 0):
            file.seek(start + 8 * at)
            assert file.read(32) == local.randperm(10**12, seed=7, select=np.s_[at : at + 4]).tobytes()


@pytest.mark.parametrize("text", ["12-", "5-2", "-0", "-", "x", "1.5-2"])
def test_a_range_outside_the_file_is_refused(get, text):
    answer = get("/v1/uniform.bin?shape=3&seed=1", Range=f"bytes={text}")
    assert (answer.error(), answer.headers["Content-Range"]) == ((416, "INVALID_ARGUMENT", "Range"), "bytes */12")


def test_conditions(get):
    path = "/v1/uniform.bin?shape=3&seed=1"
    headers = get(path).headers
    tag = headers["ETag"]
    assert (tag[0], headers["Cache-Control"]) == ('"', "public, max-age=31536000, immutable")
    for given_tags in (tag, f'"other", W/{tag}'):
        unchanged = get(path, If_None_Match=given_tags)
        assert (unchanged.status, unchanged.headers["ETag"], unchanged.body) == (304, tag, b"")
    assert get(path, If_None_Match='"other"').status == 200
    assert [get(path, Range="bytes=4-", If_Range=each).status for each in (tag, '"other"', f"W/{tag}")] == [
        206,
        200,
        200,
    ]
    assert [len(get(path, Range=each).body) for each in ("bytes=0-1,4-5", "items=0-1")] == [12, 12]


def test_the_etag_follows_the_bytes(get):
    def tag(query):
        return get(f"/v1/uniform.bin?{query}", "HEAD").headers["ETag"]

    assert tag("shape=3,4&seed=1") == tag("seed=0x1&shape=3x4&dtype=fp32&device=cpu")
    others = "", "&stream=1", "&select=0", "&select=1", "&select=[[1]]", "&high=2", "&dtype=int32", "&profile=torch"
    assert len({tag(f"shape=3,4&seed=1{other}") for other in others}) == len(others)


@pytest.mark.parametrize("profile", ["native", "numpy-legacy"])
def test_a_request_without_a_seed_is_redirected(get, local, profile):
    path = f"/v1/uniform.bin?shape=(3,+2)&profile={profile}"
    first, second = get(path), get(path)
    assert (first.status, first.headers["Cache-Control"], first.headers["ETag"]) == (307, "no-store", None)
    assert first.headers["Location"] != second.headers["Location"]
    target = urllib.parse.urljoin(path, first.headers["Location"])
    assert get(target).body == local.uniform((3, 2), profile=profile, seed=int(target.rpartition("=")[2])).tobytes()
    assert get(path, Range="bytes=4-").error() == (400, "INVALID_ARGUMENT", "seed")


def test_the_openapi_document_is_valid_and_true(get):
    document = get("/openapi.json").json()
    openapi_spec_validator.validate(document)
    assert len(document["paths"]) == 4 * (len(RECIPES) + 1) + 2
    for path, methods in document["paths"].items():
        names = [each["name"] for each in methods.get("get", {}).get("parameters", ()) if each["required"]]
        query = urllib.parse.urlencode(dict.fromkeys(names, 1))
        if "post" in methods:
            example = methods["post"]["requestBody"]["content"]["application/json"]["schema"]["example"]
            assert get(path, "POST", json.dumps(example)).status == 200
        else:
            assert str(get(f"{path}?{query}").status) in methods["get"]["responses"]
