"""Numbers as people write them in a table: with a decimal point or comma, and perhaps in groups."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "–", "—", "."}
MARKS = (".", ",")
_SPACES = " '’\u00a0\u202f\u2009"


def parse(texts: Sequence[str], decimal: str) -> np.ndarray:
    """Each text's value when `decimal` is the decimal mark, or NaN if it is no number that way."""
    groups, mark = _SPACES + ("," if decimal == "." else "."), re.escape(decimal)
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+)"
    fits = re.compile(rf"[-+−]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?").fullmatch
    plain = str.maketrans(f"{decimal}−", ".-", groups)
    return np.array([float(text.translate(plain)) if fits(text) else np.nan for text in texts])


class Readings:
    """A column's cells under either decimal mark. Each distinct text is parsed once."""

    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells
        self._codes, distinct = pd.factorize(cells)
        texts = distinct.tolist()
        self._values = {mark: parse(texts, mark) for mark in MARKS}
        point, comma = (~np.isnan(self._values[mark]) for mark in MARKS)
        self.missing = np.array([text.casefold() in MISSING for text in texts], bool)[self._codes]
        self.numeric = (point | comma)[self._codes]
        self.ambiguous = (point & comma & (self._values["."] != self._values[","]))[self._codes]
        # The marks for which some cell speaks, by being a number only that way.
        self.marks = {
            mark for mark, only in zip(MARKS, (point & ~comma, comma & ~point), strict=True) if only.any()
        }

    @property
    def mostly_numeric(self) -> bool:
        return self.numeric.any() and 2 * self.numeric.sum() >= (~self.missing).sum()

    def values(self, decimal: str) -> np.ndarray:
        return self._values[decimal][self._codes]
