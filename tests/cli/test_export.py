"""`tensorgen export` and `tensorgen verify`, beside the real safetensors library."""

import json
import os
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401  (with which safetensors reads bfloat16)
import numpy as np
import pytest
import safetensors
import safetensors.numpy

from tensorgen import Bernoulli, Linspace, Normal, Randperm, Uniform, from_json
from tests.support.processes import ROOT, TENSORGEN, run
from tests.support.strategies import assert_same

MODEL = {
    "маска": Bernoulli(5, seed=1),
    "層.0.weight": Normal((1100, 1000), std=0.02, seed=0, stream="層.0.weight"),
    "op": Uniform((3, 1), seed=2**64 - 1, dtype="bfloat16"),
    'a "quoted"\nname 🙂': Randperm(7, seed=1, profile="torch-exact"),
    "empty": Linspace(0, 1, 0),
    "scalar": Uniform((), seed=3, dtype="float64"),
}
TEXT = json.dumps({name: json.loads(each.to_json()) for name, each in MODEL.items()}, ensure_ascii=False, indent=2)
ONE = '{"op": "normal", "shape": [2], "seed": 1}'


@pytest.fixture
def exported(tensorgen):
    Path("init.json").write_text(TEXT, "utf-8")
    assert tensorgen("export", "init.json", "-o", "m.safetensors")[::2] == (0, "")
    return Path("m.safetensors")


def metadata_of(path):
    with safetensors.safe_open(path, "np") as file:
        return file.metadata()


def test_the_library_reads_every_tensor_and_its_recipe(tensorgen, exported, local):
    tensors, recipes = safetensors.numpy.load_file(exported), json.loads(metadata_of(exported)["tensorgen.recipes"])
    assert {name: from_json(json.dumps(recipe)) for name, recipe in recipes.items()} == MODEL
    assert tensors.keys() == MODEL.keys()
    for name, recipe in MODEL.items():
        assert_same(tensors[name], local.fetch(recipe))
    assert tensorgen("verify", exported) == (0, "m.safetensors: every byte is its recipe's, in 6 tensors\n", "")
    assert json.loads(tensorgen("verify", exported, "--json")[1]) == {"difference": None, "recipes": recipes}


@pytest.mark.trainers
def test_transformers_loads_an_exported_model(tensorgen, local):
    import transformers

    config = transformers.GPT2Config(n_layer=1, n_head=2, n_embd=8, vocab_size=50, n_positions=9)
    config.save_pretrained(".")
    shapes = {name: each.shape for name, each in transformers.GPT2Model(config).state_dict().items()}
    document = {name: {"op": "normal", "shape": shape, "seed": 0, "stream": name} for name, shape in shapes.items()}
    Path("init.json").write_text(json.dumps(document))
    assert tensorgen("export", "init.json", "-o", "model.safetensors")[0] == 0
    for name, weight in transformers.GPT2Model.from_pretrained(".").state_dict().items():
        assert_same(weight.numpy(), local.normal(shapes[name], seed=0, stream=name))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_server_and_any_editor_give_the_same_file(tensorgen, exported, server, encoding):
    Path("init.json").write_text(TEXT, encoding, newline="\r\n")
    assert tensorgen("export", "-o", "b.safetensors", "init.json", "--server", server.address)[0] == 0
    assert Path("b.safetensors").read_bytes() == exported.read_bytes()
    assert tensorgen("verify", "b.safetensors", "--server", server.address)[0] == 0


def test_a_command_is_replayed_from_its_json(tensorgen, tmp_path):
    facts = json.loads(tensorgen("normal", "3", "4", "--json")[1])
    run(*TENSORGEN, "export", "-", "-o", tmp_path / "a.npy", input=json.dumps(facts["recipe"]))
    assert np.load("a.npy").tolist() == facts["values"]


@pytest.mark.parametrize("select", ["0,2:", "...,::-2", "[[1]]", "[2,0,2]", "1", "1e0,-1"])
def test_any_commands_file_is_verified_with_its_selection(tensorgen, select):
    assert tensorgen("uniform", "3x5", "--select", select, "--name=w", "-o", "a.safetensors")[0] == 0
    assert tensorgen("verify", "a.safetensors")[::2] == (0, "")


def test_files_of_format_1_are_still_verified(tensorgen):
    paths = sorted((ROOT / "tests/data").glob("*_v1.safetensors"))
    assert [tensorgen("verify", path)[0] for path in paths] == [0, 0]


def changed(name, index, value):
    def change(tensors):
        tensors[name][index] = value

    return change


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda _: None, ""),
        (changed("層.0.weight", np.s_[1099, 5:], 7), "'層.0.weight'[1099, 5] is 7.0, where its recipe gives"),
        (changed("op", (2, 0), np.nan), "'op'[2, 0] is nan"),
        (changed("scalar", (), 2), "'scalar'[] is 2.0"),
        (changed('a "quoted"\nname 🙂', 6, -1), "'a \"quoted\"\\nname 🙂'[6] is -1"),
        (lambda tensors: tensors.pop("op"), "'op' is missing"),
        (lambda tensors: tensors.update(more=np.zeros(1)), "'more' has no recipe"),
        (
            lambda tensors: tensors.update(op=tensors["op"].T),
            "'op' has the shape [1, 3], where its recipe gives [3, 1]",
        ),
        (lambda tensors: tensors.update(op=tensors["op"].view("f2")), "'op' has the dtype 'F16'"),
    ],
)
def test_verify_names_the_first_difference_in_a_file_that_the_library_saved_again(tensorgen, exported, change, message):
    tensors = safetensors.numpy.load_file(exported)
    change(tensors)
    safetensors.numpy.save_file(tensors, "b.safetensors", metadata_of(exported))
    status, _, err = tensorgen("verify", "b.safetensors")
    assert (status, err.count("\n")) == (bool(message), bool(message))
    assert message in err


@pytest.mark.parametrize(
    ("damage", "status", "message"),
    [
        (lambda raw: raw[:-1], 1, "'маска'[4] is missing: the file ends early"),
        (lambda raw: raw[:-14], 1, "'層.0.weight'[1099, 999] is missing"),
        (lambda raw: raw + b"\0", 1, "bytes after the last tensor"),
        (lambda raw: raw[:100], 2, "no whole safetensors header"),
        (lambda _: b"", 2, "no whole safetensors header"),
        (lambda _: TEXT.encode(), 2, "no whole safetensors header"),
        (lambda raw: raw.replace(b"data_offsets", b"data_offset_", 1), 2, "header is damaged"),
        (lambda _: safetensors.numpy.save({"a": np.zeros(1)}), 2, "records no recipes"),
    ],
)
def test_verify_passes_no_damaged_file(tensorgen, exported, damage, status, message):
    exported.write_bytes(damage(exported.read_bytes()))
    got, out, err = tensorgen("verify", exported)
    assert (got, out, err.count("\n")) == (status, "", 1)
    assert message in err


@pytest.mark.parametrize(
    ("text", "output", "status", "message"),
    [
        (f'{{"a": {ONE}, "a": {ONE}}}', "m.safetensors", 2, "init.json: key='a'"),
        (f'{{"a": {ONE}, "b": {{"op": "normal", "shape": 2}}}}', "m.safetensors", 2, "'b': the key 'seed' is missing"),
        (f'{{"a": {ONE}, "note": "hello"}}', "m.safetensors", 2, "'note': recipe='hello'"),
        ('{"a": {"shape": 2}}', "m.safetensors", 2, "'a': op=None"),
        ("{}", "m.safetensors", 2, "op=None"),
        (f'{{"a": {ONE}, "b": {ONE}}}', "m.npy", 2, "--output='m.npy': expected a .safetensors file, for 2 tensors"),
        (f'{{"__metadata__": {ONE}}}', "m.safetensors", 2, "does not reserve"),
        (f'{{"\\ud800": {ONE}}}', "m.safetensors", 2, "UTF-8 can hold"),
        (f'{{"a": {ONE}, "\\u001b[2J": {ONE[:-1]}, "profile": "paddle"}}}}', "m.safetensors", 1, "'\\x1b[2J': "),
        pytest.param('{"a":' * 10**5, "m.safetensors", 2, "nested too deeply", id="deep"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_file(tensorgen, text, output, status, message):
    Path("init.json").write_text(text)
    got, out, err = tensorgen("export", "init.json", "-o", output)
    assert (got, out, err.count("\n"), os.listdir()) == (status, "", 1, ["init.json"])
    assert message in err


@pytest.mark.parametrize(("size", "make"), [(10**8, Path.touch), (2, os.mkfifo)])
def test_a_large_file_or_a_pipe_is_not_opened_until_every_recipe_is_accepted(tensorgen, monkeypatch, size, make):
    first = {"op": "normal", "shape": size, "seed": 1}
    Path("init.json").write_text(json.dumps({"a": first, "b": json.loads(ONE) | {"profile": "paddle"}}))
    make(Path("m.safetensors"))
    monkeypatch.setattr("tensorgen_server.cli.drafts.opened", lambda *_: pytest.fail("the output was opened"))
    status, _, err = tensorgen("export", "init.json", "-o", "m.safetensors")
    assert (status, err.startswith("tensorgen: 'b': ")) == (1, True)


def test_an_endless_input_is_refused(tensorgen):
    status, _, err = tensorgen("export", "/dev/zero", "-o", "m.safetensors")
    assert (status, err) == (2, "tensorgen: /dev/zero: the JSON is longer than the limit of 64 MiB\n")


def test_integers_that_can_only_be_zeros_get_a_warning(tensorgen):
    Path("init.json").write_text('{"ids": {"op": "uniform", "shape": 2, "seed": 1, "dtype": "int64"}}')
    assert "does 'ids' need a \"high\"?" in tensorgen("export", "init.json", "-o", "m.safetensors")[2]


@pytest.mark.slow
def test_both_take_constant_memory(tmp_path):
    document = {f"layer{at}": {"op": "uniform", "shape": [2**13, 2**13], "seed": at} for at in range(4)}
    (tmp_path / "init.json").write_text(json.dumps(document))
    script = "import tensorgen_server.cli.main as cli; assert not cli.main(); print(open('/proc/self/status').read())"
    for words in ("export init.json -o m.safetensors", "verify m.safetensors"):
        report = run(sys.executable, "-c", script, *words.split(), cwd=tmp_path).stdout
        assert int(report.partition("VmHWM:")[2].split()[0]) < 400 * 1024
    assert (tmp_path / "m.safetensors").stat().st_size > 2**30
    (tmp_path / "m.safetensors").unlink()


def test_no_input_is_overwritten(tensorgen):
    Path("d.json").write_text(ONE)
    Path("token").write_text("secret")
    os.symlink("d.json", "soft")
    os.link("d.json", "hard")
    for words in (
        *(f"export d.json -o {name}" for name in ("d.json", "./d.json", "soft", "hard")),
        "export d.json --token-file token -o token",
        "uniform 3 --token-file token -o token",
    ):
        status, _, err = tensorgen(*words.split())
        assert (status, "would be overwritten" in err) == (2, True), words
    with open("d.json") as file:
        assert run(*TENSORGEN, "export", "-", "-o", "d.json", stdin=file, check=False).returncode == 2
    assert (Path("d.json").read_text(), Path("token").read_text()) == (ONE, "secret")
