"""Making tensors from a shell."""

import hashlib
import json
import os
import pty
import signal
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy

from tensorgen import (
    Bernoulli,
    Beta,
    Choice,
    Diagonal,
    DType,
    Exponential,
    Full,
    Gamma,
    Gpu,
    Gumbel,
    Laplace,
    Linspace,
    Mixture,
    Normal,
    Poisson,
    Randperm,
    ShardShuffle,
    Uniform,
    from_json,
)
from tests.support.processes import TENSORGEN, run, wait_until
from tests.support.strategies import NUMERIC, assert_same


@pytest.mark.parametrize(
    ("words", "recipe", "select"),
    [
        (
            ["bernoulli", "3x40", "--p", "0.25", "--stream", "h.0.mask"],
            Bernoulli((3, 40), 0.25, seed=1, stream="h.0.mask"),
            None,
        ),
        (
            ["choice", "99", "--weights", "[0.5,0,2e-1]", "--stream", "1e3"],
            Choice(99, [0.5, 0, 0.2], seed=1, stream=1000),
            None,
        ),
        (["mixture", "99", "--sizes", "1e12,7", "--weights", "3,1,"], Mixture(99, [10**12, 7], [3, 1], seed=1), None),
        *[
            (
                ["mixture", "99", "--sizes", "9,7", "--weights", text],
                Mixture(99, [9, 7], {0: [3, 1], 20: [1, 2]}, seed=1),
                None,
            )
            for text in (
                "0:3,1;2e1:1,2",
                "0: 3 1; 20: 1 2;",
                "{0: [3, 1], 20: [1, 2],}",
                '{\n "0": [3, 1],\n "20": [1, 2]\n}',
            )
        ],
        (["choice", "2", "--weights", "1,2,3", "--no-replace"], Choice(2, [1, 2, 3], replace=False, seed=1), None),
        (["shard_shuffle", "--sizes", "1k,0,7"], ShardShuffle([1000, 0, 7], seed=1), None),
        (
            ["shard-shuffle", "--sizes", "5,7", "--window", "2", "--inverse"],
            ShardShuffle([5, 7], 2, inverse=True, seed=1),
            None,
        ),
        (
            ["randperm", "99", "--inverse", "--dtype", "uint16"],
            Randperm(99, inverse=True, seed=1, dtype="uint16"),
            None,
        ),
        *[
            (["uniform", shape], Uniform((3, 4), seed=1), None)
            for shape in ("3,4", "3x4", "(3, 4)", "[3, 4,]", "3 X 4")
        ],
        (["uniform", "3", "4", "--dtype", "bf16"], Uniform((3, 4), seed=1, dtype="bfloat16"), None),
        (["uniform", "3,", "2k", "--dtype", "FP16"], Uniform((3, 2000), seed=1, dtype="float16"), None),
        (["uniform", "1.5Mx4Ki", "--select", "1m,-1K"], Uniform((1_500_000, 4096), seed=1), np.s_[10**6, -1000]),
        (["uniform", "9", "--high", "2B", "--stream", "0x2A"], Uniform(9, 0, 2 * 10**9, seed=1, stream=42), None),
        (["uniform", "9", "--stream", "7B", "--dtype", "fp32"], Uniform(9, seed=1, stream="7B"), None),
        (["randperm", "1M", "--select", "[1,5,9]"], Randperm(10**6, seed=1), [1, 5, 9]),
        (["uniform", "9x2", "--select", "[[1, -5]]"], Uniform((9, 2), seed=1), [1, -5]),
        (["uniform", "9x9", "--select", "1,5"], Uniform((9, 9), seed=1), (1, 5)),
        *[
            (["normal", "3", "--stream-name", name], Normal(3, seed=1, stream=name), None)
            for name in ("0", "0.1", "-1")
        ],
        (["normal", "3", "--stream", "-1.bias"], Normal(3, seed=1, stream="-1.bias"), None),
        (
            ["uniform", "9", "--profile", "torch-cuda", "--gpu", "H100"],
            Uniform(9, seed=1, profile="torch-cuda", gpu=Gpu(132, 2048)),
            None,
        ),
        (["uniform", "()"], Uniform((), seed=1), None),
        (["uniform", "1_000", "--low", "-1e-3", "--high", "-.5e-3"], Uniform(1000, -1e-3, -0.5e-3, seed=1), None),
        (
            ["uniform", "4x4", "--diag", "4,4,-2", "--dtype", "BFloat16"],
            Uniform((4, 4), diag=Diagonal(4, 4, -2), seed=1, dtype="bfloat16"),
            None,
        ),
        (
            ["uniform", "9", "--profile", "torch-cuda", "--gpu", "132,2048"],
            Uniform(9, seed=1, profile="torch-cuda", gpu=Gpu(132, 2048)),
            None,
        ),
        (["uniform", "1e6x1e6", "--select", "-1, 5:9"], Uniform((10**6, 10**6), seed=1), np.s_[-1, 5:9]),
        (["randperm", "1e12", "--stream", "2", "--select", "-3:"], Randperm(10**12, seed=1, stream=2), np.s_[-3:]),
        (["normal", "9", "--mean", "-2", "--low", "-inf", "--high", "0"], Normal(9, -2, high=0, seed=1), None),
        (["exponential", "2x3", "--scale=0.5", "--seed=1"], Exponential((2, 3), 0.5, seed=1), None),
        (["gumbel", "9", "--loc", "-1", "--seed=1"], Gumbel(9, -1, seed=1), None),
        (["laplace", "9", "--scale=2", "--seed=1"], Laplace(9, scale=2, seed=1), None),
        (["gamma", "2", "3", "--alpha", "1e-3", "--scale=4", "--seed=1"], Gamma((2, 3), 1e-3, 4, seed=1), None),
        (["beta", "2x3", "--alpha=0.2", "--beta=5", "--seed=1"], Beta((2, 3), 0.2, 5, seed=1), None),
        (["poisson", "9", "--rate=1.5M", "--seed=1"], Poisson(9, 1.5e6, seed=1), None),
        (["full", "2x3", "-1.5"], Full((2, 3), -1.5), None),
        (["linspace", "-1e3", "-1", "7", "--no-endpoint"], Linspace(-1000, -1, 7, endpoint=False), None),
        (
            ["linspace", "-9223372036854775808", "9.223372036854775807e18", "3", "--dtype", "int64"],
            Linspace(-(2**63), 2**63 - 1, 3, dtype="int64"),
            None,
        ),
        (
            ["linspace", "-1.7e308", "1.7e308", "3", "--dtype", "float64"],
            Linspace(-17 * 10**307, 17 * 10**307, 3, dtype="float64"),
            None,
        ),
    ],
)
def test_arguments_are_read_as_people_type_them(tensorgen, server, local, words, recipe, select):
    expected, seed = local.fetch(recipe, select=select), ["--seed", "1"] * hasattr(recipe, "seed")
    for where in ([], ["--server", server.address]):
        status, out, _ = tensorgen(*words, *seed, *where, "--json")
        facts = json.loads(out, parse_constant=pytest.fail)
        assert (status, facts["shape"], facts["values"]) == (0, list(expected.shape), expected.tolist())
        assert facts["sha256"] == hashlib.sha256(expected.tobytes()).hexdigest()
        assert sum(facts["histogram"]["counts"]) == expected.size
        assert from_json(json.dumps(facts["recipe"])) == recipe


@pytest.mark.parametrize(("word", "shown"), [("-inf", "-Infinity"), ("nan", "NaN")])
def test_a_value_that_is_not_finite_is_shown_as_text(tensorgen, word, shown):
    facts = json.loads(tensorgen("full", "2", word, "--json")[1], parse_constant=pytest.fail)
    assert facts["values"] == [shown, shown]
    assert f"[{shown}, {shown}]" in tensorgen("full", "2", word)[1]


def test_a_seed_may_be_hexadecimal_and_a_shape_never_is(tensorgen):
    facts = json.loads(tensorgen("uniform", "0x10", "--seed", "0x2a", "--json")[1])
    assert (facts["shape"], facts["seed"]) == ([0, 10], "42")


@pytest.mark.parametrize(("text", "seed"), [("[0x10]", [16]), ("[1, 0x2a]", [1, 42])])
def test_so_may_the_numbers_in_a_list_of_seeds(tensorgen, text, seed):
    facts = json.loads(tensorgen("uniform", "3", "--profile=numpy", "--seed", text, "--json")[1])
    assert facts["values"] == np.random.default_rng(seed).random(3).tolist()


@pytest.mark.parametrize("flag", ["-o", "--output"])
def test_a_name_may_start_like_a_negative_number(tensorgen, flag):
    assert tensorgen("uniform", "3", "--name", "-1", flag, "-1.safetensors")[0] == 0
    assert list(safetensors.numpy.load_file("-1.safetensors")) == ["-1"]


@pytest.mark.parametrize(
    ("words", "warning"),
    [
        *[(f"uniform 3 -o w.{suffix}", f"is no .{suffix} file") for suffix in ("pt", "npz", "csv", "json")],
        ("uniform 3 --dtype int64", "all 0: give --high"),
        *[(f"uniform 3 {more}", "") for more in ("-o w.bin", "-o w", "--select [0:2]", "--select [0,1]")],
        *[(f"uniform 3 --dtype int8 {more}", "") for more in ("--high 1", "--low -1", "--diag 1,1")],
    ],
)
def test_a_warning_changes_nothing(tensorgen, tmp_path, local, words, warning):
    status, _, err = tensorgen(*words.split(), "--seed=1")
    assert (status, err.count("\n")) == (0, bool(warning))
    assert warning in err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [local.uniform(3, seed=1).tobytes()] * ("-o" in words)


@pytest.mark.parametrize("mode", [0o600, 0o664])
def test_overwriting_keeps_a_files_permissions(tensorgen, tmp_path, mode):
    (path := tmp_path / "a.npy").touch()
    path.chmod(mode)
    assert tensorgen("uniform", "3", "-o", path)[0] == 0
    assert (path.stat().st_mode & 0o777, np.load(path).size) == (mode, 3)


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1"])
def test_standard_output_by_another_name_gets_only_the_data(local, tmp_path, name):
    recipe, log = Uniform(3, seed=1), tmp_path / "appended"
    data, stdin = local.fetch(recipe).tobytes(), recipe.to_json().encode()
    for words in ("uniform", "3", "--seed=1"), ("export", "-"):
        piped = run(*TENSORGEN, *words, "-o", name, text=False, input=stdin)
        assert (piped.stdout, b"wrote" in piped.stderr) == (data, True)
    log.write_bytes(b"before")
    with log.open("ab") as file:
        subprocess.run([*TENSORGEN, "export", "-", "-o", name], input=stdin, stdout=file, check=True)
    assert log.read_bytes() == b"before" + data


def test_the_summary(tensorgen, local):
    values = local.normal(10**6, 5, 2, seed=1).astype(np.float64)
    facts = json.loads(tensorgen("normal", "1e6", "--mean=5", "--std=2", "--seed=1", "--json")[1])
    assert [facts[name] for name in ("min", "max", "mean", "std")] == pytest.approx(
        [values.min(), values.max(), values.mean(), values.std()]
    )
    assert facts["histogram"]["counts"] == np.histogram(values)[0].tolist()
    text = tensorgen("normal", "1e6", "--seed=1")[1]
    assert text.startswith("normal float32 (1000000,), profile native, seed 1, on cpu\n")
    assert text.count("|#") == 10
    assert "of the first 16,777,216 elements only" in tensorgen("randperm", "1e12")[1]
    assert tensorgen("uniform", "0")[0] == 0


@pytest.mark.parametrize("dtype", NUMERIC)
def test_files_open_with_their_own_libraries(tensorgen, tmp_path, local, dtype):
    expected = local.uniform((1100, 1000), 0, 100, seed=1, dtype=dtype)
    words = "uniform", "1100x1000", "--high=100", "--seed=1", "--dtype", dtype, "--name=weight", "-o"
    assert tensorgen(*words, "a.safetensors")[0] == tensorgen(*words, "a.bin")[0] == 0
    ((name, entry),) = safetensors.deserialize((tmp_path / "a.safetensors").read_bytes())
    short = dtype.upper().replace("FLOAT", "F").replace("UINT", "U").replace("INT", "I")
    assert (name, entry["dtype"], entry["shape"]) == ("weight", short, [1100, 1000])
    assert bytes(entry["data"]) == (tmp_path / "a.bin").read_bytes() == expected.tobytes()
    if dtype is not DType.BFLOAT16:
        assert tensorgen(*words, "a.npy")[0] == 0
        assert_same(np.load(tmp_path / "a.npy"), expected)


def test_so_do_files_of_bool(tensorgen, tmp_path, local):
    for name in ("a.safetensors", "a.npy"):
        assert tensorgen("bernoulli", "3x40", "--seed=1", "-o", name)[0] == 0
    assert_same(np.load("a.npy"), local.bernoulli((3, 40), seed=1))
    assert_same(safetensors.numpy.load_file("a.safetensors")["tensor"], np.load("a.npy"))


@pytest.mark.parametrize(
    ("words", "status", "complaint"),
    [
        ("uniform 3,x", 2, "is not a number"),
        ("uniform 1,000", 2, "1_000"),
        ("choice 9", 2, "required: --weights"),
        ("choice 9 --weights 1,-2", 2, "weights[1]=-2.0"),
        ("mixture 9 --sizes 1,000 --weights 1,1", 2, "1_000"),
        ("mixture 9 --sizes 1,1 --weights 0:1,1,5:1,2", 2, "as in 0:7,2,1;1e9:2,3,5"),
        ("mixture 9 --sizes 1,1 --weights 0:1,1;0:1,2", 2, "is not a stage of its own"),
        ("mixture 9 --sizes 1,1 --weights 5:1,1", 2, "--weights='a schedule that starts at 5'"),
        ("shard_shuffle --sizes 1,1 --window 0", 2, "--window=0"),
        ("bernoulli 9 --p 30", 2, "from 0 to 1"),
        ("randperm 2.5", 2, "not a whole number"),
        ("randperm 1.0005k", 2, "not a whole number"),
        ("normal 3 --std 1m", 2, "'1m' is not a number"),
        ("uniform 3 --profile torch-cuda --gpu H9", 2, "--gpu='H9': expected the card's two figures, or one of V100"),
        ("randperm -1", 2, "n=-1"),
        ("uniform 3 --low 2", 2, "--high=1: expected at least low=2"),
        ("uniform 3 --dtype float", 2, "one of float16"),
        ("uniform 3 --select 1:2:3:4", 2, "START:STOP:STEP"),
        ("uniform 9x9 --select [1,5] -o a.npy", 2, "--select 1,5 for tensor[1,5], or --select [[1,5]] for a list"),
        ("uniform 9 --select [1]", 2, "is ambiguous"),
        ("uniform 3 --stream 0.1", 2, "--stream-name"),
        ("uniform 3 --stream 1 --stream-name a", 2, "not both"),
        ("uniform 3 --dtype bfloat16 -o a.npy", 2, ".safetensors"),
        ("laplace 3 --profile jax", 1, "jax has uniform, randperm"),
        ("uniform 3 -o absent/a.npy", 1, "No such file"),
        ("uniform 1e17 -o a.npy", 1, "its disk has"),
        ("uniform 3 --server 127.0.0.1:1", 1, "gave up on 127.0.0.1:1"),
        ("linspace 0 1", 2, "required: num"),
    ],
)
def test_an_error_is_one_line_and_leaves_no_file(tensorgen, tmp_path, words, status, complaint):
    got, out, err = tensorgen(*words.split())
    assert (got, out, err.count("\n")) == (status, "", 1)
    assert complaint in err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_terminal_shows_progress_and_an_interrupted_export_keeps_the_old_file(tmp_path, number):
    (tmp_path / "a.npy").write_text("old")
    terminal, its_end = pty.openpty()
    subprocess.run(["stty", "rows", "24", "cols", "80"], stdin=its_end, check=True)
    # A background job, as a test run may be, inherits an ignored SIGINT.
    command = [
        "env",
        "--default-signal=INT,HUP",
        *TENSORGEN,
        "normal",
        "1e9",
        "--device=numpy",
        "-o",
        tmp_path / "a.npy",
    ]
    with subprocess.Popen(command, stderr=its_end) as process:
        wait_until(lambda: b"B/s" in os.read(terminal, 4096))
        process.send_signal(number)
    assert process.returncode == 130
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.npy", "old")]


def test_under_nohup_an_export_outlives_its_terminal(tmp_path):
    command = ["env", "--ignore-signal=HUP", *TENSORGEN, "uniform", "3e7", "--device=numpy", "-o", tmp_path / "a.npy"]
    with subprocess.Popen(command) as process:
        wait_until(lambda: list(tmp_path.iterdir()))
        process.send_signal(signal.SIGHUP)
    assert (process.returncode, np.load(tmp_path / "a.npy", "r").size) == (0, 3 * 10**7)


def test_an_export_takes_constant_memory():
    script = "import tensorgen_server.cli.main as cli; cli.main(); print(open('/proc/self/status').read())"
    report = run(sys.executable, "-c", script, "uniform", "1e9", "-o", os.devnull).stdout
    assert "wrote 4,000,000,000 bytes" in report
    assert int(report.partition("VmHWM:")[2].split()[0]) < 400 * 1024


def test_help_imports_nothing_heavy():
    imports = run(sys.executable, "-X", "importtime", *TENSORGEN[1:], "uniform", "--help").stderr
    assert "tensorgen_server.cli.parser" in imports
    assert not [name for name in ("numpy", "numba", "grpc") if name in imports]
