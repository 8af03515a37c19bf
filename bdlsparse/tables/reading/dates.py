"""Dates, times of day and durations, and the numbers in them from which a network can learn."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import pyarrow

from ...method.data.warnings_and_limits import notify
from .numerals import Readings, Times
from .tables import Table

_YEAR_FIRST = r"\d{4}[-./]\d\d?[-./]\d\d?"
_YEAR_LAST = r"(\d\d?)([-./])(\d\d?)[-./]\d\d(?:\d\d)?"
_MONTH_NAMED = r"\d\d?[ -][A-Za-z]{3,9}\.?[ -]\d\d(?:\d\d)?|[A-Za-z]{3,9}\.? \d\d?,? \d{4}"
_PERIOD = r"\d{4}(?:-0[1-9]|-1[0-2]|-?Q[1-4])|(?:Jan|Feb|Ma[ry]|Apr|Ju[nl]|Aug|Sep|Oct|Nov|Dec)[a-z]* \d{4}"
_DATE = rf"(?:{_YEAR_FIRST}|{_YEAR_LAST}|{_MONTH_NAMED})(?:(?:T|,? )\d\d?:\d\d.*)?|{_PERIOD}"
_VERSION = r"\d\.\d\d?\.\d\d|\d\d\.\d\.\d\d"  # 3.9.12 may be a date, but seldom is
_OFFSET = r"(?<=:\d\d)(\.\d+)? ?(?:Z|UTC|([-+]\d\d)(?::?(\d\d))?)$"
_DURATION = r"(?:(-?\d+) days?,? )?([-+]?)(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([AaPp])[Mm])?"

TREND, SEASON, HOURS = "days since 1970", "days since 1 January", "hours"
# As in C's `struct tm`, which an export's caller has at hand.
_OF_A_DATE: dict[str, Callable[[pd.DatetimeIndex], pd.Index]] = {
    TREND: lambda times: (times.normalize() - pd.Timestamp("1970-01-01")).days,
    SEASON: lambda times: times.day_of_year - 1,
    "days since Sunday": lambda times: (times.day_of_week + 1) % 7,
    "hours since midnight": lambda times: (times - times.normalize()).total_seconds() / 3600,
}
PARTS = (*_OF_A_DATE, HOURS)  # the last is all that a time of day or a duration has
PERIODS = {SEASON: 365.25, "days since Sunday": 7, "hours since midnight": 24, HOURS: 24}


def parts_in(column: Readings, has_few_values: bool) -> Sequence[str]:
    """The parts of a column of dates or times, and none for any other column."""
    if isinstance(column, Times):
        return [HOURS] if column.times.dtype.kind == "m" else list(_OF_A_DATE)
    if has_few_values and column.distinct.str.fullmatch(_VERSION).any():
        return []
    for pattern, parts in ((_DATE, list(_OF_A_DATE)), (_DURATION, [HOURS])):
        share = column.spread(column.distinct.str.fullmatch(pattern))[~column.missing].mean()
        # A few dates beside other text are categories. Among many dates, other text is a fault.
        if share == 1 or (share > 0.5 and not has_few_values):
            return parts
    return []


def is_day_first(table: Table, name: str, usual: bool | None = None) -> bool | None:
    """As the column shows it, or else as is `usual`. None if no date needs it."""
    column = table.readings[name]
    if isinstance(column, Times):
        return usual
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


def zones_in(column: Readings) -> list[str]:
    """A column's time zone or, for text, its offsets from UTC with the commonest first."""
    if isinstance(column, Times):
        zone = getattr(column.times, "tz", None)
        return [pyarrow.timestamp("s", zone).tz] if zone else []
    return pd.Series(column.spread(_offsets(column))).value_counts().index.tolist()


def part_of(
    table: Table, name: str, part: str, usual_day_first: bool | None, zones: Sequence[str] | None
) -> np.ndarray:
    """That part of each row, on the clock of training's `zones`, with NaN where the row has none."""
    column = table.readings[name]
    if part == HOURS:
        values, problem = _hours(column), "is no time of day or duration. Write it as 13:45:00."
    else:
        times = _on_training_clock(table, name, usual_day_first, None if zones is None else tuple(zones))
        values, problem = _OF_A_DATE[part](times).to_numpy(float), "is no date. Write it as 2024-12-31."
    if (unread := np.isnan(values) & ~column.missing).any():
        raise table.error(name, unread, problem)
    return values


def _hours(column: Readings) -> np.ndarray:
    if isinstance(column, Times) and column.times.dtype.kind == "m":
        return column.times.total_seconds().to_numpy() / 3600
    fields = column.distinct.str.extract(f"^{_DURATION}$")
    days, hours, minutes, seconds = (fields[place].astype(float) for place in (0, 2, 3, 4))
    hours = hours.where(fields[5].isna(), hours % 12 + 12 * fields[5].isin(["p", "P"]))
    sign = np.where(fields[1] == "-", -1, 1)
    return column.spread(24 * days.fillna(0) + sign * (hours + minutes / 60 + seconds.fillna(0) / 3600))


@lru_cache(maxsize=1)  # each part asks again
def _on_training_clock(
    table: Table, name: str, usual_day_first: bool | None, zones: tuple[str, ...] | None
) -> pd.DatetimeIndex:
    """Habits follow the local clock, so the parts are those of one clock, and not of UTC."""
    column = table.readings[name]
    if isinstance(column, Times) and column.times.dtype.kind == "M":
        clock = column.times.tz_localize(None)
        instants = column.times.tz_convert("UTC") if column.times.tz else None
        is_local = np.zeros(len(clock), bool)
    else:
        clock = _parsed(column, bool(is_day_first(table, name, usual_day_first)))
        offsets = _offsets(column)
        ahead = pd.to_timedelta(column.spread(offsets + ":00"))
        instants = (clock - ahead).tz_localize("UTC") if offsets.notna().any() else None
        is_local = column.spread(offsets.isna() | offsets.isin(zones or ()))
    if zones is None or (instants is None and not zones):  # before format 6, no zone was stored
        return clock
    if instants is None or not zones:
        doubt = (
            f"no time zone, and is taken to be in {zones[0]}" if zones else "a time zone, which is ignored"
        )
        notify(table.path, f"{name!r} has {doubt}, as in training. Convert it if it is on another clock.")
        return clock
    converted = instants.tz_convert(zones[0]).tz_localize(None)
    for offset in zones[1:]:  # training had summer and winter time, and the file does not say when each holds
        has_offset = clock - instants.tz_localize(None) == pd.Timedelta(f"{offset}:00")
        is_local |= has_offset
    if len(zones) > 1 and (~is_local & clock.notna() & (converted != clock)).any():
        notify(table.path, f"{name!r} is converted to the time zone {zones[0]}, though training had several.")
    return clock.where(is_local, converted)


def _offsets(column: Readings) -> pd.Series:
    """Of each distinct text, such as "+02:00", or NaN."""
    fields = column.distinct.str.extract(f"({_OFFSET})").astype(object)
    return (fields[2].fillna("+00") + ":" + fields[3].fillna("00")).where(fields[0].notna())


def _parsed(column: Readings, day_first: bool) -> pd.DatetimeIndex:
    """Each row's time as its own clock showed it."""
    texts = column.distinct.where(column.distinct.str.fullmatch(_DATE), "")
    texts = texts.str.replace(_OFFSET, r"\1", regex=True)
    year_first = texts.str.match(r"\d{4}")
    parts = [
        pd.to_datetime(texts[rows], format="mixed", dayfirst=order, errors="coerce", utc=True)
        for rows, order in ((year_first, False), (~year_first, day_first))
    ]
    times = pd.concat([part.dt.as_unit("ms") for part in parts]).sort_index().dt.tz_localize(None)
    return pd.DatetimeIndex(column.spread(times))
