"""Simpler models than a posterior, and the case-by-case losses by which all are compared."""

import math
import warnings
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from ..common.checks import check_choice
from ..data import Split
from ..posterior.ensemble import Ensemble
from ..posterior.predictive import Predictive, rmse

RIVALS = {"linear": "a linear model", "boosting": "gradient boosting"}
Prediction = Tensor | Predictive


def losses(prediction: Prediction, y: Tensor) -> pd.Series:
    """Each case's NLL."""
    if isinstance(prediction, Predictive):
        return pd.Series(-prediction.log_density(y).numpy())
    return pd.Series(-prediction[range(len(y)), y].double().clamp(min=1e-38).log().numpy())


def interval(gaps: pd.Series) -> tuple[float, float]:
    """The 95% interval of a mean over cases."""
    from scipy import stats

    margin = stats.t.ppf(0.975, len(gaps) - 1) * gaps.sem() if len(gaps) > 1 else math.inf
    return gaps.mean() - margin, gaps.mean() + margin


def prediction_of(ensemble: Ensemble, held_out: Split, x: Tensor) -> Prediction:
    """A single network's own errors are too small to set its intervals, so the held-out ones do."""
    if not ensemble.target:
        return ensemble.predict(x)
    if len(ensemble) == 1:
        return _with_noise(ensemble.predict(x), rmse(ensemble.predict(held_out.x), held_out.y))
    prediction = ensemble.uncertainty(x)
    assert isinstance(prediction, Predictive)
    return prediction


def fit_rival(
    name: str, train: Split, held_out: Split, x: Tensor, classes: int, seed: int
) -> tuple[str, Prediction]:
    """Its name in words and its prediction for `x`, at the setting with the best held-out NLL."""
    from sklearn.exceptions import ConvergenceWarning

    check_choice("rival", name, RIVALS)

    def predict(model: Any, cases: Tensor) -> Prediction:
        if train.target:
            new, held = (torch.tensor(model.predict(_rows(each))) for each in (cases, held_out.x))
            return _with_noise(new, rmse(held, held_out.y))
        probs = np.zeros((len(cases), classes))
        probs[:, model.classes_] = model.predict_proba(_rows(cases))
        return torch.from_numpy(probs)

    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # its score then shows it
        fitted = [model.fit(_rows(train.x), train.y.numpy()) for model in _candidates(name, train, seed)]
    best = min(fitted, key=lambda model: losses(predict(model, held_out.x), held_out.y).mean())
    return RIVALS[name], predict(best, x)


def _candidates(name: str, train: Split, seed: int) -> list[Any]:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
    from sklearn.linear_model import LogisticRegression, Ridge

    if name == "linear":
        penalties = (0.01, 0.1, 1, 10, 100)
        return [
            Ridge(each) if train.target else LogisticRegression(C=1 / each, max_iter=300)
            for each in penalties
        ]
    boosting = HistGradientBoostingRegressor if train.target else HistGradientBoostingClassifier
    leaf = min(20, max(1, len(train) // 20))
    return [
        boosting(max_iter=trees, min_samples_leaf=leaf, early_stopping=False, random_state=seed)
        for trees in (15, 40, 100, 300)
    ]


def _rows(x: Tensor) -> np.ndarray:
    return x.flatten(1).double().numpy()


def _with_noise(mean: Tensor, deviation: float) -> Predictive:
    return Predictive(mean.double()[None], torch.tensor([max(deviation, 1e-12)], dtype=torch.float64))
