"""The posterior as a scikit-learn classifier and regressor."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_regressor
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from ...method.data.split import Data, Split
from ...method.data.target import Bounds, Target
from ...method.data.tensors import as_tensor
from ...method.data.warnings_and_limits import notify
from ...method.posterior.predictive import Predictive
from ..inputs.effects import outcomes_of
from ..inputs.settling import settle_columns
from ..prediction import RawPredictor
from ..reading.table_sources import IN_MEMORY, as_pandas, read_table
from .fitting import checked_weights, fit_posterior

TIME_KINDS = ("datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period")


class _SparseBayes(BaseEstimator):
    def __init__(
        self,
        *,
        max_kilobytes: float | None = None,
        effort: float = 1.0,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = True,
    ) -> None:
        self.max_kilobytes = max_kilobytes
        self.effort = effort
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from every row that has a label. `X` is an array, or a data frame of pandas, Polars or Arrow.

        `sample_weight` says how much each row counts. Only the ratios between the weights matter.
        """
        if y is None:
            raise ValueError(f"{type(self).__name__} requires y to be passed, but the target y is None.")
        X, y = as_pandas(X), as_pandas(y)
        name = y.name if isinstance(getattr(y, "name", None), str) and y.name else "y"
        frame = self._frame(X, is_training=True)
        if isinstance(y, pd.Series) and isinstance(X, pd.DataFrame) and name in X and X[name].equals(y):
            raise ValueError(f"X holds the target {name!r} itself. Pass X.drop(columns={name!r}).")
        if is_regressor(self) and pd.api.types.infer_dtype(np.asarray(y).ravel()) in TIME_KINDS:
            raise ValueError(
                f"The target {name!r} holds dates or durations. Pass a number of days or seconds instead, "
                "such as (y - start).dt.days."
            )
        y = column_or_1d(y, warn=True)
        check_consistent_length(frame, y)
        weights = None if sample_weight is None else checked_weights(sample_weight, len(y))
        is_used = _usable_rows(y, weights)
        is_used[-1] &= not _ends_in_a_total(frame, y)
        if not is_used.all():
            frame, y = frame[is_used], y[is_used]
            weights = None if weights is None else weights[is_used]
        labels, classes, target = self._labels(y, name)
        table, every_row, outcomes = read_table(frame), np.arange(len(y)), outcomes_of(labels, target)
        inputs = settle_columns(table, None, every_row, outcomes, ignored=())
        train = Split(as_tensor(inputs.encode(table, every_row, outcomes)), labels, target=target)
        self.posterior_ = fit_posterior(
            Data(train, train, classes, preprocessing=inputs, source="table"),
            max_kilobytes=self.max_kilobytes,
            effort=self.effort,
            sample_weight=weights,
            n_jobs=self.n_jobs,
            seed=int(check_random_state(self.random_state).randint(2**31 - 1)),
            progress=self.progress,
        )
        return self

    def _labels(self, y: np.ndarray, name: str) -> tuple[torch.Tensor, tuple[str, ...], Target | None]:
        raise NotImplementedError

    def _frame(self, X: Any, is_training: bool) -> pd.DataFrame:
        """A frame's columns go by name, even if the names are numbers. An array's go by place."""
        is_frame = isinstance(X, pd.DataFrame)
        if not is_frame:
            least = 2 if is_training else 1
            X = check_array(
                X, dtype=None, ensure_all_finite="allow-nan", ensure_min_samples=least, estimator=self
            )
        if is_training:
            has_names = is_frame and any(isinstance(name, str) for name in X.columns)
            validate_data(self, X.rename(columns=str) if has_names else X, skip_check_array=True)
            self._columns = list(X.columns) if is_frame else None
            return pd.DataFrame(X)
        names = self._columns or list(range(self.n_features_in_))
        if is_frame and (self._columns or set(X.columns) == set(names)):
            return X
        if X.shape[1] != len(names):
            raise ValueError(
                f"X has {X.shape[1]} features, but {type(self).__name__} is expecting {len(names)} features "
                "as input. Pass the columns that it was trained on."
            )
        return pd.DataFrame(X).set_axis(names, axis="columns")

    def _new_rows(self, X: Any) -> pd.DataFrame:
        check_is_fitted(self, "posterior_")
        return self._frame(as_pandas(X), is_training=False)


def _usable_rows(y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    unlabelled = pd.isna(y)
    if unlabelled.all():
        raise ValueError("Every label in y is missing (NaN). Pass some.")
    if unlabelled.any():
        notify(IN_MEMORY, f"{unlabelled.sum():,} of {len(y):,} rows have no label, and are left out.")
    return ~unlabelled if weights is None else ~unlabelled & (weights > 0)


def _ends_in_a_total(frame: pd.DataFrame, y: np.ndarray) -> bool:
    """Whether the last row holds nothing but the sum of the other rows' targets."""
    if y.dtype.kind not in "iuf" or not frame.iloc[-1].isna().all():
        return False
    is_total = bool(np.isclose(y[-1], np.nansum(y[:-1]), rtol=1e-3, atol=0))
    if is_total:
        notify(IN_MEMORY, f"row {frame.index[-1]} is the total of other rows, and is left out.")
    return is_total


class SparseBayesClassifier(ClassifierMixin, _SparseBayes):
    """Classes from a table, by chains in sparse random masks. It has nothing to tune.

    Args:
        max_kilobytes: the flash that the posterior may take as a C file, in thousands of bytes.
        effort: multiplies the length of every chain.
        n_jobs: how many of the four chains run at once; by default one, and -1 is one for each core.

    Attributes:
        posterior_: an `Ensemble`, which saves, exports and gives the uncertainties.
    """

    def _labels(self, y: np.ndarray, name: str) -> tuple[torch.Tensor, tuple[str, ...], None]:
        if y.dtype == object:
            y = np.array(y.tolist())  # such as True and False, which were held beside None
        check_classification_targets(y)
        self.classes_, indices = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError(f"y has one class, {y[0]}. Classifying needs at least two.")
        return torch.from_numpy(indices), tuple(map(str, self.classes_)), None

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probabilities, in the order of `classes_`."""
        rows = self._new_rows(X)
        probs = RawPredictor(self.posterior_).probabilities(rows).numpy().astype(float)
        return probs / probs.sum(axis=1, keepdims=True)

    def predict(self, X: Any) -> np.ndarray:
        """Each row's likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class SparseBayesRegressor(RegressorMixin, _SparseBayes):
    """A number from a table, with an interval whose width depends on the row.

    It takes the arguments of `SparseBayesClassifier`, and the `scale` and `bounds` of `Target.of`.
    """

    def __init__(
        self,
        *,
        max_kilobytes: float | None = None,
        effort: float = 1.0,
        scale: str = "auto",
        bounds: Bounds | None = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool = True,
    ) -> None:
        super().__init__(
            max_kilobytes=max_kilobytes,
            effort=effort,
            n_jobs=n_jobs,
            random_state=random_state,
            progress=progress,
        )
        self.scale = scale
        self.bounds = bounds

    def _labels(self, y: np.ndarray, name: str) -> tuple[torch.Tensor, tuple[str, ...], Target]:
        numbers = torch.tensor(check_array(y, ensure_2d=False, dtype=float, order="C", input_name="y"))
        return numbers, (), Target.of(numbers, name, scale=self.scale, bounds=self.bounds)

    def _pieces(self, X: Any) -> Iterator[Predictive]:
        rows = self._new_rows(X)
        return RawPredictor(self.posterior_).predictives(rows)

    def predict(self, X: Any, return_std: bool = False) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Each row's mean, in the target's units.

        With `return_std`, also the standard deviation of its true value around that, noise included.
        """
        if not return_std:
            return torch.cat([piece.mean for piece in self._pieces(X)]).numpy()
        means, deviations = zip(*((piece.mean, piece.total) for piece in self._pieces(X)), strict=True)
        return torch.cat(means).numpy(), torch.cat(deviations).numpy()

    def predict_quantiles(self, X: Any, quantiles: Sequence[float]) -> np.ndarray:
        """The values below which these shares of the probability lie, shaped (rows, quantiles)."""
        return torch.cat([piece.quantiles(quantiles) for piece in self._pieces(X)]).numpy()

    def predict_interval(self, X: Any, level: float = 0.9) -> np.ndarray:
        """The low and the high end of the range that holds `level` of the probability, shaped (rows, 2)."""
        return torch.cat([torch.stack(piece.interval(level), dim=1) for piece in self._pieces(X)]).numpy()

    def log_density(self, X: Any, y: Any) -> np.ndarray:
        """How likely it finds each row's true value, in the target's units."""
        X, y = as_pandas(X), column_or_1d(as_pandas(y), dtype=float)
        check_consistent_length(X, y)
        densities: list[torch.Tensor] = []
        for piece in self._pieces(X):
            first = sum(map(len, densities))
            densities.append(piece.log_density(y[first : first + len(piece)]))
        return torch.cat(densities).numpy()
