"""Samplers that are torch's `DistributedSampler`s, so that trainers know them for what they are. This imports torch."""

from tensorgen.torch.samplers import DistributedSampler, MixtureSampler, WeightedSampler
from tensorgen.torch.transformers import use_sampler

__all__ = ["DistributedSampler", "MixtureSampler", "WeightedSampler", "use_sampler"]
