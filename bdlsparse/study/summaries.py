"""Means over seeds, with their intervals."""

from collections.abc import Sequence

import pandas as pd

from .intervals import Quantity


def summary(
    rows: pd.DataFrame,
    measure: str | Sequence[str],
    by: str | Sequence[str] = ("method", "chains", "level", "T"),
    *,
    minus: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """For each group of `rows`: a measure's mean, `low` and `high` for its 95% interval, and the `seeds`.

    The interval is the scorecard's, and is unbounded for one seed. A list of measures gives their means
    alone.

    >>> rows = pd.DataFrame({"method": "mine", "seed": [0, 1, 2], "nll": [0.30, 0.31, 0.32]})
    >>> summary(rows, "nll", by="method").round(3).to_dict("records")
    [{'nll': 0.31, 'low': 0.285, 'high': 0.335, 'seeds': 3}]

    Args:
        by: the columns that make a group. Within one, each seed may have only one row.
        minus: rows to subtract from those of their group, paired by seed and test example.
    """
    keys = [by] if isinstance(by, str) else list(by)
    if not isinstance(measure, str):
        each = [summary(rows, name, keys, minus=minus) for name in measure]
        return pd.concat([table.iloc[:, 0] for table in each], axis="columns").assign(seeds=each[0]["seeds"])
    groups = _quantities(rows, measure, keys)
    if minus is not None:
        others = _quantities(minus, measure, keys)
        groups = {key: groups[key] - others[key] for key in groups if key in others}
    if not groups:
        raise ValueError("There are no rows to sum up. Check the filter that made this table.")
    intervals = [(*key, *quantity.interval()) for key, quantity in groups.items()]
    return pd.DataFrame(intervals, columns=[*keys, measure, "low", "high", "seeds"]).set_index(keys)


def _quantities(rows: pd.DataFrame, measure: str, keys: list[str]) -> dict[tuple, Quantity]:
    if rows.duplicated([*keys, "seed"]).any():
        raise ValueError(f"Some rows of one seed have the same {keys}. Filter them, or add a column to by.")
    return {key: Quantity.of(group, measure) for key, group in rows.groupby(keys, dropna=False)}
