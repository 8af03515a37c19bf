"""Dates and times, and the numbers in them from which a network can learn."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import pandas as pd

from .numerals import Readings
from .tables import Table

_YEAR_FIRST = r"\d{4}[-./]\d\d?[-./]\d\d?"
_YEAR_LAST = r"(\d\d?)([-./])(\d\d?)[-./]\d\d(?:\d\d)?"
_MONTH_NAMED = r"\d\d?[ -][A-Za-z]{3,9}\.?[ -]\d\d(?:\d\d)?|[A-Za-z]{3,9}\.? \d\d?,? \d{4}"
_DATE = rf"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_NAMED})(?:(?:T|,? )\d\d?:\d\d.*)?"
_ZONE = r"(?<=:\d\d)(\.\d+)? ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?)$"

TREND, SEASON = "days since 1970", "days since 1 January"
# As in C's `struct tm`, which an export's caller has at hand.
PARTS: dict[str, Callable[[pd.Series], pd.Series]] = {
    TREND: lambda times: (times.dt.normalize() - pd.Timestamp("1970-01-01")).dt.days,
    SEASON: lambda times: times.dt.dayofyear - 1,
    "days since Sunday": lambda times: (times.dt.dayofweek + 1) % 7,
    "hours since midnight": lambda times: (times - times.dt.normalize()).dt.total_seconds() / 3600,
}


def are_dates(column: Readings) -> bool:
    return bool(2 * column.spread(column.distinct.str.fullmatch(_DATE)).sum() > (~column.missing).sum())


def is_day_first(table: Table, name: str, usual: bool | None = None) -> bool | None:
    """As the column shows it, or else as is `usual`. None if no date needs it."""
    column = table.readings[name]
    fields = column.distinct.str.extract(f"^{_YEAR_LAST}")
    first, second = fields[0].astype(float), fields[2].astype(float)
    if first.isna().all():
        return usual
    if (first > 12).any() and (second > 12).any():
        problem = "has the month first, and other rows the day. Write them all as 2024-12-31."
        raise table.error(name, column.spread(second > 12), problem)
    if (first > 12).any() or (second > 12).any():
        return bool((first > 12).any())
    if (fields[1].dropna() == ".").all():
        return True
    is_ambiguous = first.notna() & (first != second)
    if usual is None and is_ambiguous.any():
        problem = "could have the day or the month first. Write the dates as 2024-12-31."
        raise table.error(name, column.spread(is_ambiguous), problem)
    return usual


def part_of(table: Table, name: str, part: str, day_first: bool | None) -> np.ndarray:
    """That part of each row's date, with NaN for the missing ones."""
    column = table.readings[name]
    times = _times(column, bool(day_first))
    values = column.spread(PARTS[part](times).to_numpy(float, na_value=np.nan))
    if (unread := np.isnan(values) & ~column.missing).any():
        raise table.error(name, unread, "is no date. Write it as 2024-12-31.")
    return values


@lru_cache(maxsize=1)  # each part asks again
def _times(column: Readings, day_first: bool) -> pd.Series:
    """Of each distinct text. A time stays as its own clock showed it, since habits follow that."""
    texts = column.distinct.where(column.distinct.str.fullmatch(_DATE), "")
    texts = texts.str.replace(_ZONE, r"\1", regex=True)
    year_first = texts.str.match(_YEAR_FIRST)
    parts = [
        pd.to_datetime(texts[rows], format="mixed", dayfirst=order, errors="coerce", utc=True)
        for rows, order in ((year_first, False), (~year_first, day_first))
    ]
    return pd.concat([part.dt.as_unit("ms") for part in parts]).sort_index().dt.tz_localize(None)
