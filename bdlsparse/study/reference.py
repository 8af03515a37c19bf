"""The reference posterior: a problem that anyone can run, and HMC's answer to it."""

from dataclasses import dataclass, replace
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..method.common.checks import check_choice
from ..method.data.split import Data
from ..method.masks import Mask, full_mask, unflatten
from ..method.models import MLP200
from .labels import as_series
from .profiles import get_profile
from .records import recorded_table


@dataclass(frozen=True, eq=False, repr=False)
class Reference:
    """The posterior of `MLP200` in one mask, on a part of Fashion-MNIST. `reference_posterior` makes one.

    Attributes:
        images: the training images' places in the published set.
        mask: the weights that are kept. So are all biases.
        prior_precision: of the Gaussian prior on each of those, whose mean is zero.
        pools: the test images' class probabilities by each of two independent sets of HMC chains.
        variances: those probabilities' variances over all samples, shaped (test images, classes). They are
            None if the row was recorded before records had them.
    """

    profile: str
    images: Tensor
    mask: Mask
    prior_precision: float
    pools: Tensor
    variances: Tensor | None = None

    @property
    def probabilities(self) -> Tensor:
        """Of both sets together, shaped (test images, classes)."""
        return self.pools.mean(dim=0)

    def load(self, data_dir: str | None = None) -> Data:
        """The training and the test images, standardised as all training images of the set are."""
        data = get_profile(self.profile).load("fmnist", data_dir)
        return replace(data, train=data.train.select(self.images))

    def score(self, probabilities: Any) -> dict[str, float]:
        """How close your probabilities for the test images, in order, come to the reference's.

        For their mean over samples, shaped (images, classes), it gives the `total_variation` and the
        `agreement` on the likeliest class. For those of each sample, shaped (samples, images, classes), it
        also judges the epistemic uncertainty. The `variance_ratio` is your samples' variance over the
        reference's, so below 1 they disagree too little. The `variance_correlation` is near 1 if they
        disagree on the same images.
        """
        found, wanted = torch.as_tensor(probabilities).detach().cpu().double(), self.probabilities
        if found.ndim not in (2, 3) or found.shape[-2:] != wanted.shape:
            raise ValueError(
                f"Expected probabilities shaped {tuple(wanted.shape)}, or a stack of those, not "
                f"{tuple(found.shape)}. Predict all of reference.load().test."
            )
        if not ((found >= 0).all() and ((found.sum(dim=-1) - 1).abs() < 0.01).all()):
            raise ValueError(
                "These are no probabilities: each row must sum to 1. Take the softmax of logits."
            )
        if found.ndim == 2:
            return distances(found, wanted)
        if self.variances is None:
            raise ValueError("This reference has no variances. Pass the mean over your samples.")
        yours = found.var(dim=0, correction=min(1, len(found) - 1)).sum(dim=1)
        references = self.variances.sum(dim=1)
        return distances(found.mean(dim=0), wanted) | {
            "variance_ratio": (yours.sum() / references.sum()).item(),
            "variance_correlation": torch.corrcoef(torch.stack([yours, references]))[0, 1].item(),
        }


def distances(one: Tensor, other: Tensor) -> dict[str, float]:
    return {
        "total_variation": (one - other).abs().sum(dim=1).mean().item() / 2,
        "agreement": (one.argmax(dim=1) == other.argmax(dim=1)).double().mean().item(),
    }


def reference_posterior(method: str, rows: pd.DataFrame | None = None) -> Reference:
    """The reference in the pruned mask, "IPR", or in the random one, "RLM(F)".

    `rows` are those of `measures.reference`, in place of the recorded ones.
    """
    rows = recorded_table("reference") if rows is None else rows
    check_choice("mask", method, rows["method"].unique())
    row = rows[rows["method"] == method].iloc[0]
    everything = full_mask(MLP200(seed=0))
    kept = torch.zeros(sum(keep.numel() for keep in everything.values()), dtype=torch.bool)
    kept[torch.tensor(as_series(row["weights"]))] = True

    def by_image(column: str) -> Tensor:
        return torch.tensor(as_series(row.get(column)), dtype=torch.float64).view(-1, 10)

    deviations = by_image("deviations")
    return Reference(
        profile=row["profile"],
        images=torch.tensor(as_series(row["images"])),
        mask=unflatten(kept, everything),
        prior_precision=float(row["prior_precision"]),
        pools=torch.stack([by_image("first_pool"), by_image("second_pool")]),
        variances=deviations.square() if len(deviations) else None,
    )
