"""The measures of one prediction, with what is needed to compare it with another on the same test set."""

import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any

import torch
from torch import Tensor

from ..method.metrics import accuracy, ece, nll
from ..method.posterior.uncertainty import sharpened

METRICS = {"accuracy": accuracy, "nll": nll, "ece": ece}
JACKKNIFE_BLOCKS = 20


def best_exponent(probabilities: Tensor, labels: Tensor) -> float:
    """Temperature scaling (Guo et al., 2017): the exponent that gives these examples the lowest NLL."""
    from scipy.optimize import minimize_scalar

    probabilities = _in_full_precision(probabilities)
    found = minimize_scalar(lambda log: nll(sharpened(probabilities, math.exp(log)), labels), bounds=(-2, 2))
    return math.exp(found.x)


def _in_full_precision(probabilities: Tensor) -> Tensor:
    return probabilities.double().clamp(min=1e-38)


def held_out_scores(
    held_out: tuple[Tensor, Tensor], test: tuple[Tensor, Tensor]
) -> dict[str, float | list[float]]:
    """From each part's probabilities and labels: the held-out NLL, and the temperature-scaled test NLL."""
    exponent = best_exponent(*held_out)
    after = score(sharpened(_in_full_precision(test[0]), exponent), test[1])
    return {
        "held_out_nll": nll(*held_out),
        "exponent": exponent,
        "recalibrated_nll": after["nll"],
        "recalibrated_nll_jackknife": after["nll_jackknife"],
    }


def score(probabilities: Tensor, labels: Tensor) -> dict[str, Any]:
    """Each metric, and its values with each twentieth of the test set left out in turn.

    The blocks are the same for every prediction, so the jackknife gives a paired standard error for
    any difference, ECE's included, from 20 numbers rather than from the predictions themselves.
    """
    block = torch.arange(len(labels)) % JACKKNIFE_BLOCKS
    scores: dict[str, Any] = {name: metric(probabilities, labels) for name, metric in METRICS.items()}
    rests = [
        (probabilities[block != left_out], labels[block != left_out]) for left_out in range(JACKKNIFE_BLOCKS)
    ]
    return scores | {
        f"{name}_jackknife": [metric(*rest) for rest in rests] for name, metric in METRICS.items()
    }


def training_costs(members: Iterable[Mapping[Hashable, tuple[int, float]]]) -> dict[str, float]:
    """An ensemble's, from the epochs and the seconds of each run that each of its members needs.

    A run that several members need counts once. The wall clock gives every member a core of its own.
    """
    members = list(members)
    runs = {key: cost for member in members for key, cost in member.items()}
    return {
        "train_epochs": sum(epochs for epochs, _ in runs.values()),
        "train_seconds": sum(seconds for _, seconds in runs.values()),
        "wall_seconds": max(sum(seconds for _, seconds in member.values()) for member in members),
    }
