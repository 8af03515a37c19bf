"""The `bdlsparse` command: a thin driver of papermill and jupyter-book."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

from ..study.profiles import default_profile
from ..study.records import RECORDS_FOLDER
from ..version import __version__
from . import book, commands, prediction
from .chapters import ChapterError, UsageError

FAILED, BAD_USAGE, INTERRUPTED = 1, 2, 130


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        return 0 if options.command(options) else FAILED
    except (ChapterError, ValueError, OSError, ImportError) as error:
        print(f"bdlsparse: {error}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, UsageError) else FAILED
    except KeyboardInterrupt:
        print("bdlsparse: interrupted. The same command continues from the cache.", file=sys.stderr)
        return INTERRUPTED


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bdlsparse",
        description="Run the book's chapters in batches, record their results, build the book, and predict.",
        epilog="Exit codes: 0 done, 1 something failed, 2 bad arguments, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    notebooks = argparse.ArgumentParser(add_help=False)
    notebooks.add_argument(
        "--profile",
        default=default_profile(),
        help="smoke, quick (the default), paper or, for CIFAR, reduced or short",
    )
    notebooks.add_argument(
        "-p", "--parameter", nargs=2, action="append", default=[], metavar=("NAME", "VALUE"),
        help="a notebook parameter, such as -p workers 4; may be repeated",
    )  # fmt: skip
    notebooks.add_argument("--root", type=Path, default=Path(), help="the checkout (default: this folder)")

    batch = argparse.ArgumentParser(add_help=False, parents=[notebooks])
    batch.add_argument(
        "chapters", nargs="*", metavar="CHAPTER", help="notebook names or paths (default: all)"
    )
    batch.add_argument("--dataset", nargs="+", default=["fmnist"], help="any of fmnist, cifar10, cifar100")
    batch.add_argument("--seed", nargs="+", default=["0"], help="one or more seeds (default: 0)")

    output = argparse.ArgumentParser(add_help=False)
    output.add_argument(
        "--out", type=Path, default=Path("runs"), help="for executed notebooks (default: runs)"
    )
    records = argparse.ArgumentParser(add_help=False)
    records.add_argument(
        "--records", type=Path, default=RECORDS_FOLDER, help="default: the package's own tables"
    )
    cache = argparse.ArgumentParser(add_help=False)
    cache.add_argument("--cache-dir", type=Path, help="the cache of runs")

    parents = {
        commands.run: [batch, output],
        commands.estimate: [batch],
        commands.record: [batch, output, records],
        commands.verify: [records, cache],
        commands.cache: [cache],
        book.book: [notebooks],
        prediction.predict: [],
    }
    added = {}
    for command, shared in parents.items():
        name, summary = command.__name__, command.__doc__
        added[name] = subparsers.add_parser(name, parents=shared, help=summary, description=summary)
        added[name].set_defaults(command=command)
    added["record"].add_argument(
        "--replace", action="store_true", help="overwrite rows that are already there"
    )
    added["verify"].add_argument("row", help="the id of a row of recorded_results()")
    added["verify"].add_argument("--data-dir", help="where the data set is")
    added["cache"].add_argument(
        "--add", type=Path, metavar="FOLDER", help="trained networks, such as the checkout's folder networks"
    )
    added["book"].add_argument("--update", action="store_true", help="also refresh the outputs in notebooks/")
    predict = added["predict"].add_argument
    predict("ensemble", type=Path, help="a file from Ensemble.save")
    predict("input", type=Path, help="raw cases of the kind that it was trained on")
    predict("--out", type=Path, help="the CSV file to write (default: standard output)")
    predict(
        "--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark, if it is ambiguous"
    )
    predict("--encoding", help="a table's encoding, if it is not UTF-8, UTF-16 or Windows-1252")
    return parser
