"""Inputs for a column of many categories: how each category's labels differ from the average.

This is target encoding. It lets a network use thousands of categories that are too rare to have weights of
their own.
"""

import numpy as np
from torch import Tensor

from ...method.data.ranges import are_wild
from ...method.data.target import Target

MOST_CLASSES = 8  # only the commonest classes get an effect each
FOLDS = 10


def outcomes_of(y: Tensor, target: Target | None) -> np.ndarray:
    """The training labels as standardised numbers, shaped (rows, outcomes)."""
    if target:
        values = target.standardised(y).numpy()
        return np.where(are_wild(y.numpy()), 0.0, values)[:, None]
    counts = np.bincount(y.numpy())
    commonest = np.argsort(-counts, kind="stable")[: 1 if len(counts) == 2 else MOST_CLASSES]
    is_class = y.numpy()[:, None] == commonest
    return (is_class - is_class.mean(axis=0)) / np.maximum(is_class.std(axis=0), 1e-9)


def effects_of(places: np.ndarray, categories: int, outcomes: np.ndarray) -> np.ndarray:
    """A row for each category: its effect on each outcome, and how common it is.

    One more row, the last, is for a category of which nothing is known. A negative place is no category.
    """
    is_known = places >= 0
    places, outcomes = places[is_known], outcomes[is_known]
    counts = np.bincount(places, minlength=categories + 1)
    effects = [_shrunk_means(places, counts, outcome) for outcome in outcomes.T]
    commonness = np.log1p(counts) - np.log1p(len(places) / categories)
    return np.column_stack([*effects, commonness])


def _shrunk_means(places: np.ndarray, counts: np.ndarray, outcome: np.ndarray) -> np.ndarray:
    """The fewer rows a category has, the nearer to zero its mean is drawn (empirical Bayes)."""
    sums = np.bincount(places, outcome, len(counts))
    means = sums / np.maximum(counts, 1)
    seen = np.count_nonzero(counts)
    within = np.square(outcome - means[places]).sum() / max(1, len(places) - seen)
    between = (sums @ means - seen * within) / max(1, len(places))
    return sums / (counts + max(within, 1e-3) / max(between, 1e-3))


def held_out_effects(places: np.ndarray, categories: int, outcomes: np.ndarray) -> np.ndarray:
    """For each training row, its category's effects as the other folds show them.

    An effect that included the row's own label would look far more useful than it is for a new row.
    """
    folds = np.random.default_rng(0).permutation(len(places)) % FOLDS
    found = np.empty((len(places), outcomes.shape[1] + 1))
    for fold in range(FOLDS):
        is_held = folds == fold
        effects = effects_of(places[~is_held], categories, outcomes[~is_held])
        found[is_held] = effects[np.maximum(places[is_held], -1)]
    return found
