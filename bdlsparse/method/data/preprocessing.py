"""What turns raw input into a network's input, as plain data that a saved ensemble can carry."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, ClassVar, Protocol

import numpy as np
from torch import Tensor

from .standardisation import ArrayInputs
from .warnings_and_limits import DataWarning


class Preprocessing(Protocol):
    """A dataclass: `ArrayInputs` or, for a table, `TableInputs`."""

    KIND: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @property
    def shape(self) -> Sequence[int]:
        """That of one example's inputs."""

    @property
    def moments(self) -> list[tuple[float, float]]:
        """The raw mean and deviation of each input, or of each channel."""


def describe_preprocessing(preprocessing: Preprocessing) -> dict[str, Any]:
    return {"kind": preprocessing.KIND, **asdict(preprocessing)}


def build_preprocessing(description: dict[str, Any]) -> Preprocessing:
    from ...tables.inputs.table_inputs import TableInputs

    fields = dict(description)
    kind = fields.pop("kind")
    if kind == TableInputs.KIND:
        return TableInputs.from_fields(fields)
    if kind == ArrayInputs.KIND:
        return ArrayInputs(**fields)
    raise ValueError(f"its preprocessing is of the unknown kind {kind!r}")


def warn_if_raw(preprocessing: Preprocessing, x: Tensor) -> None:
    """Warn if the first examples are far likelier as raw values than as standardised ones."""
    if not len(x) or math.prod(x.shape[1:]) != math.prod(preprocessing.shape):
        return
    pairs = preprocessing.moments
    mean, deviation = np.array(pairs).T[..., None]
    values = x[:16].cpu().double().numpy().reshape(min(len(x), 16), len(pairs), -1)
    with np.errstate(all="ignore"):
        as_raw, as_standardised = ((values - mean) / deviation) ** 2, values**2
        log_odds = ((as_standardised - as_raw) / 2 - np.log(deviation)).sum(axis=(1, 2))
    # Beyond one nat a value, since heavy tails and corruption alone reach that far.
    is_raw = np.median(log_odds) > 5 + values[0].size and np.median(as_raw) < 10
    is_from_to_tensor = values.size > 500 and 0 <= values.min() < values.max() <= 1  # torchvision's ToTensor
    if is_raw or (is_from_to_tensor and isinstance(preprocessing, ArrayInputs)):
        warnings.warn(
            "These inputs look raw, but the model takes them standardised, as in data.test.x. For raw "
            "inputs, use predict_raw, or predict_file.",
            DataWarning,
            stacklevel=4,
        )
