"""`init_` on real architectures: beside their own initialisation, wrapped, and sharded."""

import sys

import pytest

from tests.support.processes import ROOT, run
from tests.training.ranks import on_ranks

pytestmark = pytest.mark.trainers

NAMES = [
    "GPT2LMHeadModel",
    "LlamaForCausalLM",
    "BertForMaskedLM",
    "T5ForConditionalGeneration",
    "ViTForImageClassification",
    "MixtralForCausalLM",
    "MambaForCausalLM",
    "Wav2Vec2Model",
    "plain",
]


@pytest.fixture(scope="module")
def models():
    from tests.training import models

    assert models.NAMES == NAMES
    return models


def ties_of(model):
    named = dict(model.named_parameters(remove_duplicate=False))
    return {name: next(first for first in named if named[first] is named[name]) for name in named}


def assert_like_own(ours, build):
    """What three runs of the model's own initialisation agree on must be equal, and the rest alike in distribution."""
    import torch
    from scipy.stats import ks_2samp

    from tests.training.models import tensors_of

    torch.manual_seed(0)
    own = [build() for _ in range(3)]
    assert ties_of(ours) == ties_of(own[0])
    first, second, third = map(tensors_of, own)
    assert tensors_of(ours).keys() == first.keys()
    for name, tensor in tensors_of(ours).items():
        is_constant = (first[name] == second[name]) & (first[name] == third[name])
        assert torch.equal(tensor[is_constant], first[name][is_constant]), name
        if not is_constant.all():
            theirs = torch.cat([each[name][~is_constant] for each in (first, second, third)])
            assert ks_2samp(tensor[~is_constant], theirs).pvalue > 1e-5, name


@pytest.mark.parametrize("name", NAMES)
def test_it_has_the_constants_and_statistics_of_the_models_own_init(models, name):
    import torch

    from tensorgen.torch import init_

    on_meta, on_cpu, emptied = models.build(name), models.build(name, "cpu"), models.build(name).to_empty(device="cpu")
    state = torch.get_rng_state()
    assert init_(on_meta, 1) is on_meta
    models.assert_equal(on_meta, init_(on_cpu, 1))
    models.assert_equal(on_meta, init_(emptied, 1))
    assert torch.equal(torch.get_rng_state(), state)
    assert_like_own(on_meta, lambda: models.build(name, "cpu"))


def test_what_only_a_constructor_sets_and_what_a_rule_writes_through_a_tie(models):
    import torch
    import transformers

    from tensorgen.torch import init_

    small = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2}
    text = {**small, "vocab_size": 99, "pad_token_id": 0, "bos_token_id": 1, "eos_token_id": 2}
    blip = transformers.BlipConfig(text_config=text, vision_config=small | {"initializer_range": 0.02})
    for build in (
        lambda: transformers.CLIPModel(transformers.CLIPConfig(text_config=text, vision_config=small)),  # logit_scale
        lambda: transformers.ModernBertForMaskedLM(transformers.ModernBertConfig(**text)),
        lambda: transformers.XLMRobertaForCausalLM(transformers.XLMRobertaConfig(**text)),  # whose head comes first
        lambda: transformers.LongformerForMaskedLM(transformers.LongformerConfig(**text)),  # a bias without a rule
        lambda: transformers.BlipForConditionalGeneration(blip),  # whose tied decoder follows another model
    ):
        with torch.device("meta"):
            model = build()
        assert_like_own(init_(model), build)


def test_a_parameter_is_the_recipe_that_has_its_name_as_the_stream(models, local):
    import torch

    from tensorgen import to_torch
    from tensorgen.torch import init_

    gpt2, llama = init_(models.build("GPT2LMHeadModel"), 7), init_(models.build("LlamaForCausalLM").bfloat16(), 7)
    name = "transformer.h.1.mlp.c_proj.weight"  # which GPT-2 draws twice
    assert torch.equal(gpt2.get_parameter(name), to_torch(local.normal((192, 48), std=0.01, seed=7, stream=name)))
    embedding = to_torch(local.normal((101, 48), std=0.02, seed=7, stream="model.embed_tokens.weight", dtype="bf16"))
    embedding[77] = 0
    assert torch.equal(llama.lm_head.weight, embedding)


@pytest.mark.parametrize("name", NAMES)
def test_a_model_on_a_gpu_has_the_same_weights(models, name):
    import torch

    from tensorgen.torch import init_

    if not torch.cuda.is_available():
        pytest.skip("torch has no CUDA device")
    state = torch.cuda.get_rng_state()
    on_gpu = init_(models.build(name), 1, "cuda")
    assert torch.equal(torch.cuda.get_rng_state(), state)
    assert {each.device.type for each in (*on_gpu.parameters(), *on_gpu.buffers())} == {"cuda"}
    models.assert_equal(on_gpu, init_(models.build(name), 1))
    models.assert_equal(on_gpu, init_(models.build(name, "cuda"), 1))


def blocks_of(model):
    import torch

    if isinstance(model, torch.nn.Sequential):
        return [each for each in model if not isinstance(each, torch.nn.LSTM)]
    return [each for each in model.modules() if type(each).__name__.endswith(("Block", "Layer"))][::-1]


def wrappers_change_nothing():
    import torch
    from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import apply_activation_checkpointing

    from tensorgen.torch import init_
    from tests.training.models import assert_equal, build

    for name in ("GPT2LMHeadModel", "plain"):
        model = build(name, "cpu")
        blocks = blocks_of(model)
        apply_activation_checkpointing(model, check_fn=blocks.__contains__)
        for path, module in list(model.named_modules()):
            if path.endswith(("mlp", "_checkpoint_wrapped_module")):
                parent, _, child = path.rpartition(".")
                if "_checkpoint_wrapped_module" not in parent:
                    setattr(model.get_submodule(parent), child, torch.compile(module))
        wrapped = torch.compile(torch.nn.parallel.DistributedDataParallel(model))
        before = [path for path, _ in wrapped.named_modules()]
        assert any("_checkpoint_wrapped_module._orig_mod" in path for path in before)
        assert_equal(init_(wrapped, 3), init_(build(name), 3))
        assert [path for path, _ in wrapped.named_modules()] == before


def parallelized(model, mesh):
    import torch
    from torch.distributed.tensor import Replicate
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    styles = ColwiseParallel(output_layouts=Replicate()), RowwiseParallel(input_layouts=Replicate())
    layers = [each for each in model.modules() if type(each) in (torch.nn.Linear, torch.nn.Embedding)]
    for number, layer in enumerate(layers):
        parallelize_module(layer, mesh, styles[number % 2 and min(layer.weight.shape) % 2 == 0])
    return model


def fully_sharded(model, mesh):
    from torch.distributed.fsdp import fully_shard

    for module in (*blocks_of(model), model):
        fully_shard(module, mesh=mesh)
    return model


def on_two_ranks(_):
    import torch
    from torch.distributed.device_mesh import init_device_mesh

    from tensorgen.torch import init_
    from tests.training.models import assert_equal, build

    wrappers_change_nothing()
    mesh = init_device_mesh("cpu", (2,))
    for name in NAMES:
        torch.set_num_threads(2)
        alone = init_(build(name), 5)
        torch.set_num_threads(1)
        sharded = init_(fully_sharded(build(name), mesh), 5)
        assert all(each.to_local().numel() < each.numel() for each in sharded.parameters() if len(each) > 1)
        assert ties_of(sharded) == ties_of(alone)
        assert_equal(sharded, alone)
        assert_equal(init_(parallelized(build(name), mesh), 5), alone)
        if name.endswith("LM"):
            tokens = torch.arange(9)[None]
            assert torch.equal(sharded.eval()(tokens).logits, alone.eval()(tokens).logits)
            init_(sharded, 6)  # while its root still holds gathered parameters
            assert torch.equal(sharded(tokens).logits, init_(alone, 6)(tokens).logits)


def test_one_rank_and_two_agree_under_fsdp2_tensor_parallelism_and_wrappers(tmp_path):
    on_ranks(2, on_two_ranks, tmp_path)


def on_four_ranks(_):
    import torch
    from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
    from torch.distributed.tensor import Shard, distribute_tensor
    from torch.distributed.tensor.placement_types import _StridedShard

    from tensorgen.torch import init_
    from tensorgen_server import LocalClient
    from tests.training.models import Fused, assert_equal, tensors_of

    class Counting(LocalClient):
        elements = 0

        def fetch(self, *arguments, **options):
            result = super().fetch(*arguments, **options)
            self.elements += result.numel()
            return result

    def network():
        with torch.device("meta"):
            return torch.nn.Sequential(torch.nn.Embedding(40, 8, padding_idx=25), torch.nn.Linear(8, 16))

    square, client = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp")), Counting()
    model = fully_sharded(parallelized(network(), square["tp"]), square["dp"])
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    assert_equal(init_(model, 1, client=client), init_(network(), 1))
    assert client.elements == (40 * 8 + 8 * 16) // 4 + 16 // 2
    model(torch.arange(4)).sum().backward()
    optimizer.step()
    assert not torch.equal(tensors_of(model)["1.bias"], init_(network(), 1)[1].bias)

    expected = init_(Fused(), 1)
    for mesh, placement in (
        (square["tp"], _StridedShard(1, split_factor=5)),  # which gives a rank several blocks
        (DeviceMesh("cpu", [0, 1]), Shard(0)),  # which leaves out two ranks
    ):
        model = Fused()
        for name, each in list(model.named_parameters()):
            setattr(model, name, torch.nn.Parameter(distribute_tensor(each, mesh, [placement], src_data_rank=None)))
        for name, each in init_(model, 1).named_parameters():
            cut = distribute_tensor(expected.get_parameter(name), mesh, [placement], src_data_rank=None)
            assert torch.equal(each.to_local(), cut.to_local()), name


def test_each_rank_computes_only_its_shard_on_any_mesh(tmp_path):
    on_ranks(4, on_four_ranks, tmp_path)


MEMORY = """
import torch
import psutil
from benchmarks.processes import peak_memory
from tensorgen.torch import init_

def layers(count, width):
    with torch.device("meta"):
        return torch.nn.Sequential(*(torch.nn.Linear(width, width) for _ in range(count)))

def rule(module):
    if isinstance(module, torch.nn.Linear):
        module.weight.mul_(2)

init_(layers(1, 8), init_fn=rule)
before = peak_memory(psutil.Process())
init_(layers(6, 4096), init_fn=rule)
print((peak_memory(psutil.Process()) - before) / (4 * 4096**2))
"""


def test_rules_that_need_whole_parameters_hold_one_at_a_time():
    assert 6 < float(run(sys.executable, "-c", MEMORY, cwd=ROOT).stdout) < 7.6
