"""Numbers as people write them in a table: with a decimal point or comma, and perhaps in groups."""

import re

import numpy as np
import pandas as pd

MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "–", "—", ".")
MARKS = (".", ",")
_SPACES = " '’\u00a0\u202f\u2009"


def is_missing(cells: pd.Series) -> pd.Series:
    return cells.str.casefold().isin(MISSING)


def parse(cells: pd.Series, decimal: str) -> pd.Series:
    """Each cell's value when `decimal` is the decimal mark, or NaN if it is no number that way."""
    groups, mark = f"[{_SPACES}{',' if decimal == '.' else '.'}]", re.escape(decimal)
    whole = rf"(?:[1-9][0-9]{{0,2}}(?:{groups}[0-9]{{3}})+|[0-9]+)"
    fits = cells.str.fullmatch(rf"[-+−]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?")
    plain = cells[fits].str.replace(groups, "", regex=True).str.replace(decimal, ".").str.replace("−", "-")
    return plain.astype(np.float64).reindex(cells.index)


class Readings:
    """A column's cells under either decimal mark. Each distinct text is parsed once."""

    def __init__(self, cells: pd.Series) -> None:
        self.cells = cells
        self._codes, distinct = pd.factorize(cells)
        texts = pd.Series(distinct, dtype=str)
        self._values = {mark: parse(texts, mark).to_numpy() for mark in MARKS}
        point, comma = (~np.isnan(self._values[mark]) for mark in MARKS)
        self.missing = is_missing(texts).to_numpy()[self._codes]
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
