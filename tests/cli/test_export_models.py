"""`tensorgen export --from-config` and `verify` of its folder, beside transformers."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors

from tests.support.processes import ROOT, TENSORGEN, run

LLAMA = {"model_type": "llama", "vocab_size": 99, "hidden_size": 32, "intermediate_size": 40, "num_hidden_layers": 2}
LLAMA |= {"num_attention_heads": 2, "pad_token_id": 0}
trainers = pytest.mark.trainers


def configure(encoding="utf-8", **fields):
    Path("in").mkdir(exist_ok=True)
    Path("in/config.json").write_text(json.dumps(LLAMA | fields, indent=2), encoding, newline="\r\n")


def files_of(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def keys_of(folder):
    return {key for path in Path(folder).glob("*.safetensors") for key in safetensors.safe_open(path, "pt").keys()}  # noqa: SIM118


@pytest.fixture
def exported(tensorgen):
    configure()
    assert tensorgen("export", "--from-config", "in", "--max-shard-size", "20kB", "-o", "out")[0] == 0
    return Path("out")


def check_round_trip(tensorgen, kind, config):
    import torch

    from tensorgen.torch import init_

    config.architectures = [kind.__name__]
    config.save_pretrained("in")
    assert tensorgen("export", "--from-config", "in", "--seed", 3, "--max-shard-size", "30kB", "-o", "out")[0] == 0
    loaded, report = kind.from_pretrained("out", output_loading_info=True)
    assert not any(report.values())
    expected = init_(kind(config), 3)
    torch.testing.assert_close(loaded.state_dict(), expected.state_dict(), rtol=0, atol=0)
    expected.save_pretrained("saved")
    assert keys_of("out") == keys_of("saved")
    assert tensorgen("verify", "out")[0] == 0


@trainers
@pytest.mark.parametrize("name", ["GPT2", "Llama", "Bert", "T5", "ViT", "Mixtral", "Mamba", "Wav2Vec2"], ids=str.lower)
def test_from_pretrained_loads_what_init_gives_under_the_keys_of_save_pretrained(tensorgen, name):
    import transformers

    from tests.training.models import CONFIGS

    (name,) = (each for each in CONFIGS if each.startswith(name))
    check_round_trip(tensorgen, getattr(transformers, name), CONFIGS[name]())
    if name.startswith("Mixtral"):  # whose experts are slices of one parameter
        assert (
            json.loads(tensorgen("verify", "out", "--json")[1])["recipes"].keys()
            >= {key for key in keys_of("out") if ".experts.2." in key}
            != set()
        )


@trainers
def test_so_does_a_model_that_joins_parameters_for_saving(tensorgen):
    import transformers

    small = {key: value for key, value in LLAMA.items() if key != "model_type"}
    check_round_trip(tensorgen, transformers.NomicBertForMaskedLM, transformers.NomicBertConfig(**small))
    assert any("Wqkv" in key for key in keys_of("out"))


@trainers
def test_shards_keep_to_their_size_and_the_index_lists_them(tensorgen, exported):
    index = json.loads((exported / "model.safetensors.index.json").read_text())
    sizes = {}
    for path in exported.glob("*.safetensors"):
        with safetensors.safe_open(path, "pt") as file:
            names = file.keys()
            sizes[path.name] = sum(file.get_tensor(name).nbytes for name in names)
        assert set(names) == {name for name, place in index["weight_map"].items() if place == path.name}
    assert sorted(sizes) == [f"model-{number:05}-of-00005.safetensors" for number in range(1, 6)]
    assert max(sizes.values()) <= 20_000
    assert sum(sizes.values()) == index["metadata"]["total_size"]
    line = "out: every byte is its recipe's, in 20 tensors, and the recorded hash matches in 1\n"
    assert tensorgen("verify", exported) == (0, line, "")


@trainers
@pytest.mark.parametrize(
    ("fields", "flags", "dtype"),
    [
        ({}, [], "float32"),
        ({"torch_dtype": "bfloat16"}, [], "bfloat16"),
        ({"dtype": "bfloat16", "quantization_config": {"quant_method": "fp8"}}, ["--dtype", "fp16"], "float16"),
    ],
)
def test_the_dtype_is_the_flags_or_the_configs(tensorgen, fields, flags, dtype):
    import torch
    import transformers

    configure(**fields)
    assert "of LlamaForCausalLM" in tensorgen("export", "--from-config", "in", "-o", "out", *flags)[1]
    assert transformers.AutoModelForCausalLM.from_pretrained("out").dtype == getattr(torch, dtype)
    with safetensors.safe_open("out/model.safetensors", "pt") as file:
        assert {file.get_tensor(key).dtype for key in keys_of("out")} == {getattr(torch, dtype)}


@trainers
def test_any_editor_a_server_and_an_empty_folder_give_the_same_files(tensorgen, exported, server):
    configure("utf-16")
    Path("again").mkdir()
    flags = "--max-shard-size", "20000", "--server", server.address, "--seed", 0
    assert tensorgen("export", "--from-config", "in/config.json", "-o", "again/", *flags)[0] == 0
    assert files_of("again") == files_of(exported)


@trainers
def test_code_in_the_folder_is_never_run(tensorgen):
    classes = {"AutoConfig": "own.Config", "AutoModelForCausalLM": "own.Model"}
    configure(auto_map=classes, _attn_implementation_internal="someone/kernel", attn_implementation="someone/kernel")
    Path("in/own.py").write_text(f"open({os.path.abspath('ran')!r}, 'w')")
    assert tensorgen("export", "--from-config", "in", "-o", "out")[0] == 0
    assert "own." not in Path("out/config.json").read_text()
    configure(auto_map=classes, model_type="own")
    status, _, error = tensorgen("export", "--from-config", "in", "-o", "other")
    assert (status, "code in the folder is never run" in error) == (2, True)
    assert sorted(os.listdir()) == ["in", "out"]


@trainers
@pytest.mark.parametrize(
    ("fields", "flags", "message"),
    [
        ({"architectures": ["pipeline"]}, [], "architectures='pipeline'"),
        ({"hidden_size": "wide"}, [], "hidden_size"),
        ({"quantization_config": {"quant_method": "fp8"}}, [], "give --dtype"),
        ({}, ["--dtype", "int8"], "--dtype='int8'"),
        ({}, ["--max-shard-size", "big"], "'big' is not"),
        ({}, ["-o", "in"], "this one holds 'config.json'"),
        ({}, ["-o", "in/config.json"], "expected a folder"),
    ],
)
def test_a_refusal_names_its_cause_and_leaves_nothing(tensorgen, fields, flags, message):
    configure(**fields)
    before = files_of("in")
    status, _, error = tensorgen("export", "--from-config", "in", "-o", "out", *flags)
    assert (status, error.count("\n")) == (2, 1)
    assert message in error
    assert (os.listdir(), files_of("in")) == (["in"], before)


@trainers
def test_a_model_too_large_for_the_disk_is_refused_at_once(tensorgen):
    configure(hidden_size=2**22, pad_token_id=None)
    status, _, error = tensorgen("export", "--from-config", "in", "-o", "out")
    assert (status, "its disk has" in error, os.listdir()) == (1, True, ["in"])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["in/config.json"], "--from-config"),
        (["in"], "--from-config"),
        ([], "either"),
        (["in/config.json", "--from-config", "in"], "either"),
        (["in/config.json", "--seed", 1], "--seed goes with --from-config"),
    ],
)
def test_plain_export_names_the_option(tensorgen, words, message):
    configure()
    status, _, error = tensorgen("export", *words, "-o", "out.safetensors")
    assert (status, message in error) == (2, True)


def test_without_transformers_the_extra_is_named(tensorgen, monkeypatch):
    monkeypatch.setitem(sys.modules, "transformers", None)
    status, _, error = tensorgen("export", "--from-config", "in", "-o", "out")
    assert (status, "install the extra `transformers`" in error) == (1, True)


@trainers
def test_so_it_is_with_transformers_4(tensorgen, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda _: "4.57.1")
    status, _, error = tensorgen("export", "--from-config", "in", "-o", "out")
    assert (status, "this is 4.57.1: install the extra" in error) == (1, True)


def test_a_folder_of_format_1_is_verified(tensorgen):
    status, report, _ = tensorgen("verify", ROOT / "tests/data/model_folder_v1")
    assert (status, report.endswith("in 15 tensors, and the recorded hash matches in 1\n")) == (0, True)


def flip_last_byte(path):
    data = path.read_bytes()
    path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


@trainers
def test_verify_finds_each_kind_of_damage(tensorgen, exported):
    assert tensorgen("export", "--from-config", "in", "--max-shard-size", "20kB", "--seed", 1, "-o", "other")[0] == 0
    first, second = (f"model-0000{number}-of-00005.safetensors" for number in (1, 2))
    copy = Path("copy")
    for damage, message in (
        (lambda: flip_last_byte(copy / second), f"{second}: 'model.layers.0."),
        (lambda: flip_byte_of_the_embedding(copy / first), "'model.embed_tokens.weight' does not have its recorded"),
        (lambda: os.truncate(copy / first, (copy / first).stat().st_size - 9000), "the file ends early"),
        ((copy / second).unlink, f"'{second}' is missing"),
        (lambda: shutil.copy(f"other/{second}", copy), "belongs to another export"),
        (lambda: shutil.copy(f"other/{second}", copy / "model.safetensors"), "not part of this export"),
        (lambda: flip_last_byte(copy / "config.json"), "'config.json' has changed"),
        ((copy / "model.safetensors.index.json").unlink, "index.json' is missing"),
    ):
        shutil.copytree(exported, copy)
        damage()
        status, _, error = tensorgen("verify", copy)
        assert status == 1
        assert message in error
        shutil.rmtree(copy)
    (exported / "tokenizer.json").write_text("{}")
    assert tensorgen("verify", exported)[0] == tensorgen("verify", exported / first)[0] == 0
    assert tensorgen("verify", "in")[0] == 2


def flip_byte_of_the_embedding(path):
    data = bytearray(path.read_bytes())
    data[8 + int.from_bytes(data[:8], "little")] ^= 1
    path.write_bytes(data)


@trainers
def test_verify_needs_no_torch(exported):
    code = "import sys; sys.modules['torch'] = None; from tensorgen_server.cli.main import main; sys.exit(main())"
    assert "every byte" in run(sys.executable, "-c", code, "verify", exported.absolute()).stdout


LARGE = {"hidden_size": 2048, "intermediate_size": 4096, "vocab_size": 8192, "num_hidden_layers": 6}
PEAK = """
import sys
import psutil
from benchmarks.processes import peak_memory
from tensorgen_server.cli.main import main

for config in sys.argv[1:]:
    main(["export", "--from-config", config, "-o", f"{config}.out", "--json"])
    print(peak_memory(psutil.Process()))
"""


@trainers
def test_it_needs_the_memory_of_one_tensor(tensorgen, tmp_path):
    configure()
    Path("large.json").write_text(json.dumps(LLAMA | LARGE))
    lines = run(sys.executable, "-c", PEAK, tmp_path / "in", tmp_path / "large.json", cwd=ROOT).stdout.splitlines()
    _, before, report, after = map(json.loads, lines)
    assert report["bytes"] > 10**9
    assert after - before < 4 * 2048 * 8192 + 32 * 2**20
    shutil.rmtree("large.json.out")


@trainers
def test_the_folder_appears_only_when_it_is_complete(tensorgen, tmp_path):
    configure(**LARGE | {"num_hidden_layers": 20})
    with subprocess.Popen([*TENSORGEN, "export", "--from-config", "in", "-o", "out"]) as process:
        while process.poll() is None and not any(tmp_path.glob(".tensorgen-*/*.safetensors")):
            time.sleep(0.01)
        assert not Path("out").exists()
        process.send_signal(signal.SIGTERM)
    assert (process.returncode, os.listdir()) == (130, ["in"])
