"""The paper's data sets and a user's own, held as tensors."""

from .loading import load_data
from .notices import DataWarning
from .split import Data, Split

__all__ = ["Data", "DataWarning", "Split", "load_data"]
