"""Whether an ensemble's chains have mixed, in plain words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from ..diagnostics import ess, rhat
from .chain import Chain

MOST_CASES = 200
FEWEST_SAMPLES = 10
# Laxer than Stan's 1.01 and 100 a chain, which are for the quantiles of a few parameters.
HIGHEST_RHAT, LOWEST_ESS = 1.1, 20


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `Ensemble.diagnose` finds. It looks at the likeliest class's probability, or the predicted number.

    Chains in different masks sample different posteriors, so only those in one mask are compared.

    Attributes:
        rhat: the median over cases and masks of the rank-normalised split R-hat; NaN if it cannot be had.
        ess: the median over cases of the bulk ESS, summed over the masks.
        problems: each with what to try. Empty if none was found.
    """

    rhat: float
    ess: float
    problems: tuple[str, ...]
    has_replicates: bool

    def __repr__(self) -> str:
        figures = [f"The predictions have an R-hat of {self.rhat:.2f} and an ESS of {self.ess:.0f}."]
        limit = "No mask has a second chain, so this cannot show what a chain has missed."
        lines = [*figures * (not math.isnan(self.rhat)), *(self.problems or ["No problem was found."])]
        return "\n".join(lines + [limit] * (not self.has_replicates))


def diagnose(chains: Sequence[Chain], predictions: Tensor) -> Diagnosis:
    """`predictions` are those of `Ensemble.predict_samples`."""
    if predictions.ndim == 3:
        predictions = predictions[:, range(predictions.shape[1]), predictions.mean(dim=0).argmax(dim=1)]
    by_mask: dict[str, list[Tensor]] = {}
    for chain, draws in zip(chains, predictions.split([len(chain) for chain in chains]), strict=True):
        by_mask.setdefault(chain.support.digest, []).append(draws)
    has_replicates, shortest = len(by_mask) < len(chains), min(map(len, chains))
    problems = []
    if divergences := sum((chain.report or {}).get("divergences", 0) for chain in chains):
        problems.append(f"{divergences:.0f} trajectories of HMC diverged. Raise warmup.")
    if shortest < FEWEST_SAMPLES:
        problems.append(
            f"A chain of {shortest} sample{'s' * (shortest > 1)} is too short to judge. Draw at least "
            f"{FEWEST_SAMPLES} in each."
        )
        return Diagnosis(math.nan, math.nan, tuple(problems), has_replicates)
    groups = [torch.stack([own[-min(map(len, group)) :] for own in group]) for group in by_mask.values()]
    together = _median([rhat(group) for group in groups])
    alone = _median([rhat(own[None]) for group in groups for own in group])
    worth = _median([sum((ess(group) for group in groups), torch.zeros(()))])
    if not math.isfinite(together):
        problems.append("The samples all predict alike. Raise lr or temperature, or lower the sparsity.")
    elif alone > HIGHEST_RHAT:
        problems.append(
            "A chain predicts differently in its first and its second half, so it is still moving. Raise "
            "burn_in, and thin so that the samples span more epochs."
        )
    elif together > HIGHEST_RHAT:
        problems.append(
            "Chains in one mask disagree more than each does with itself, so each has seen only a part "
            "of the posterior. Keep them all, add more, or raise thin."
        )
    if worth < LOWEST_ESS:
        remedy = "samples" if worth > len(predictions) / 2 else "thin"
        problems.append(
            f"The {len(predictions)} samples are worth about {worth:.0f} independent ones, so the "
            f"uncertainties are rough. Raise {remedy}, or add chains."
        )
    return Diagnosis(together, worth, tuple(problems), has_replicates)


def _median(parts: list[Tensor]) -> float:
    return float(torch.cat(parts).nanmedian())
