"""The measures of a prediction. Each takes probabilities shaped (examples, classes) and labels."""

import torch
from torch import Tensor

from .common.checks import check_count
from .data.split import check_labels
from .data.tensors import as_tensor


def accuracy(probs: Tensor, labels: Tensor) -> float:
    """The fraction of examples whose most probable class is right.

    >>> bs.accuracy(torch.tensor([[0.9, 0.1], [0.6, 0.4]]), torch.tensor([0, 1]))
    0.5
    """
    probs, labels = _checked(probs, labels)
    return float((probs.argmax(dim=1) == labels).double().mean())


def nll(probs: Tensor, labels: Tensor) -> float:
    """The mean of −log p(true class), in nats. It is not smoothed: a zero probability gives infinity.

    >>> round(bs.nll(torch.tensor([[0.5, 0.5]]), torch.tensor([0])), 3)  # which is log 2
    0.693
    """
    probs, labels = _checked(probs, labels)
    return float(-probs.gather(1, labels[:, None]).double().log().mean())


def brier(probs: Tensor, labels: Tensor) -> float:
    """The mean squared distance from the true class's one-hot vector: 0 at best and 2 at worst."""
    probs, labels = _checked(probs, labels)
    truth = torch.nn.functional.one_hot(labels, probs.shape[1])
    return float((probs.double() - truth).square().sum(dim=1).mean())


def inll(sample_probs: Tensor, labels: Tensor) -> Tensor:
    """The instantaneous NLL: that of each sample alone, from `Ensemble.predict_samples`."""
    return torch.tensor([nll(probs, labels) for probs in sample_probs], dtype=torch.float64)


def ece(probs: Tensor, labels: Tensor, *, bins: int = 15) -> float:
    """Expected calibration error: the mean gap between confidence and accuracy.

    The bins are of equal width and closed on the right, so a confidence of 1 falls in the last.

    >>> round(bs.ece(torch.tensor([[0.9, 0.1], [0.9, 0.1]]), torch.tensor([0, 1])), 3)  # 90% sure, 50% right
    0.4
    """
    cases, confidence, right = reliability(probs, labels, bins=bins)
    return float((cases * (confidence - right).abs()).sum() / cases.sum())


def reliability(probs: Tensor, labels: Tensor, *, bins: int = 15) -> tuple[Tensor, Tensor, Tensor]:
    """For each of ECE's bins that is not empty: its examples, their mean confidence, and their accuracy."""
    check_count("bins", bins)
    probs, labels = _checked(probs, labels)
    confidence, predicted = probs.max(dim=1)
    # Edges in the dtype of the probabilities, so that a float32 0.2 lies on its edge and not just above it.
    inner_edges = (torch.arange(1, bins, dtype=torch.float64) / bins).to(probs.dtype)
    _, members, cases = torch.bucketize(confidence, inner_edges).unique(
        return_inverse=True, return_counts=True
    )

    def bin_mean(values: Tensor) -> Tensor:
        return torch.bincount(members, weights=values.double()) / cases

    return cases, bin_mean(confidence), bin_mean(predicted == labels)


def _checked(probs: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    probs = as_tensor(probs).cpu()
    labels = as_tensor(labels).cpu()
    if probs.ndim != 2:
        raise ValueError(
            f"Expected probabilities shaped (examples, classes), got shape {tuple(probs.shape)}."
        )
    check_labels(labels, len(probs), classes=probs.shape[1])
    if not probs.is_floating_point():
        probs = probs.double()
    if not ((probs >= 0).all() and ((probs.sum(dim=1) - 1).abs() < 1e-2).all()):
        raise ValueError("Each row must hold probabilities that sum to 1. For logits, apply softmax first.")
    return probs, labels.long()
