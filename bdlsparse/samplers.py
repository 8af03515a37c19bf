"""The settings of SGD and of each sampler, and the base class for a sampler of your own."""

from .method.samplers import Sampler, SGDSettings, SGHMCSettings, SGLDSettings, Update

__all__ = ["SGDSettings", "SGHMCSettings", "SGLDSettings", "Sampler", "Update"]
