"""Whether an ensemble's chains have mixed, in plain words."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from ..diagnostics import ess, rhat
from .chain import Chain

MOST_CASES = 200
FEWEST_SAMPLES = 10
# Laxer than Stan's 1.01 and 100 a chain, which are for the quantiles of a few parameters.
HIGHEST_RHAT, LOWEST_ESS = 1.1, 20


class _Remedies(NamedTuple):
    """In the names of the sampler's own arguments."""

    stuck: str
    burn_in: str
    spacing: str


_FOR_MINIBATCHES = _Remedies("Raise lr or temperature", "burn_in", "thin")
_FOR_MCLMC = _Remedies("Raise warmup", "warmup", "thin")
_FOR_TABLES = _Remedies("Raise effort", "effort", "effort")
_FOR_HMC = _Remedies("Lower step_size, raise warmup", "warmup", "length")


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """What `Ensemble.diagnose` finds. It looks at the likeliest class's probability, or the predicted number.

    Chains in different masks sample different posteriors, so only those in one mask are compared.

    Attributes:
        rhat: the median over examples and masks of the rank-normalised split R-hat; NaN if it cannot be had.
        ess: the median over examples of the bulk ESS, summed over the masks.
        problems: each with what to try. Empty if none was found.
    """

    rhat: float
    ess: float
    problems: tuple[str, ...]
    has_replicates: bool

    def __repr__(self) -> str:
        lines = list(self.problems) or ["No problem was found."]
        if not math.isnan(self.rhat):
            lines.insert(0, f"The predictions have an R-hat of {self.rhat:.2f} and an ESS of {self.ess:.0f}.")
        if not self.has_replicates:
            lines.append("No mask has a second chain, so this cannot show what a chain has missed.")
        return "\n".join(lines)


def diagnose(chains: Sequence[Chain], predictions: Tensor) -> Diagnosis:
    """`predictions` are those of `Ensemble.predict_samples`."""
    if predictions.ndim == 3:
        predictions = predictions[:, range(predictions.shape[1]), predictions.mean(dim=0).argmax(dim=1)]
    by_mask: dict[str, list[Tensor]] = {}
    for draws, chain in _without_copies(predictions.split([len(chain) for chain in chains]), chains):
        by_mask.setdefault(chain.support.digest, []).append(draws)
    lengths = [len(draws) for group in by_mask.values() for draws in group]
    has_replicates = len(by_mask) < len(lengths)
    reports = [chain.report or {} for chain in chains]
    remedies = _FOR_MCLMC if any("step_size" in report for report in reports) else _FOR_MINIBATCHES
    if any("acceptance" in report for report in reports):
        remedies = _FOR_HMC
    if chains[0].features:
        remedies = _FOR_TABLES
    problems = []
    if copies := len(chains) - len(lengths):
        problems.append(
            f"{copies} of the {len(chains)} chains repeat another's samples, and add nothing. Give each "
            "chain its own seed."
        )
    if divergences := sum(report.get("divergences", 0) for report in reports if "acceptance" in report):
        problems.append(f"{divergences:.0f} trajectories of HMC diverged. Raise warmup.")
    if min(lengths) < FEWEST_SAMPLES:
        samples = "1 sample" if min(lengths) == 1 else f"{min(lengths)} samples"
        problems.append(
            f"A chain of {samples} is too short to judge. Draw at least {FEWEST_SAMPLES} in each."
        )
        return Diagnosis(math.nan, math.nan, tuple(problems), has_replicates)
    groups = [torch.stack([draws[-min(map(len, group)) :] for draws in group]) for group in by_mask.values()]
    together = _median([rhat(group) for group in groups])
    alone = _median([rhat(draws[None]) for group in groups for draws in group])
    worth = _median([sum((ess(group) for group in groups), torch.zeros(()))])
    if not math.isfinite(together):
        problems.append(f"The samples all predict alike. {remedies.stuck}, or lower the sparsity.")
    elif alone > HIGHEST_RHAT:
        problems.append(
            "A chain predicts differently in its first and its second half, so it is still moving. Raise "
            f"{', and '.join(dict.fromkeys([remedies.burn_in, remedies.spacing]))} so that the samples lie "
            "further apart."
        )
    elif together > HIGHEST_RHAT:
        problems.append(
            "Chains in one mask disagree more than each does with itself, so each has seen only a part "
            f"of the posterior. Keep them all, add more, or raise {remedies.spacing}."
        )
    if worth < LOWEST_ESS:
        remedy = "samples" if worth > sum(lengths) / 2 else remedies.spacing
        problems.append(
            f"The {len(predictions)} samples are worth about {worth:.0f} independent ones, so the "
            f"uncertainties are rough. Raise {remedy}, or add chains."
        )
    return Diagnosis(together, worth, tuple(problems), has_replicates)


def _without_copies(predictions: Sequence[Tensor], chains: Sequence[Chain]) -> list[tuple[Tensor, Chain]]:
    """One seed gives one chain, however long it runs. Most of a copy's samples are in a longer chain too."""
    originals, seen = [], set[int]()
    for draws, chain in sorted(zip(predictions, chains, strict=True), key=lambda pair: -len(pair[1])):
        samples = {hash((chain.support.digest, values.double().numpy().tobytes())) for values in chain.values}
        if 2 * len(samples & seen) <= len(samples):
            originals.append((draws, chain))
        seen |= samples
    return originals


def _median(parts: list[Tensor]) -> float:
    return float(torch.cat(parts).nanmedian())
