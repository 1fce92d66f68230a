"""The Training page's code, as one script."""

import pytest

from tests.project.test_docs import BLOCK
from tests.support.processes import ROOT
from tests.training.ranks import torchrun

CHECK_WEIGHTS = """
alone = init_(torch.nn.TransformerEncoderLayer(64, 4), seed=0)
torch.testing.assert_close({name: p.full_tensor() for name, p in model.named_parameters()}, dict(alone.state_dict()))
assert alone.norm1.weight.unique().tolist() == [1]
"""


@pytest.mark.trainers
@pytest.mark.parametrize("ranks", [1, 2])
def test_it_runs(tmp_path, ranks):
    blocks = [code for _, code in BLOCK.findall((ROOT / "docs/training.md").read_text())]
    (tmp_path / "train.py").write_text("\n".join([*blocks, CHECK_WEIGHTS, "torch.distributed.destroy_process_group()"]))
    report = torchrun(ranks, "train.py", cwd=tmp_path)
    assert len(blocks) == 8
    assert "tensorgen.torch.DistributedSampler" not in report.stderr  # as a sampler's warnings advise
    assert "num_replicas=1" not in report.stderr
