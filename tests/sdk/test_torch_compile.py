"""Calls inside `torch.compile`. Each case has a process of its own, since the first call matters."""

import pytest

from tests.sdk.test_processes import run_script

pytestmark = pytest.mark.frameworks

SCRIPT = """
import sys, warnings, tensorgen, tensorgen_server

client = tensorgen.Client(sys.argv[1]) if sys.argv[1] else tensorgen_server.LocalClient()
recipe, rng = tensorgen.Normal(8, seed=1), client.generator(1)
lazy, start = client.lazy(recipe), rng.state_dict()

import torch

def compiled(call):
    names, graphs = {}, []
    exec(f"def step(x, seed): return (x.sin() + {call}).cos()", globals(), names)
    step = torch.compile(names["step"], backend=lambda graph, _: graphs.append(graph) or graph.forward)
    torch._dynamo.utils.counters.clear()
    x = torch.ones(8)
    expected = (x.sin() + noise).cos()
    with warnings.catch_warnings(record=True) as warned:
        warnings.simplefilter("always")
        warnings.filterwarnings("ignore", "Guards may run slower")  # torch's own, on Python 3.13.0
        for _ in range(3):
            rng.load_state_dict(start) if "rng" in call else None
            assert torch.equal(step(x, 1), expected), call
    print(sum(torch._dynamo.utils.counters["graph_break"].values()), [str(each.message) for each in warned])

noise = torch.from_numpy(client.fetch(recipe))
compiled("client.normal(8, seed=seed, out=torch.empty(8))")
compiled("tensorgen.to_torch(client.normal(x.shape, seed=seed))")
compiled("client.fetch(recipe, out=torch.empty_like(x))")
compiled("torch.from_numpy(client.batch([recipe])[0])")
compiled("torch.from_numpy(lazy[:])")
compiled("rng.normal(8, out=torch.empty(8))")
compiled("client.fetch(tensorgen.Normal(8, seed=seed), out=torch.empty(8))")
"""


@pytest.mark.parametrize("is_remote", [False, True])
def test_each_call_is_one_graph_break_and_gives_no_warning(server, tmp_path, is_remote):
    assert run_script(tmp_path, SCRIPT, server.address * is_remote) == ["1 []"] * 6 + ["2 []"]
