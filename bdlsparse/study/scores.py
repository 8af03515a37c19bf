"""The measures of one prediction, with what is needed to compare it with another on the same test set."""

from typing import Any

import torch
from torch import Tensor

from ..metrics import accuracy, ece, nll

METRICS = {"accuracy": accuracy, "nll": nll, "ece": ece}
JACKKNIFE_BLOCKS = 20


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
