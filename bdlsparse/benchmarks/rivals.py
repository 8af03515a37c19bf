"""Simpler models than a posterior, and the case-by-case losses by which all are compared."""

import math
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..method.common.checks import check_choice
from ..method.data.split import Data, Split
from ..method.posterior.predictive import Predictive, check_level

RIVALS = {"linear": "a linear model", "boosting": "boosted trees"}
Prediction = Tensor | Predictive


@dataclass(frozen=True, eq=False, repr=False)
class Conformal(Predictive):
    """One Gaussian, but with split-conformal intervals.

    They hold at least their level on average, because the model at their centre never saw the rows whose
    `errors` set their width. With too few such rows for the level, they are unbounded.
    """

    middles: Tensor = field(kw_only=True)  # that model's standardised predictions
    errors: np.ndarray = field(kw_only=True)

    def interval(self, level: float = 0.9) -> tuple[Tensor, Tensor]:
        check_level(level)
        margin = conformal_margin(abs(self.errors), level)
        ends = (self.target.mean + self.target.deviation * (self.middles + side * margin) for side in (-1, 1))
        low, high = (self._in_own_units(end).clamp(*self.target.bounds) for end in ends)
        return low, high


def conformal_margin(scores: np.ndarray, level: float) -> float:
    """A new row's score is at most this, with a probability of `level` or more."""
    rank = math.ceil(level * (len(scores) + 1))
    return float(np.append(np.sort(scores), math.inf)[rank - 1])


def losses(prediction: Prediction, y: Tensor) -> pd.Series:
    """Each example's NLL."""
    if isinstance(prediction, Predictive):
        return pd.Series(-prediction.log_density(y).numpy())
    return pd.Series(-prediction[range(len(y)), y].double().clamp(min=1e-38).log().numpy())


def fit_rival(name: str, data: Data, *, seed: int = 0) -> Prediction:
    """What scikit-learn's "linear" or "boosting" model predicts for `data.test`, on the target's own scale.

    A fifth of the training examples chooses the penalty or the number of trees, and then it learns from all.
    For regression, another fifth is set aside first. The errors on it, of a model that learnt from the
    rest, give the noise and the conformal intervals.
    """
    from sklearn.base import clone
    from sklearn.exceptions import ConvergenceWarning

    check_choice("baseline", name, RIVALS)
    target = data.train.target
    learning, calibrating = data.train.hold_out(0.2, seed=seed) if target else (data.train, None)
    rest, held_out = learning.hold_out(0.2, seed=seed)

    def labels(part: Split) -> np.ndarray:
        return (target.standardised(part.y) if target else part.y).numpy()

    def outputs(model: Any, part: Split) -> Tensor:
        if target:
            return torch.tensor(model.predict(_rows(part)))
        probs = np.zeros((len(part), len(data.classes)))
        probs[:, model.classes_] = model.predict_proba(_rows(part))
        return torch.from_numpy(probs)

    def held_out_loss(model: Any) -> float:
        found = outputs(model.fit(_rows(rest), labels(rest)), held_out)
        return float(
            np.mean((found.numpy() - labels(held_out)) ** 2 if target else losses(found, held_out.y))
        )

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # its score then shows it
        best = _until_worse(_candidates(name, rest, seed), held_out_loss)
        found = outputs(clone(best).fit(_rows(data.train), labels(data.train)), data.test)
        if target is None or calibrating is None:
            return found
        uncalibrated = clone(best).fit(_rows(learning), labels(learning))
    errors = outputs(uncalibrated, calibrating).numpy() - labels(calibrating)
    noise = torch.tensor([max(np.sqrt(np.mean(errors**2)), 1e-12) * target.deviation])
    plain = Predictive.of(found[None, :, None], noise, target)
    return Conformal(
        plain.means, plain.noise, target, middles=outputs(uncalibrated, data.test), errors=errors
    )


def _until_worse(models: Iterator[Any], loss: Callable[[Any], float]) -> Any:
    """The best, after two more have gained no more than a percent."""
    tried, scores = [], []
    for model in models:
        tried.append(model)
        scores.append(loss(model))
        if len(scores) > 3 and min(scores[-2:]) > 0.99 * min(scores[:-2]):
            break
    return tried[scores.index(min(scores))]


def _candidates(name: str, train: Split, seed: int) -> Iterator[Any]:
    """From the simplest on."""
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.linear_model import LogisticRegression, Ridge

    if name == "linear":
        for penalty in len(train) * 4.0 ** -np.arange(12):
            yield Ridge(penalty) if train.target else LogisticRegression(C=1 / penalty, max_iter=300)
        return
    boosting = HistGradientBoostingRegressor if train.target else HistGradientBoostingClassifier
    leaf = min(20, max(1, len(train) // 50))
    for trees in 10 * 2 ** np.arange(9):
        yield boosting(max_iter=trees, min_samples_leaf=leaf, early_stopping=False, random_state=seed)


def _rows(part: Split) -> np.ndarray:
    return part.x.flatten(1).double().numpy()
