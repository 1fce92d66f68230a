"""What `init_` makes of the things that a rule can do."""

import random

import numpy as np
import pytest

from tensorgen import InvalidArgument, Unsupported, to_torch

pytestmark = pytest.mark.frameworks


@pytest.fixture(scope="module")
def torch():
    import torch

    return torch


@pytest.fixture
def init_():
    from tensorgen.torch import init_

    return init_


@pytest.fixture
def model_with(torch):
    """Makes a model whose one layer, `inner`, has a 6 x 4 `weight`, a buffer `table`, and a rule."""

    def make(rule, device="meta", dtype=None):
        class Layer(torch.nn.Module):
            reset_parameters = rule

        layer = Layer()
        layer.weight = torch.nn.Parameter(torch.ones(6, 4, device=device, dtype=dtype))
        layer.register_buffer("table", torch.arange(3.0))
        return torch.nn.ModuleDict({"inner": layer})

    return make


RULES = {
    "slices": "w[:2] = 1; w[2:, :1].fill_(-torch.inf); w[2:, 1:].zero_(); w[3, 2] = torch.tensor(7)",
    "strides": "w[::2] = 1; w[1::2] = 2; w.t()[0].add_(5); w.diagonal().neg_()",
    "reshapes": "w.view(-1)[:5] = 3; w.view(-1)[5:] = 4; w.view(2, 3, 4)[1, :, :2] = 9; w.view(2, 12)[:, 3] = 8",
    "indices": "w.zero_(); w[[1, 4]] = 1; w[w == 0] = 2; w.masked_fill_(torch.eye(6, 4).bool(), 3)",
    "data": "w.data = torch.arange(24.0).view(6, 4); w.data *= 2; w.data[0].zero_()",
    "assigned": "m.weight = torch.nn.Parameter(torch.eye(6, 4)); m.table = m.table * 2; m.weight[5] = 1",
    "reads": "torch.nn.init.eye_(w); m.table.copy_(w.sum(0)[:3] + w[0, 0].item()); w /= w.norm()",
    "copied from itself": "torch.nn.init.eye_(w); w.copy_(w.flip(0)); w[:3] = w[3:]",
    "a buffer's part": "w.fill_(0.1); m.table[1] = 9",
    "other bits": "w.view(torch.int32).fill_(2**30)",
    "holes that are filled later": "w[:3] = torch.ones(3, 4).cumsum(1); m.table.mul_(2); w[3:] = 0",
    "lists": "w.fill_(1); torch._foreach_mul_([w, m.table], 3); torch.cat([w[:3], -w[:3]]).sum().item()",
    "empty": "w.zero_(); w[:0] = 1; w[:, 4:].normal_()",
}


@pytest.mark.parametrize("code", RULES.values(), ids=RULES)
def test_a_rule_without_random_numbers_gives_what_it_gives_in_torch(torch, init_, model_with, code):
    def rule(module):
        exec(code, {"m": module, "w": module.weight, "torch": torch})

    expected = model_with(rule, "cpu")
    with torch.no_grad():
        expected.inner.reset_parameters()
    for device in ("meta", "cpu"):
        found = init_(model_with(rule, device))
        torch.testing.assert_close(found.state_dict(), expected.state_dict(), rtol=0, atol=0)
        assert type(found.inner.weight) is torch.nn.Parameter
        assert found.inner.weight.requires_grad


OWN, SECOND, TEMPORARY = ({"seed": 9, "stream": name} for name in ("inner.weight", "inner.weight#2", "inner/1"))
SHAPE = (6, 4)
DRAWS = {
    "init.kaiming_uniform_(w, nonlinearity='linear')": lambda c: c.uniform(SHAPE, -(3**0.5) / 2, 3**0.5 / 2, **OWN),
    "init.xavier_normal_(w)": lambda c: c.normal(SHAPE, std=0.2**0.5, **OWN),
    "init.trunc_normal_(w, 1, 2, 0, 1.5)": lambda c: c.normal(SHAPE, 1, 2, low=0, high=1.5, **OWN),
    "w.uniform_(); w.normal_(generator=torch.Generator())": lambda c: c.normal(SHAPE, **OWN),
    "w.exponential_(4)": lambda c: c.exponential(SHAPE, 0.25, **OWN),
    "w.t().normal_()": lambda c: c.normal((4, 6), **OWN).T,
    "w[:2].normal_(); w[2:].normal_()": lambda c: np.vstack([c.normal((2, 4), **OWN), c.normal((4, 4), **SECOND)]),
    "x = w.normal_().clone(); w.normal_().sub_(x)": lambda c: c.normal(SHAPE, **SECOND) - c.normal(SHAPE, **OWN),
    "w.bernoulli_(0.3)": lambda c: c.bernoulli(SHAPE, 0.3, **OWN),
    "w.random_(-3, 5)": lambda c: c.uniform(SHAPE, -3, 5, dtype="int64", **OWN),
    "torch.rand(6, 4, out=w.data)": lambda c: c.uniform(SHAPE, **OWN),
    "w.copy_(torch.randn_like(w) * 2)": lambda c: c.normal(SHAPE, **TEMPORARY) * 2,
    "w.copy_(torch.normal(1, 2, (4,)))": lambda c: np.tile(c.normal(4, 1, 2, **TEMPORARY), (6, 1)),
    "w.copy_(torch.randint(7, (6, 4)))": lambda c: c.uniform(SHAPE, 0, 7, dtype="int64", **TEMPORARY),
    "w.copy_(torch.randperm(24).view(6, 4))": lambda c: c.randperm(24, **TEMPORARY).reshape(SHAPE),
    "torch.manual_seed(1); w.normal_()": lambda c: c.normal(SHAPE, **OWN),
}


@pytest.mark.parametrize("code", DRAWS)
def test_each_draw_has_its_recipe_and_its_stream(torch, init_, model_with, either, code):
    model = model_with(lambda module: exec(code, {"w": module.weight, "torch": torch, "init": torch.nn.init}))
    state = torch.get_rng_state()
    assert torch.equal(init_(model, 9, client=either).inner.weight, to_torch(DRAWS[code](either)).float())
    assert torch.equal(torch.get_rng_state(), state)


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("pass", InvalidArgument, "no rule gives every element a value in inner.weight"),
        ("w[:5].normal_(); w[5, 1:] = 0", InvalidArgument, "inner.weight"),
        ("w[::2].normal_()", InvalidArgument, "inner.weight"),
        ("w.mul_(0.5)", InvalidArgument, "inner.weight"),
        ("w.cauchy_()", Unsupported, "inner.weight: .* cauchy_"),
        ("w.copy_(torch.poisson(torch.ones(6, 4)))", Unsupported, "inner: .* poisson"),
        ("w.copy_(torch.normal(torch.ones(6, 4)))", Unsupported, "inner: .* normal with tensors"),
        ("w.copy_(torch.dropout(torch.ones(6, 4), 0.5, True).multinomial(4))", Unsupported, "multinomial"),
        ("w.copy_(torch.tensor(np.random.rand(6, 4)))", Unsupported, "inner: .* numpy.random"),
        ("w.fill_(random.random())", Unsupported, "inner: .* Python's random"),
        ("w.normal_(std=-1)", InvalidArgument, "inner.weight: std=-1"),
        ("w.uniform_(1, 0)", InvalidArgument, "inner.weight: high=0"),
        ("w.data = torch.zeros(3)", Unsupported, r"inner.weight with a tensor of shape \(3,\)"),
        ("w.t_()", Unsupported, "t_ on inner.weight"),
    ],
)
def test_nothing_is_silent_and_the_model_can_be_initialised_again(torch, init_, model_with, code, error, message):
    names = {"torch": torch, "np": np, "random": random}
    model = model_with(lambda module: exec(code, names | {"w": module.weight}), "cpu")
    weight, state, threads = model.inner.weight, torch.get_rng_state(), torch.get_num_threads()
    with pytest.raises(error, match=message):
        init_(model)
    assert model.inner.weight is weight
    assert torch.equal(torch.get_rng_state(), state)
    assert torch.get_num_threads() == threads
    code = "w.fill_(3)"
    assert init_(model).inner.weight.unique().tolist() == [3]


def test_a_model_is_left_as_it_was_if_a_parameter_has_no_rule(torch, init_):
    model = torch.nn.Linear(2, 2)
    model.scale = torch.nn.Parameter(torch.ones(1))
    before = model.weight.clone()
    with pytest.raises(InvalidArgument, match="in scale: "):
        init_(model)
    assert torch.equal(model.weight, before)


def test_a_buffer_needs_a_rule_only_on_the_meta_device(torch, init_, model_with):
    assert init_(model_with(lambda module: module.weight.zero_())).inner.table.tolist() == [0, 1, 2]
    with pytest.raises(InvalidArgument, match=r"inner\.table"):
        init_(model_with(lambda module: module.weight.zero_()).to("meta"))


def test_a_users_function_runs_last_on_each_module_and_may_hold_the_parameters(torch, init_):
    with torch.device("meta"):
        model = torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.LayerNorm(3))
    bias, visited = model[0].bias, []

    def rule(module):
        visited.append(module)
        if module is model:
            bias.data[:2] = 4
            torch.nn.init.constant_(bias[2], 5)

    init_(model, init_fn=rule)
    assert visited == [*model, model]
    assert model[0].bias is bias
    assert (bias.tolist(), model[1].weight.tolist()) == ([4, 4, 5], [1, 1, 1])


def test_a_tied_weight_follows_its_first_owner_and_a_parents_rule(torch, init_):
    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = torch.nn.Embedding(9, 4, padding_idx=2)
            self.head = torch.nn.Linear(4, 9)
            self.head.weight = self.embedding.weight

        def reset_parameters(self):
            self.head.weight[0] = 1

    with torch.device("meta"):
        model = init_(Model())
    assert model.head.weight is model.embedding.weight
    assert model.head.weight[[0, 2]].tolist() == [[1] * 4, [0] * 4]
    init_(model, init_fn=lambda module: module is model.head and module.weight.fill_(3))
    assert model.embedding.weight.unique().tolist() == [3]


def test_a_weight_under_spectral_norm_is_the_layers_own(torch, init_):
    layer = init_(torch.nn.utils.parametrizations.spectral_norm(torch.nn.Linear(9, 4)))
    drawn = layer.parametrizations.weight.original
    assert 0.2 < drawn.abs().max() <= 1 / 3
    assert all(each.training for each in layer.modules())
    assert layer(torch.ones(9)).isfinite().all()


def test_a_rule_may_freeze_a_parameter_but_not_tie_one(torch, init_):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2, device="meta"), torch.nn.Linear(2, 2, device="meta"))
    with pytest.raises(Unsupported, match=r"ties 1\.weight to 0\.weight"):
        init_(model, init_fn=lambda _: setattr(model[1], "weight", model[0].weight))
    init_(model, init_fn=lambda _: model[0].requires_grad_(False))
    assert [each.requires_grad for each in model.parameters()] == [False, False, True, True]


def test_a_rule_that_a_wrapper_passes_on_runs_once(torch, init_):
    class Doubling(torch.nn.Module):
        def _init_weights(self, module):
            if module is self:
                self.layer.weight.mul_(2)

    class Wrapper(torch.nn.Sequential):
        def __getattr__(self, name):
            return self[0]._init_weights if name == "_init_weights" else super().__getattr__(name)

    inner = Doubling()
    inner.layer = torch.nn.LayerNorm(1)
    assert init_(Wrapper(inner))[0].layer.weight.item() == 2


def test_flattened_parameters_are_refused(torch, init_):
    flattened, partitioned = torch.nn.ModuleDict({"_fsdp_wrapped_module": torch.nn.Linear(2, 2)}), torch.nn.Linear(2, 2)
    partitioned.weight.ds_shape = (2, 4)
    for model in (flattened, partitioned):
        with pytest.raises(Unsupported, match="flattened"):
            init_(model)


def test_the_memory_format_and_the_callers_modes_change_nothing(torch, init_):
    expected = init_(torch.nn.Conv2d(3, 4, 3)).weight
    assert torch.equal(init_(torch.nn.Conv2d(3, 4, 3).to(memory_format=torch.channels_last)).weight, expected)
    model = torch.nn.Conv2d(3, 4, 3, device="meta")
    with torch.inference_mode():
        init_(model)
    assert torch.equal(model.weight, expected)
    model(torch.ones(1, 3, 3, 3)).sum().backward()


def test_a_recurrent_layer_from_the_meta_device_runs(torch, init_):
    given = torch.ones(2, 3)
    assert torch.equal(init_(torch.nn.GRU(3, 4, device="meta"))(given)[0], init_(torch.nn.GRU(3, 4))(given)[0])


def test_wrong_arguments_are_named(torch, init_):
    model = torch.nn.Linear(2, 2, device="meta")
    for message, call in {
        "model=": lambda: init_(torch.nn.Linear),
        "seed=None": lambda: init_(model, None),
        "device='gpu'": lambda: init_(model, 0, "gpu"),
        "device='meta'": lambda: init_(model, 0, "meta"),
        "init_fn=3": lambda: init_(model, init_fn=3),
        "weight has no shape yet": lambda: init_(torch.nn.LazyLinear(2)),
    }.items():
        with pytest.raises(InvalidArgument, match=message):
            call()
