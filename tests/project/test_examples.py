"""Every example runs, and other languages get the SDK's bytes."""

import base64
import hashlib
import json
import os
import re
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.support.processes import ROOT, run

EXAMPLES = ROOT / "examples"
EXPECTED = {
    "shuffle_and_resume.py": "none lost or repeated",
    "same_noise.py": "torch.randn(4): [0.33669037 0.1288094  0.23446237 0.23033303]",
    "sharded_weights.py": "holds 1,048,576 of 2,000,000,000,000 bytes",
    "many_small_tensors.py": "100 tensors; layer7.weight is (32, 32)",
    "asyncio_torch_jax.py": "torch: torch.Size([8, 256])\nJAX: bfloat16",
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(path.name, marks=[pytest.mark.frameworks] * ("torch" in path.name))
        for path in sorted(EXAMPLES.glob("*.py"))
    ],
)
def test_python(server, name):
    assert EXPECTED[name] in run(sys.executable, EXAMPLES / name, server.address).stdout


def test_shell(server, local, tmp_path):
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}", "TENSORGEN_SERVER": server.address}
    assert "[-1, -0.5, 0, 0.5, 1]" in run("bash", EXAMPLES / "from_a_shell.sh", cwd=tmp_path, env=env).stdout
    np.testing.assert_array_equal(np.load(tmp_path / "order.npy"), local.randperm(50_000, seed=42, profile="torch"))


@pytest.mark.system
def test_node(server, client):
    expected = hashlib.sha256(client.uniform((1500, 1000), seed=42).tobytes()).hexdigest()
    assert f"sha256 {expected}" in run("node", EXAMPLES / "node/client.js", server.address).stdout


@pytest.mark.system
def test_grpcurl_through_reflection(server, client):
    request = json.dumps({"shape": [1500, 1000], "seed": 42})
    output = run("grpcurl", "-plaintext", "-d", request, server.address, "tensorgen.v1.TensorService/Uniform").stdout
    chunks = [base64.b64decode(text) for text in re.findall(r'"data": "(.*)"', output)]
    assert len(chunks) == 3
    assert b"".join(chunks) == client.uniform((1500, 1000), seed=42).tobytes()
