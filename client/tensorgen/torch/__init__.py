"""Samplers that subclass torch's `DistributedSampler`, and model initialisation. Importing this imports torch."""

from tensorgen.torch.initialization import init_
from tensorgen.torch.samplers import DistributedSampler, MixtureSampler, WeightedSampler
from tensorgen.torch.transformers import use_sampler

__all__ = ["DistributedSampler", "MixtureSampler", "WeightedSampler", "init_", "use_sampler"]
