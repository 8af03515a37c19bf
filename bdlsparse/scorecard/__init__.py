"""The paper's claims, and the rules by which the records decide them."""

from . import claims
from .headline import headline
from .verdicts import judge, only_tested

__all__ = ["claims", "headline", "judge", "only_tested"]
