"""An ensemble's answers for raw examples: those that are still in the units of the original data."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..method.common.model_handling import first_parameter
from ..method.data.standardisation import ArrayInputs
from ..method.posterior.ensemble import Ensemble
from ..method.posterior.predictive import Predictive, check_level
from ..method.posterior.uncertainty import Uncertainty, decompose, sharpened
from .inputs.arrays import ArrayReader
from .inputs.pieces import STAND_INS, Piece
from .inputs.table_inputs import TableInputs

_UNCERTAINTIES = Uncertainty._fields[1:]


def inputs_of(ensemble: Ensemble) -> TableInputs | ArrayInputs:
    """The preprocessing as this ensemble applies it."""
    inputs = ensemble.preprocessing
    if not isinstance(inputs, TableInputs | ArrayInputs):
        raise ValueError(
            "This ensemble does not know how its inputs were prepared. Make it with "
            "Ensemble(chains, data=load_data(...)), and save that."
        )
    if isinstance(inputs, TableInputs) and len(ensemble) < STAND_INS:
        return inputs.without_stand_ins  # a few of them would be worse than the mean
    return inputs


class RawPredictor:
    """It works through the examples in pieces that fit in memory."""

    def __init__(self, ensemble: Ensemble) -> None:
        inputs = inputs_of(ensemble)
        self._ensemble = ensemble
        self._reader = inputs if isinstance(inputs, TableInputs) else ArrayReader(inputs)
        self._rows = ensemble.rows_at_once(inputs.shape)
        self._dtype = first_parameter(ensemble.chains[0].architecture).dtype
        self._exponent = ensemble.chains[0].exponent

    def answers(self, raw: Any, level: float) -> pd.DataFrame:
        """What `Ensemble.predict_raw` gives."""
        check_level(level)
        return self._table(*self._reader.take(raw, self._rows), level)

    def answers_for_file(
        self, path: Path, decimal: str | None, encoding: str | None, level: float
    ) -> pd.DataFrame:
        check_level(level)
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder at {path}. Check the path.")
        return self._table(*self._reader.read(path, decimal, encoding, self._rows), level)

    def predictives(self, raw: Any) -> Iterator[Predictive]:
        """A regression's whole prediction, for one piece after another."""
        _, pieces = self._reader.take(raw, self._rows)
        return (self._ensemble.predictive(self._outputs(piece)) for piece in pieces)

    def probabilities(self, raw: Any) -> Tensor:
        _, pieces = self._reader.take(raw, self._rows)
        return torch.cat([self._probabilities(piece) for piece in pieces])

    def _probabilities(self, piece: Piece) -> Tensor:
        if piece.with_stand_in:
            return sharpened(self._outputs(piece).mean(dim=0), self._exponent)
        return self._ensemble.mean_probabilities(piece.x.to(self._dtype))

    def _outputs(self, piece: Piece) -> Tensor:
        """Where a value is unknown, the samples take different stand-ins, and so they disagree."""
        outputs = self._ensemble.outputs(piece.x.to(self._dtype))
        if piece.with_stand_in:
            for number in range(STAND_INS):
                filled = self._ensemble.outputs(piece.with_stand_in(number).to(self._dtype))
                outputs[number::STAND_INS, piece.unknown_rows] = filled[number::STAND_INS]
        return outputs

    def _table(self, cases: pd.Index, pieces: Iterable[Piece], level: float) -> pd.DataFrame:
        ensemble = self._ensemble
        summarise = ensemble.predictive if ensemble.target else partial(decompose, exponent=self._exponent)
        tables = [_as_table(summarise(self._outputs(piece)), ensemble.classes, level) for piece in pieces]
        return pd.concat(tables).set_axis(cases)


def _as_table(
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
