"""The Training page's code, as one script."""

import pytest

from tests.project.test_docs import BLOCK
from tests.support.processes import ROOT
from tests.training.ranks import torchrun


@pytest.mark.trainers
@pytest.mark.parametrize("ranks", [1, 2])
def test_it_runs(tmp_path, ranks):
    blocks = [code for _, code in BLOCK.findall((ROOT / "docs/training.md").read_text())]
    (tmp_path / "train.py").write_text("\n".join([*blocks, "torch.distributed.destroy_process_group()"]))
    report = torchrun(ranks, "train.py", cwd=tmp_path)
    assert len(blocks) == 5
    assert "tensorgen.torch.DistributedSampler" not in report.stderr  # as a sampler's warnings advise
    assert "num_replicas=1" not in report.stderr
