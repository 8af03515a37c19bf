"""The paper's data sets, held as tensors."""

from .loading import load_data
from .split import Data, Split

__all__ = ["Data", "Split", "load_data"]
