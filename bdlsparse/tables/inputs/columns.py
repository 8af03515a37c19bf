"""One column of a table as training settled it: how it is read, and the inputs that it gives."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ...method.data.ranges import is_far, report_far
from ...method.data.warnings_and_limits import notify, some
from ..reading import dates
from ..reading.numerals import MARKS
from ..reading.tables import Table
from .categories import matches
from .pieces import STAND_INS

EMPTY, NEW = -1, -2  # in the place of a category
_BY_STAND_INS = "the prediction allows for any value from training, and is less certain"


@dataclass(frozen=True)
class Column:
    """One standardised input or, if it has `categories`, one input of 0 or 1 for each.

    Of many categories, only the common ones have their `own` input, and `effects` add inputs for all. A
    column of dates makes one of these for each `part`.
    """

    name: str
    mean: float = 0.0
    deviation: float = 1.0
    categories: Sequence[str] | None = None
    range: Sequence[float] | None = None  # of the training values, without wild ones
    decimal: str | None = field(default=None, compare=False)  # the mark that the training file showed
    flagged: bool = False  # a second input says whether the number is missing
    pooled: bool = False  # before format 6: rare and new categories were learnt as one, and set no input
    part: str | None = None
    day_first: bool | None = field(default=None, compare=False)
    own: Sequence[int] | None = None  # places among the categories; by default all
    effects: Sequence[Sequence[float]] | None = None  # for each category, and last for an unknown one
    stand_ins: Sequence[float] | None = None  # raw values, or places, for what training never saw
    learnt_missing: bool = False  # enough training rows had no value here, so that needs no stand-in
    periodic: bool = False  # the standardised value is an angle, and the inputs are its sine and cosine
    zones: Sequence[str] | None = None  # a date's time zone, or its offsets from UTC

    def __post_init__(self) -> None:
        count = len(self.categories or ())
        are_texts = all(isinstance(text, str) for text in (self.name, *(self.categories or ())))
        low, high = self.range or (0, 0)
        are_numbers = math.isfinite(self.mean) and 0 < self.deviation < math.inf and low <= high
        are_known = self.decimal in (None, *MARKS) and self.part in (None, *dates.PARTS)
        places = [*(self.own or ()), *(self.stand_ins or () if count else ())]
        tables_fit = (
            all(place in range(EMPTY, count) for place in places)
            and len(self.effect_table) == count + 1
            and np.isfinite(self.effect_table).all()
            and (
                self.stand_ins is None
                or np.isfinite(self.stand_ins).sum() == len(self.stand_ins) == STAND_INS
            )
        )
        if not (are_texts and are_numbers and are_known and tables_fit):
            raise ValueError(f"the column {self.name!r} is malformed")

    @cached_property
    def indicated(self) -> np.ndarray:
        """The places of the categories that have an input of their own."""
        return np.arange(len(self.categories or ())) if self.own is None else np.array(self.own, int)

    @cached_property
    def effect_table(self) -> np.ndarray:
        return np.array(self.effects or [()] * (len(self.categories or ()) + 1), np.float32)

    @property
    def width(self) -> int:
        if self.categories is None:
            return 1 + self.periodic + self.flagged
        return len(self.indicated) + self.effect_table.shape[1]

    @property
    def title(self) -> str:
        return f"{self.name} ({self.part})" if self.part else self.name

    def read(self, table: Table, name: str) -> np.ndarray:
        """One number for each row: its standardised value or NaN, or the place of its category."""
        if self.categories is None:
            return self._standardised(table, name)
        return self._places(table, name, self.categories)

    def inputs(self, read: np.ndarray) -> np.ndarray:
        if self.categories is not None:
            indicators = read[:, None] == self.indicated
            if self.effects is None:
                return indicators
            return np.hstack([indicators, self.effect_table[np.maximum(read, -1)]])
        missing = np.isnan(read)
        values = np.column_stack([np.sin(read), np.cos(read)]) if self.periodic else read[:, None]
        if missing.any():
            values = np.where(missing[:, None], 0, values)
        return np.column_stack([values, missing]) if self.flagged else values

    def needs_stand_in(self, read: np.ndarray) -> np.ndarray:
        """Where a row has a value, or lacks one, in a way that the network has not learnt."""
        if self.stand_ins is None:
            return np.zeros(len(read), bool)
        if self.categories is None:
            return np.isnan(read) & (not self.learnt_missing)
        return read == NEW if self.learnt_missing else read < 0

    def with_stand_in(self, read: np.ndarray, number: int) -> np.ndarray:
        if self.stand_ins is None:
            return read
        value = self.stand_ins[number]
        stand_in = self.standardised(value) if self.categories is None else int(value)
        return np.where(self.needs_stand_in(read), stand_in, read)

    def standardised(self, values: Any) -> Any:
        return (values - self.mean) / self.deviation

    def _standardised(self, table: Table, name: str) -> np.ndarray:
        if self.part:
            values = dates.part_of(table, name, self.part, self.day_first, self.zones)
        else:
            values = table.numbers(name, usual_mark=self.decimal)
        if self.range and (far := is_far(values, *self.range)).any():
            if not (self.part or table.mark_shown(name)) and self.decimal != table.default_mark(name):
                table.refuse_ambiguous(name, far)  # this file may be of another make than training's
            report_far(table.path, repr(self.title if self.part else name), values, table.rows, self.range)
        is_flag = self.range and self.range[0] == self.range[1]
        if not is_flag and (missing := np.isnan(values)).any():
            filling = "the training mean stands in" + (", with a flag" if self.flagged else "")
            if self.needs_stand_in(values).any():
                filling = _BY_STAND_INS
            notify(table.path, f"{name!r} is missing in row {some(table.rows[missing])}; {filling}.")
        return self.standardised(values).astype(np.float32)

    def _places(self, table: Table, name: str, categories: Sequence[str]) -> np.ndarray:
        column = table.readings[name]
        found = matches(column.distinct.tolist(), categories)
        for index, places in enumerate(found):
            if len(places) > 1:
                meanings = some(categories[place] for place in sorted(places))
                problem = f"could be any of {meanings}. Spell it as in training, with any leading zeros."
                raise table.error(name, column.codes == index, problem)
        texts = column.distinct.tolist()
        codes = column.spread(
            [min(places, default=NEW if text else EMPTY) for text, places in zip(texts, found, strict=True)]
        )
        unknown = codes == NEW if len(categories) == 1 else codes < 0  # in a flag, a blank is a value
        if unknown.any() and not self.pooled:
            filling = (
                _BY_STAND_INS if self.needs_stand_in(codes).any() else "those rows get none of its categories"
            )
            notify(
                table.path,
                f"{name!r} is empty or was not seen in training in row {some(table.rows[unknown])} "
                f"({some(column.cells[unknown].unique())}); {filling}.",
            )
        return codes
