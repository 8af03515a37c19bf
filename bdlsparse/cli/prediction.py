"""Using a saved ensemble: predicting raw input with it, and exporting it."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..common.files import check_apart
from ..data import DataWarning
from ..posterior.ensemble import Ensemble
from . import answer_files
from .chapters import UsageError


def predict(options: Namespace) -> bool:
    """Write the prediction and its uncertainty for each case of a table, array or folder of images."""
    out = options.out
    if out:
        with _as_usage():
            check_apart("--out", out, options.ensemble, options.input)
            answer_files.check_output(out)
    with _explaining_memory(options.input), _plain_notices():
        table = Ensemble.load(options.ensemble).predict_file(
            options.input, decimal=options.decimal, encoding=options.encoding, level=options.level
        )
        if out:
            answer_files.write(out, table)
        else:
            sys.stdout.writelines(answer_files.as_text(table))
    return True


def export(options: Namespace) -> bool:
    with _as_usage():
        check_apart("The export", options.out, options.ensemble)
    with _plain_notices():
        Ensemble.load(options.ensemble).export(options.out, prefix=options.prefix)
    return True


@contextmanager
def _as_usage() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise UsageError(str(error)) from error


@contextmanager
def _explaining_memory(source: Path) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        if isinstance(error, RuntimeError) and "allocate memory" not in str(error):  # as PyTorch says it
            raise
        raise OSError(
            f"There is not enough memory to predict {source}. Split it into smaller files."
        ) from error


@contextmanager
def _plain_notices() -> Iterator[None]:
    with warnings.catch_warnings(record=True, action="always", category=DataWarning) as notices:
        yield
    for notice in notices:
        print(f"bdlsparse: {notice.message}", file=sys.stderr)
