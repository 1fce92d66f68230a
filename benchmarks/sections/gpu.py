"""On `cuda:0`, with the output left on the card. A time is that of ten calls in a row and one synchronise, over ten,
except where it says "one call"."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.measure import Row, Side, compare, medians, ratio_row
from tensorgen_server import LocalClient

_N, _SHUFFLE = 2**28, 10**8


def _on_card(case: str, ours: Side, peer: str, theirs: Side, calls: int = 10) -> Row:
    def repeat(side: Side) -> None:
        for _ in range(calls):
            side()
        torch.cuda.synchronize()

    our_time, their_time = medians(partial(repeat, ours), partial(repeat, theirs), rounds=21)
    return ratio_row(case, our_time / calls, peer, their_time / calls)


def rows() -> Iterator[Row]:
    client = LocalClient(device="cuda:0")
    floats, integers = torch.empty(_N, device="cuda"), torch.empty(_SHUFFLE, dtype=torch.int64, device="cuda")
    halves = torch.empty(_N, dtype=torch.bfloat16, device="cuda")
    uniform = partial(client.uniform, _N, seed=1, out=floats)
    yield _on_card("float32 uniform, 2^28", uniform, "`Tensor.uniform_`", floats.uniform_)
    yield _on_card("the same, one call", uniform, "`Tensor.uniform_`", floats.uniform_, calls=1)
    yield _on_card(
        "the same, on [-0.3, 0.4)",
        partial(uniform, -0.3, 0.4),
        "`Tensor.uniform_`",
        partial(floats.uniform_, -0.3, 0.4),
    )
    yield _on_card("float32 uniform, 2^28", uniform, "filling memory, the limit", floats.zero_)
    yield _on_card(
        "bfloat16 uniform, 2^28", partial(uniform, dtype="bfloat16", out=halves), "`Tensor.uniform_`", halves.uniform_
    )
    yield _on_card(
        "float32 normal, 2^28", partial(client.normal, _N, seed=1, out=floats), "`Tensor.normal_`", floats.normal_
    )
    ours, theirs = partial(client.linspace, -0.1, 1, _N, out=floats), partial(torch.linspace, -0.1, 1, _N, out=floats)
    yield _on_card("float32 linspace, 2^28", ours, "`torch.linspace`", theirs)
    ours, theirs = (
        partial(client.randperm, _SHUFFLE, seed=1, out=integers),
        partial(torch.randperm, _SHUFFLE, out=integers),
    )
    yield _on_card("randperm, 10^8", ours, "`torch.randperm`", theirs)
    host = np.empty(_N, np.float32)
    case, target = "float32 uniform, 2^28, into host memory", torch.from_numpy(host)
    yield compare(case, partial(uniform, out=host), {"`uniform_`, `copy_`": lambda: target.copy_(floats.uniform_())})
