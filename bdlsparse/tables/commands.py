"""A saved ensemble: fitting it, predicting raw input with it, and exporting it."""

import sys
import warnings
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ..method.common.checks import UsageError
from ..method.common.files import check_apart, check_replaceable
from ..method.data.split import Data
from ..method.data.target import Target
from ..method.data.warnings_and_limits import DataWarning
from ..method.posterior import tensor_files
from ..method.posterior.ensemble import Ensemble
from . import answer_files
from .reading.datasets import NO_TEST_PART
from .reading.loading import load_data

READING = (
    "label",
    "task",
    "ignore",
    "categorical",
    "decimal",
    "encoding",
    "header",
    "channels",
    "image_size",
)


def fit(options: Namespace) -> bool:
    from .model.fitting import fit_posterior  # scikit-learn is slow to import
    from .model.plan import plan_for

    name = Path(options.data.resolve().name.removesuffix(".gz")).stem
    out = (options.out or Path(f"{name}.safetensors")).expanduser()
    with _as_usage():  # now, and not after the sampling
        check_apart("--out", out, options.data)
        check_replaceable(out, "a saved ensemble", partial(tensor_files.holds, "ensemble"))
        if out.is_dir():
            raise ValueError(f"--out names the folder {out}. Name a file, such as {name}.safetensors.")
    with _plain_notices():
        data = load_data(
            options.data, test_fraction=NO_TEST_PART, **{each: vars(options)[each] for each in READING}
        )
    if options.bounds:
        with _as_usage():
            data = _within_bounds(data, options.bounds)
    target = data.train.target
    aim = f"{len(data.classes):,} classes"
    if target:
        aim = f"the number {target.name!r}" + ("" if target.shift is None else ", on the log scale")
    elif data.source == "table":
        aim += f" of {data.preprocessing.unused[0]!r}"  # type: ignore[union-attr]
    plan = plan_for(data, options.max_kilobytes, options.effort)
    print(f"Learning {aim}, from {len(data.train):,} examples.\n{plan}.", flush=True)
    with _plain_notices():
        posterior = fit_posterior(
            data,
            max_kilobytes=options.max_kilobytes,
            effort=options.effort,
            n_jobs=options.jobs,
            seed=options.seed,
        )
    posterior.save(out)
    print(f"Saved {out}.")
    return True


def _within_bounds(data: Data, bounds: tuple[float | None, float | None]) -> Data:
    if not data.train.target:
        raise ValueError("--bounds is for a number. Add --task regression, or leave it out.")
    target = Target.of(data.train.y, data.train.target.name, bounds=bounds)
    return replace(data, train=replace(data.train, target=target))


def predict(options: Namespace) -> bool:
    """Write the prediction and its uncertainty for each example of a table, array or folder of images."""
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
        Ensemble.load(options.ensemble).export(options.out, prefix=options.prefix, level=options.level)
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
    for message in dict.fromkeys(str(notice.message) for notice in notices):
        print(f"bdlsparse: {message}", file=sys.stderr)
