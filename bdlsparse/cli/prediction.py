"""Using a saved ensemble: predicting raw input with it, and exporting it."""

import csv
import re
import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from ..common.files import check_apart, write_atomically
from ..data import DataWarning
from ..posterior.ensemble import Ensemble
from .chapters import UsageError

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def predict(options: Namespace) -> bool:
    """Write the prediction and its uncertainty for each case of a table, array or folder of images."""
    out = options.out
    if out:
        _check_output("--out", out, options.ensemble, options.input)
    ensemble = Ensemble.load(options.ensemble)
    with _plain_notices():
        table = ensemble.predict_file(
            options.input, decimal=options.decimal, encoding=options.encoding, level=options.level
        )
    text = as_csv(table)
    if out:
        write_atomically(out, text.encode("utf-8-sig", "replace"))  # Excel needs the mark to see UTF-8
    else:
        sys.stdout.write(text)
    return True


def export(options: Namespace) -> bool:
    _check_output("The export", options.out, options.ensemble)
    with _plain_notices():
        Ensemble.load(options.ensemble).export(options.out)
    return True


def _check_output(name: str, out: Path, *inputs: Path) -> None:
    try:
        check_apart(name, out, *inputs)
    except ValueError as error:
        raise UsageError(str(error)) from error


@contextmanager
def _plain_notices() -> Iterator[None]:
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as notices:
        yield
    for notice in notices:
        print(f"bdlsparse: {notice.message}", file=sys.stderr)


def as_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def as_text(cell: str) -> str:
        return f"'{cell}" if _FORMULA.match(cell) and not _NUMBER.fullmatch(cell) else cell

    table = table.reset_index()
    guarded = {name: table[name].map(as_text) for name in ("file", "label") if name in table}
    # Quoted, because a spreadsheet that splits at semicolons would find a new cell inside a name.
    digits = 12 if "mean" in table else 6  # a target may be far larger than its spread
    rounded = table.assign(**guarded).map(
        lambda cell: float(f"{cell:.{digits}g}") if isinstance(cell, float) else cell
    )
    return rounded.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
