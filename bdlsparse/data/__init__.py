"""Data that the chapters use besides the paper's: digits, corrupted images, and UCI's tables."""

from . import uci
from .digits import digits_like
from .shifts import noisy, turned

__all__ = ["digits_like", "noisy", "turned", "uci"]
