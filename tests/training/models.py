"""Tiny models of common architectures."""

import torch
import transformers
from torch import nn

_TEXT = {"vocab_size": 101, "hidden_size": 48, "num_hidden_layers": 2, "num_attention_heads": 4, "pad_token_id": 77}
_LLAMA = {**_TEXT, "intermediate_size": 80, "num_key_value_heads": 2}
CONFIGS = {
    "GPT2LMHeadModel": lambda: transformers.GPT2Config(**_TEXT, n_positions=32, bos_token_id=1, eos_token_id=2),
    "LlamaForCausalLM": lambda: transformers.LlamaConfig(**_LLAMA, tie_word_embeddings=True),
    "BertForMaskedLM": lambda: transformers.BertConfig(**_TEXT, intermediate_size=80),
    "T5ForConditionalGeneration": lambda: transformers.T5Config(
        vocab_size=101, d_model=48, d_kv=12, d_ff=80, num_layers=2
    ),
    "ViTForImageClassification": lambda: transformers.ViTConfig(**_TEXT, intermediate_size=80, image_size=32),
    "MixtralForCausalLM": lambda: transformers.MixtralConfig(**_LLAMA, num_local_experts=3),
    "MambaForCausalLM": lambda: transformers.MambaConfig(**_TEXT),  # whose rules compute, and draw into temporaries
    "Wav2Vec2Model": lambda: transformers.Wav2Vec2Config(
        **_TEXT, intermediate_size=80, conv_dim=[16] * 7
    ),  # weight_norm
}


class Fused(nn.Module):
    """A projection whose slices have rules of their own."""

    def __init__(self):
        super().__init__()
        self.qkv = nn.Parameter(torch.empty(3 * 25, 40))
        self.gates = nn.Parameter(torch.empty(37, 40))
        self.rotation = nn.Parameter(torch.empty(150, 150))
        self.reset_parameters()

    @torch.no_grad()
    def reset_parameters(self):
        query, key, value = self.qkv.chunk(3)
        nn.init.xavier_uniform_(query)
        nn.init.kaiming_normal_(key)
        nn.init.trunc_normal_(value, std=0.5, a=-0.3, b=0.6)
        self.qkv[:, 7] = 2
        self.gates[::2].normal_()
        self.gates[1::2] = 0
        nn.init.orthogonal_(self.rotation)
        self.gates.mul_(0.1)  # after another parameter was held whole
        self.gates[-1, :3] = 5


def plain():
    return nn.Sequential(
        nn.Conv2d(3, 33, 3),
        nn.BatchNorm2d(33),
        nn.Conv2d(33, 16, 3, bias=False),
        nn.GroupNorm(4, 16),
        nn.Linear(40, 41),
        nn.Embedding(51, 40, padding_idx=40),
        nn.LSTM(20, 24),
        nn.MultiheadAttention(40, 4),
        nn.utils.parametrizations.weight_norm(nn.Linear(40, 41)),
        Fused(),
    )


NAMES = [*CONFIGS, "plain"]


def build(name, device="meta"):
    with torch.device(device):
        return plain() if name == "plain" else getattr(transformers, name)(CONFIGS[name]())


def tensors_of(model):
    """Every parameter and buffer by each of its names, whole and on the CPU."""
    named = [*model.named_parameters(remove_duplicate=False), *model.named_buffers(remove_duplicate=False)]
    return {name: (each.full_tensor() if hasattr(each, "full_tensor") else each).detach().cpu() for name, each in named}


def assert_equal(model, other):
    """Compares the tensors in order, since wrappers change their names."""
    for (name, first), second in zip(tensors_of(model).items(), tensors_of(other).values(), strict=True):
        assert first.dtype == second.dtype, name
        assert torch.equal(first, second), name
