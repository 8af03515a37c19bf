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
from .profiles import get_profile
from .records import recorded_table


@dataclass(frozen=True, eq=False, repr=False)
class Reference:
    """The posterior of `MLP200` in one mask, on a part of Fashion-MNIST. `reference_posterior` makes one.

    Attributes:
        images: the training images' places in the published set.
        mask: the weights that are kept. So are all biases.
        prior_precision: of the Gaussian prior on each of those, whose mean is zero.
        pools: the test images' class probabilities by each of two independent pools of HMC chains.
    """

    profile: str
    images: Tensor
    mask: Mask
    prior_precision: float
    pools: Tensor

    @property
    def probabilities(self) -> Tensor:
        """Of both pools together, shaped (test images, classes)."""
        return self.pools.mean(dim=0)

    def load(self, data_dir: str | None = None) -> Data:
        """The training and the test images, standardised as all training images of the set are."""
        data = get_profile(self.profile).load("fmnist", data_dir)
        return replace(data, train=data.train.select(self.images))

    def score(self, probabilities: Any) -> dict[str, float]:
        """The `total_variation` and the `agreement` with your probabilities for the test images, in order."""
        found, wanted = torch.as_tensor(probabilities).detach().cpu().double(), self.probabilities
        if found.shape != wanted.shape:
            raise ValueError(
                f"Expected probabilities shaped {tuple(wanted.shape)}, not {tuple(found.shape)}. Predict all "
                "of reference.load().test, and take the mean over your samples."
            )
        if not ((found >= 0).all() and ((found.sum(dim=1) - 1).abs() < 0.01).all()):
            raise ValueError(
                "These are no probabilities: each row must sum to 1. Take the softmax of logits."
            )
        return distances(found, wanted)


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
    kept[row["weights"]] = True
    mask = unflatten(kept, everything)
    pools = torch.tensor([row["first_pool"], row["second_pool"]], dtype=torch.float64).view(2, -1, 10)
    return Reference(row["profile"], torch.tensor(row["images"]), mask, float(row["prior_precision"]), pools)
