"""SGD and the samplers, a file each. Each says how a step moves, and nothing of where gradients come from."""

from .base import Sampler
from .sgd import SGDSettings
from .sghmc import SGHMCSettings
from .sgld import SGLDSettings
from .update import Update

__all__ = ["SGDSettings", "SGHMCSettings", "SGLDSettings", "Sampler", "Update"]
