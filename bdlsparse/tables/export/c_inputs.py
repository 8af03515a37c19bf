"""The part of a C file that leads from a raw example to the inputs of the network."""

from pathlib import Path
from string import Template
from typing import NamedTuple

import numpy as np

from ...method.data.preprocessing import Preprocessing
from ...method.posterior.features import Features
from ..inputs.pieces import STAND_INS
from ..inputs.table_inputs import TableInputs
from .raw_inputs import COSINE, IS_CATEGORY, IS_MISSING, NUMBER, SINE, RawArray, RawInputs, RawTable, raw_size

_OF_A_TABLE = """one for each of {p}_columns, or NAN where it is missing.
 *        A category is given as its place in that column's {p}_categories, counted from 0."""
_FEATURES = """float standardised[{P}_STANDARDISED];
    {p}_standardise(x, turn, standardised);
    for (size_t i = 0; i < {P}_NETWORK_INPUTS; i++) {{
        const float input = standardised[{p}_feature_sources[i]];
        const float value = fminf(fmaxf(input, {p}_feature_lows[i]), {p}_feature_highs[i]);
        inputs[i] = (value - {p}_feature_centres[i]) * {p}_feature_gains[i];
    }}"""


class InputCode(NamedTuple):
    meaning: str  # of the argument x
    functions: str  # those that give the turns and the standardised inputs
    arrays: dict[str, np.ndarray]


def standardising_code(raw: RawInputs | None, prefix: str) -> InputCode:
    names = {"p": prefix, "P": prefix.upper()}
    if raw is None:
        return InputCode(
            "the network's inputs, scaled as in training.", filled("array.c", **names, value="x[i]"), {}
        )
    moments = {"means": raw.means, "deviations": raw.deviations}
    if isinstance(raw, RawArray):
        channel = f"i / {raw_size(raw) // raw.shape[0]}"
        value = f"(x[i] - {prefix}_means[{channel}]) / {prefix}_deviations[{channel}]"
        meaning = f"one raw example of shape {raw.shape}, with the last axis running fastest."
        return InputCode(meaning, filled("array.c", **names, value=value), moments)
    return InputCode(_OF_A_TABLE.format(**names), _table_functions(raw, names), moments | _table_arrays(raw))


def _table_functions(raw: RawTable, names: dict[str, str]) -> str:
    turns, value = 1, "given[column]"
    if raw.stand_ins is not None:
        turns = STAND_INS
        value = "{p}_is_unknown(given, column) ? {p}_stand_ins[turn * {P}_INPUTS + column] : given[column]"
    kinds = {
        "IS_MISSING": IS_MISSING,
        "NUMBER": NUMBER,
        "SINE": SINE,
        "COSINE": COSINE,
        "IS_CATEGORY": IS_CATEGORY,
    }
    return filled("table.c", **names, **kinds, turns=turns, value=value.format(**names))


def _table_arrays(raw: RawTable) -> dict[str, np.ndarray]:
    arrays = {
        "category_counts": narrow(raw.category_counts),
        "learnt_missing": narrow(raw.learnt_missing),
        "column_of": narrow(raw.sources),
        "kind_of": narrow(raw.kinds),
        "place_of": narrow(raw.places),
        "effects": raw.effects,
    }
    return arrays if raw.stand_ins is None else arrays | {"stand_ins": raw.stand_ins.ravel()}


def feature_code(features: Features | None, prefix: str) -> tuple[str, dict[str, np.ndarray]]:
    """The statements that fill `inputs`, and the arrays that they read."""
    if features is None:
        return f"{prefix}_standardise(x, turn, inputs);", {}
    arrays = {f"feature_{name}": tensor.numpy() for name, tensor in features.tensors().items()}
    arrays["feature_sources"] = narrow(arrays["feature_sources"])
    return _FEATURES.format(p=prefix, P=prefix.upper()), arrays


def most_input_flash(preprocessing: Preprocessing | None, features: Features) -> int:
    """The bytes of the arrays and names above, with their padding and pointers."""
    of_features = len(features) * (16 + np.min_scalar_type(features.inputs).itemsize)
    if not isinstance(preprocessing, TableInputs):
        return of_features + (8 * len(preprocessing.moments) if preprocessing else 0)
    columns = preprocessing.columns
    texts = [text for column in columns for text in (column.title, *(column.categories or ()))]
    effects = sum(column.effect_table.nbytes for column in columns)
    return (
        of_features + len(columns) * (21 + 4 * STAND_INS) + 7 * features.inputs + effects + text_flash(texts)
    )


def text_flash(texts: list[str]) -> int:
    return sum(len(text.encode(errors="replace")) + 8 for text in texts)


def filled(template: str, **fields: object) -> str:
    return Template(Path(__file__).with_name(template).read_text()).substitute(fields)


def narrow(whole: list[int] | np.ndarray) -> np.ndarray:
    return np.asarray(whole).astype(np.min_scalar_type(int(np.max(whole))))
