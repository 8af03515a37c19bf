"""The paper's claims, and the rules by which the records decide them."""

from . import claims
from .headline import headline
from .verdicts import judge

__all__ = ["claims", "headline", "judge"]
