"""One value under all the spellings that programs and people give it."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, datetime
from unicodedata import normalize

import numpy as np
import pandas as pd

from ...method.data.warnings_and_limits import notify, some
from ..reading.numerals import MARKS, MISSING, TRUTHS, parse
from ..reading.tables import Table

_WHOLE = re.compile(r"(-?[0-9]+)[.,]0")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_DATE = re.compile(r"([0-9]{1,4})[-./]([0-9]{1,2})[-./]([0-9]{1,4})(?: 0?0:00(?::00)?)?")
_YEAR_MONTH_DAY = ((0, 1, 2), (2, 1, 0), (2, 0, 1))  # their places in ISO's, Europe's and America's order
_EXACT_DIGITS = 15  # of a float


def plain(text: str) -> str:
    """Opening and saving a file may turn True into TRUE, 1 into 1.0, and a day into its midnight."""
    if text.lower() in TRUTHS:
        return text.lower()
    if whole := _WHOLE.fullmatch(text):
        return whole[1]
    if _ISO_DATE.match(text):
        with suppress(ValueError):
            return str(datetime.fromisoformat(text)).removesuffix(" 00:00:00")
    return text


def _folded(text: str) -> str:
    text = " ".join(normalize("NFKC", plain(text)).casefold().split())
    return str(TRUTHS.get(text, text))


def spellings(table: Table, name: str) -> pd.Series:
    """For each distinct text of a column, the most common spelling of its value."""
    column = table.readings[name]
    texts = column.distinct.map(plain)
    counts: Counter[str] = Counter()
    for text, count in zip(texts, column.counts, strict=True):
        counts[text] += count
    groups = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        groups[_folded(text)].append(text)
    if len(groups.keys() - MISSING) == 1:  # then the case is all that the column says, as in AA, Aa and aa
        return texts
    if alike := [text for group in groups.values() if len(group) > 1 for text in group]:
        notify(table.path, f"{some(alike)} in {name!r} are taken as spellings of the same values.")
    names = pd.Series([group[0] for group in groups.values()], dtype=object)
    letters = pd.Series(list(groups), dtype=object).str.rstrip(".").str.replace(" ", "")
    if similar := list(names[letters.duplicated(keep=False)]):
        notify(table.path, f"{some(similar)} in {name!r} are taken as different. Mend them if they are not.")
    return texts.map(lambda text: groups[_folded(text)][0])


def in_order(names: set[str]) -> list[str]:
    """Numbers by their value, and then text by the alphabet."""
    texts = sorted(names)
    values = min((parse(texts, mark) for mark in MARKS), key=lambda values: np.isnan(values).sum())
    return [texts[place] for place in np.argsort(values, kind="stable")]


def matches(texts: Sequence[str], categories: Sequence[str]) -> list[set[int]]:
    """For each text, the places of the categories that it may be, by the strictest rule that finds any."""
    found: list[set[int]] = [set() for _ in texts]
    for keys_of in (_each(str), _each(plain), _each(_folded), _numbers, _dates):
        if all(found):
            break
        places = defaultdict(set)
        for place, keys in enumerate(keys_of(categories)):
            for key in keys:
                places[key].add(place)
        for candidates, keys in zip(found, keys_of(texts), strict=True):
            if not candidates:
                candidates.update(*(places[key] for key in keys))
    return found


def _each(key: Callable[[str], str]) -> Callable[[Sequence[str]], list[set]]:
    return lambda texts: [{key(text)} for text in texts]


def _numbers(texts: Sequence[str]) -> list[set]:
    """A spreadsheet drops a code's leading zeros, and writes 1.5 or 1,50 as it is set to."""
    readings = np.column_stack([parse(texts, mark) for mark in MARKS])
    return [
        set(values[~np.isnan(values)]) if len(text) <= _EXACT_DIGITS else set()
        for text, values in zip(texts, readings, strict=True)
    ]


def _dates(texts: Sequence[str]) -> list[set]:
    """The days that each text may mean, in those orders of day and month that explain the most texts."""
    readings = [[_day(text, order) for text in texts] for order in _YEAR_MONTH_DAY]
    most = max(sum(map(bool, days)) for days in readings[1:])
    likely = [readings[0], *(days for days in readings[1:] if sum(map(bool, days)) == most)]
    return [set(filter(None, days)) for days in zip(*likely, strict=True)]


def _day(text: str, order: tuple[int, int, int]) -> date | None:
    if parts := _DATE.fullmatch(text):
        year, month, day = (parts[place + 1] for place in order)
        with suppress(ValueError):
            if len(year) == 4:
                return date(int(year), int(month), int(day))
            if order[0] > 0:
                return datetime.strptime(f"{year} {month} {day}", "%y %m %d").date()
    return None
