"""Initialising a Llama of 0.5B parameters on one thread, and exporting and verifying 4 GB with the command."""

from __future__ import annotations

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from benchmarks.measure import Row, compare
from tensorgen.torch import init_
from tensorgen_server import LocalClient

_LLAMA = {"hidden_size": 1536, "intermediate_size": 4096, "num_attention_heads": 12, "num_hidden_layers": 16}
_TENSOR_BYTES = 2**27
_TENSORS = 30


def rows() -> Iterator[Row]:
    torch.set_num_threads(1)
    out = torch.empty(2**25)
    ours = partial(LocalClient(threads=1).full, out.shape, 0.5, out=out)
    yield compare("float32 `full`, 2^25", ours, {"`Tensor.fill_`": partial(out.fill_, 0.5)})
    llama = transformers.LlamaConfig(**_LLAMA)
    vit = transformers.ViTConfig(hidden_size=32, intermediate_size=64, num_attention_heads=2)
    for case, kind, config, dtype in (
        ("a Llama of 0.55B parameters", transformers.LlamaForCausalLM, llama, torch.float32),
        ("the same in bfloat16", transformers.LlamaForCausalLM, llama, torch.bfloat16),
        ("a ViT of 0.14M parameters", transformers.ViTModel, vit, torch.float32),
    ):
        with torch.device("meta"):
            model = kind(config).to(dtype)
        model.to_empty(device="cpu")
        yield compare(f"`init_`, {case}", partial(init_, model), {"`_init_weights`": partial(_own_init, model)}, 3)
    del model
    with tempfile.TemporaryDirectory(dir=".") as folder:  # on a disk, where /tmp may be memory
        yield from _files(Path(folder))
        yield _from_config(Path(folder))


def _own_init(model: Any) -> None:
    for module in model.modules():
        vars(module).pop("_is_hf_initialized", None)
    model.initialize_weights()


def _run(*command: object, output: Path | None = None) -> None:
    if output is not None:
        shutil.rmtree(output, ignore_errors=True)
        output.mkdir()
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


_command = partial(_run, sys.executable, "-m", "tensorgen_server")


def _files(folder: Path) -> Iterator[Row]:
    """Both sides replace the same file, so that each finds the page cache as the other does."""
    document = folder / "init.json"
    output = folder / "output"
    file = output / "model.safetensors"
    flags = f"of={file}", "bs=4M", f"count={_TENSORS * _TENSOR_BYTES // 2**22}", "conv=fsync"
    dd = partial(_run, "dd", "if=/dev/zero", *flags, output=output)
    for dtype, itemsize in (("float32", 4), ("bfloat16", 2)):
        recipe = {"op": "normal", "shape": [_TENSOR_BYTES // itemsize], "dtype": dtype}
        document.write_text(json.dumps({f"w{seed}": recipe | {"seed": seed} for seed in range(_TENSORS)}))
        export = partial(_command, "export", document, "-o", file, output=output)
        yield compare(f"`export`, 4 GB of {dtype} normals", export, {"`dd` of zeros, with fsync": dd}, 3)
        export()
        hashed = partial(_run, "openssl", "sha256", file)
        yield compare("`verify` of that file", partial(_command, "verify", file), {"`openssl sha256`": hashed}, 3)


def _from_config(folder: Path) -> Row:
    transformers.LlamaConfig(**_LLAMA, dtype="bfloat16").save_pretrained(folder)
    ours, theirs = folder / "ours", folder / "theirs"
    script = (
        "import sys; from transformers import AutoConfig, AutoModelForCausalLM as Auto;"
        "Auto.from_config(AutoConfig.from_pretrained(sys.argv[1])).save_pretrained(sys.argv[2])"
    )
    return compare(
        "`export --from-config`, that Llama in bfloat16",
        partial(_command, "export", "--from-config", folder, "-o", ours, output=ours),
        {
            "`from_config`, `save_pretrained`": partial(
                _run, sys.executable, "-c", script, folder, theirs, output=theirs
            )
        },
        3,
    )
