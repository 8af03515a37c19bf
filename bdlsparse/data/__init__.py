"""The paper's data sets and a user's own, held as tensors."""

from .loading import load_data
from .split import Data, Split, Target
from .user.warnings_and_limits import DataWarning

__all__ = ["Data", "DataWarning", "Split", "Target", "load_data"]
