"""Predictions as a table for people to read."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from .predictive import Predictive
from .uncertainty import Uncertainty

_UNCERTAINTIES = Uncertainty._fields[1:]


def as_table(
    prediction: Uncertainty | Predictive, classes: Sequence[str] | None, level: float
) -> pd.DataFrame:
    if isinstance(prediction, Predictive):
        low, high = prediction.interval(level)
        parts = {"mean": prediction.mean, "low": low, "high": high}
        parts |= {name: getattr(prediction, name) for name in _UNCERTAINTIES}
        return pd.DataFrame({name: part.numpy() for name, part in parts.items()})
    probs, *entropies = (part.float().numpy() for part in prediction)
    if classes is None or probs.shape[1] != len(classes):
        raise ValueError(
            f"The model has {probs.shape[1]} outputs, but its data had {len(classes or ())} classes. "
            "Make the ensemble with the data that it was trained on."
        )
    columns: dict[str, Any] = {"label": [classes[index] for index in probs.argmax(axis=1)]}
    columns |= zip(_UNCERTAINTIES, entropies, strict=True)
    columns |= {f"p({name})": column for name, column in zip(classes, probs.T, strict=True)}
    return pd.DataFrame(columns)
