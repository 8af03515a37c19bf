"""Numbers as people write them in a table: with a decimal point or comma, and perhaps in groups."""

import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd

MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "?", "-", "–", "—", "."}
MARKS = (".", ",")
TRUTHS = {"true": 1, "false": 0}
_SPACES = " '’\u00a0\u202f\u2009"


def parse(texts: Sequence[str], decimal: str) -> np.ndarray:
    """Each text's value when `decimal` is the decimal mark, or NaN if it is no number that way."""
    groups, mark = _SPACES + ("," if decimal == "." else "."), re.escape(decimal)
    whole = rf"(?:[0-9]+|[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+)"
    fits = re.compile(rf"[-+−]?(?:{whole}(?:{mark}[0-9]*)?|{mark}[0-9]+)(?:[eE][-+]?[0-9]+)?").fullmatch
    plain = str.maketrans(f"{decimal}−", ".-", groups)
    return np.array([float(text.translate(plain)) if fits(text) else np.nan for text in texts])


class Readings:
    """A column's cells under either decimal mark. Each distinct text is parsed once.

    `typed` has the value of each cell that came as a number, and NaN elsewhere. No mark changes those.
    """

    def __init__(self, raw: pd.Series, typed: np.ndarray | None = None) -> None:
        self._raw = raw
        self._typed = np.full(len(raw), np.nan) if typed is None else typed

    def select(self, rows: np.ndarray) -> "Readings":
        return Readings(self._raw[rows], self._typed[rows])

    @cached_property
    def _factors(self) -> tuple[np.ndarray, pd.Series]:
        codes, values = pd.factorize(self._raw, use_na_sentinel=False)
        places, distinct = pd.factorize(np.array([*map(text_of, values.tolist())], dtype=object))
        return places[codes], pd.Series(distinct, dtype=object)

    @cached_property
    def cells(self) -> pd.Series:
        """As plain text."""
        return pd.Series(self.spread(self.distinct), self._raw.index, dtype=object)

    @property
    def distinct(self) -> pd.Series:
        return self._factors[1]

    @property
    def codes(self) -> np.ndarray:
        """Each cell's place among the distinct texts."""
        return self._factors[0]

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes)

    def spread(self, answers: Any) -> np.ndarray:
        """From an answer for each distinct text, one for each cell."""
        return np.asarray(answers)[self.codes]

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
        either = np.logical_and(*self._fits) & (self._values["."] != self._values[","])
        return self.spread(either) & np.isnan(self._typed)

    @cached_property
    def marks(self) -> set[str]:
        """Those for which some cell speaks, by being a number only that way."""
        point, comma = self._fits
        only = {".": point & ~comma, ",": comma & ~point}
        return {
            mark
            for mark in MARKS
            if only[mark].any() and np.isnan(self._typed[self.spread(only[mark])]).any()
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
        parsed = self._values[decimal or min(self.marks, default=".")]
        truths = self.distinct.str.lower().map(TRUTHS).to_numpy(float)
        parsed = self.spread(np.where(np.isnan(truths), parsed, truths))
        return np.where(np.isnan(self._typed), parsed, self._typed)


class Typed(Readings):
    """A column whose values need no parsing. `raw` fetches its cells, which few uses need."""

    def __init__(self, numbers: np.ndarray, raw: Callable[[], pd.Series], marks: set[str]) -> None:
        self._typed, self._fetch_raw, self.marks = numbers, raw, marks
        self.missing = np.isnan(numbers)
        self.numeric = ~self.missing

    def select(self, rows: np.ndarray) -> "Typed":
        return Typed(self._typed[rows], lambda: self._raw[rows], self.marks)

    @cached_property
    def _raw(self) -> pd.Series:
        return self._fetch_raw()

    @property
    def ambiguous(self) -> np.ndarray:
        return np.zeros(len(self._typed), bool)

    @property
    def is_unique(self) -> bool:
        return pd.Index(self._typed).is_unique

    def values(self, decimal: str | None = None) -> np.ndarray:
        return self._typed


class Times(Typed):
    """A column of instants or of durations. None of its cells is a number."""

    def __init__(self, times: pd.DatetimeIndex | pd.TimedeltaIndex) -> None:
        super().__init__(np.full(len(times), np.nan), lambda: pd.Series(times), set())
        self.times, self.missing = times, times.isna()

    def select(self, rows: np.ndarray) -> "Times":
        return Times(self.times[rows])

    @property
    def is_unique(self) -> bool:
        return self.times.is_unique


def readings_of(cells: pd.Series) -> Readings:
    """Of cells that have types, as those of a DataFrame or a workbook do."""
    if isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.categories.inferred_type != "string":
        cells = cells.astype(object)
    if cells.dtype.kind in "iuf":
        return Typed(cells.to_numpy(float, na_value=np.nan), lambda: cells, set())
    if isinstance(cells.dtype, pd.PeriodDtype):
        return Times(pd.PeriodIndex(cells).to_timestamp())
    if cells.dtype.kind in "Mm":
        return Times(pd.DatetimeIndex(cells) if cells.dtype.kind == "M" else pd.TimedeltaIndex(cells))
    if cells.dtype != object or pd.api.types.infer_dtype(cells) == "string":
        return Readings(cells)
    typed = [cell if isinstance(cell, Real | Decimal) else np.nan for cell in cells]
    texts = cells.map(text_of)  # one cell at a time, since True equals 1, and a list has no hash
    return Readings(texts, np.array(typed, float))


def text_of(cell: Any) -> str:
    """A cell as plain text. A missing one is empty."""
    if isinstance(cell, bytes):
        cell = cell.decode(errors="backslashreplace")
    return "" if pd.isna(cell) is True else normalize("NFC", str(cell)).strip()
