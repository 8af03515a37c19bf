"""The column of a table that is to be predicted: classes, or a number."""

import numpy as np
import pandas as pd

from ...method.data.ranges import report_far, usual_range
from ...method.data.warnings_and_limits import notify, some
from ..inputs.categories import spellings
from ..inputs.settling import FEW
from .numerals import MISSING
from .tables import LABEL_NAMES, Table

AS_A_NUMBER = "To predict it as a number, set task to 'regression'"


def label_column(table: Table, label: str | None, ignored: list[str]) -> str:
    if label is not None:
        return table.require(label)
    names = [name for name in table.readings if name not in ignored] or ignored
    named = [name for name in names if name.casefold() in LABEL_NAMES]
    if len(named) > 1:
        raise ValueError(f"{table.path}: any of {some(named)} could be the label. Set label to one of them.")
    return named[0] if named else names[-1]


def without_unlabelled(table: Table, name: str, is_number: bool) -> Table:
    """Among labels that are text, NA and the like may be classes."""
    column = table.readings[name]
    is_number = is_number or (column.mostly_numeric and bool((column.numeric | column.missing).all()))
    missing = column.missing if is_number else column.spread(column.distinct == "")
    if missing.all():
        raise ValueError(f"{table.path}: the column {name!r} is empty. Set label to the one to predict.")
    if not missing.any():
        return table
    rows = f"{missing.sum():,} of {len(missing):,} rows (row {some(table.rows[missing])})"
    notify(table.path, f"{rows} have no {name!r}, and are left out.")
    return table.select(~missing)


def read_target(table: Table, name: str) -> np.ndarray:
    values = table.numbers(name, "Mend it, or set label to a column of numbers. For classes, leave out task.")
    report_far(table.path, repr(name), values, table.rows, usual_range(values))
    return values


def class_names(table: Table, name: str, is_stated: bool) -> np.ndarray:
    """The class of each distinct text. Whole numbers lose their decimals, so that 1 and 1.0 are one class."""
    column = table.readings[name]
    kinds = spellings(table, name)
    labels = kinds.to_numpy(object)
    mostly_numbers = bool(column.numeric.all())
    if (echoes := column.spread(kinds == name)).any():
        alike = [(other.cells[echoes] == title).to_numpy() for title, other in table.readings.items()]
        if np.all(alike, axis=0).any():
            raise table.error(name, echoes, "repeats the header. Delete the row.")
    if mostly_numbers and ((values := table.numbers(name)) % 1 == 0).all():
        numbers = np.empty(len(kinds))
        numbers[column.codes] = values
        spelt = kinds.str.replace(r"[.,]0+$", "", regex=True).nunique()
        if not (spelt > len(set(numbers)) or kinds.str.match("0[0-9]").any()):  # which are codes
            labels = np.array([f"{number + 0:.0f}" for number in numbers], dtype=object)
    distinct = pd.unique(labels).tolist()
    if len(distinct) > max(FEW, len(table.rows) // 2):
        raise ValueError(
            f"{table.path}: the column {name!r} has {len(distinct):,} different values in "
            f"{len(table.rows):,} rows, so it is hardly a class. Set label to the column of classes."
            + (f" {AS_A_NUMBER}." if mostly_numbers else "")
        )
    if mostly_numbers and not is_stated and (len(distinct) > FEW or (values % 1).any()):
        raise ValueError(
            f"{table.path}: the label {name!r} looks like a measurement, with {len(distinct):,} different "
            f"values. {AS_A_NUMBER}. If they are classes, set task to 'classification'; if the classes are "
            "in another column, set label."
        )
    if missing_marks := [text for text in distinct if text.casefold() in MISSING]:
        notify(table.path, f"the label {some(missing_marks)} is taken as a class, not as a missing value.")
    return labels
