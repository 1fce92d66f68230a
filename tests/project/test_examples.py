"""Every example in Python and the shell runs."""

import os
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
    output = run("bash", EXAMPLES / "from_a_shell.sh", cwd=tmp_path, env=env).stdout
    assert "[-1, -0.5, 0, 0.5, 1]" in output
    assert "every byte is its recipe's, in 3 tensors" in output
    np.testing.assert_array_equal(np.load(tmp_path / "order.npy"), local.randperm(50_000, seed=42, profile="torch"))
