"""Numbers as people write them in a table: with a decimal point or comma, and perhaps in groups."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any
from unicodedata import normalize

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

    @cached_property
    def _factors(self) -> tuple[np.ndarray, pd.Series]:
        codes, distinct = pd.factorize(self.cells)
        return codes, pd.Series(distinct.tolist(), dtype=object)

    @property
    def distinct(self) -> pd.Series:
        return self._factors[1]

    def spread(self, answers: Any) -> np.ndarray:
        """From an answer for each distinct text, one for each cell."""
        return np.asarray(answers)[self._factors[0]]

    @cached_property
    def _values(self) -> dict[str, np.ndarray]:
        return {mark: parse(self.distinct.tolist(), mark) for mark in MARKS}

    @cached_property
    def _fits(self) -> list[np.ndarray]:
        return [~np.isnan(self._values[mark]) for mark in MARKS]

    @cached_property
    def missing(self) -> np.ndarray:
        return self.spread(np.array([text.casefold() in MISSING for text in self.distinct], bool))

    @cached_property
    def numeric(self) -> np.ndarray:
        return self.spread(np.logical_or(*self._fits))

    @property
    def ambiguous(self) -> np.ndarray:
        return self.spread(np.logical_and(*self._fits) & (self._values["."] != self._values[","]))

    @cached_property
    def marks(self) -> set[str]:
        """Those for which some cell speaks, by being a number only that way."""
        point, comma = self._fits
        return {
            mark for mark, only in zip(MARKS, (point & ~comma, comma & ~point), strict=True) if only.any()
        }

    @cached_property
    def mostly_numeric(self) -> bool:
        return bool(
            self.numeric.any() and 2 * np.count_nonzero(self.numeric) >= np.count_nonzero(~self.missing)
        )

    @property
    def is_unique(self) -> bool:
        return len(self.distinct) == len(self.cells)

    @property
    def is_empty(self) -> bool:
        return bool(self.missing.all() and (self.distinct == "").all())

    def values(self, decimal: str | None = None) -> np.ndarray:
        return self.spread(self._values[decimal or min(self.marks, default=".")])


class Numbers(Readings):
    """A column that pandas has parsed. `text` gives its cells, which few uses need."""

    def __init__(self, numbers: np.ndarray, text: Callable[[], pd.Series], marks: set[str] | None) -> None:
        self._numbers, self._text = numbers, text
        self.missing = np.isnan(numbers)
        self.numeric = ~self.missing
        if marks is not None:
            self.marks = marks

    @cached_property
    def cells(self) -> pd.Series:
        return self._text()

    @property
    def is_unique(self) -> bool:
        return pd.Index(self._numbers).is_unique

    def values(self, decimal: str | None = None) -> np.ndarray:
        return self._numbers


def stripped(cells: pd.Series) -> pd.Series:
    """Any cells as plain text, with nothing for a missing one."""
    codes, distinct = pd.factorize(cells)
    texts = np.array([*(normalize("NFC", str(cell)).strip() for cell in distinct.tolist()), ""], dtype=object)
    return pd.Series(texts[codes], cells.index, dtype=object)
