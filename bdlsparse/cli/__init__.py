"""The `bdlsparse` command: a thin driver of papermill and jupyter-book."""

import argparse
import sys
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ..version import __version__

FAILED, BAD_USAGE, INTERRUPTED, TERMINATED = 1, 2, 130, 143
FOR_TABLES = "..tables.commands"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments, argparse.Namespace(started=time.monotonic()))
    try:
        return _execute(options)
    except KeyboardInterrupt:
        resuming = "" if options.module == FOR_TABLES else " The same command continues from the cache."
        print(f"bdlsparse: interrupted.{resuming}", file=sys.stderr)
        return INTERRUPTED


def _execute(options: argparse.Namespace) -> int:
    from ..method.common.checks import UsageError
    from .chapters import ChapterError  # only now, since PyTorch takes seconds to load

    module = options.module if getattr(options, "minutes", None) is None else ".timed_record"
    command = getattr(import_module(module, __name__), options.command)
    try:
        return 0 if command(options) else FAILED
    except (ChapterError, ValueError, OSError, ImportError) as error:
        print(f"bdlsparse: {error}", file=sys.stderr)
        return BAD_USAGE if isinstance(error, UsageError) else FAILED


def _bound(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor 'none'") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="bdlsparse",
        description="Fit, predict and export; run the book's chapters, record results, and build the book.",
        epilog="Exit codes: 0 done, 1 something failed, 2 bad arguments, 130 interrupted.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    notebooks = argparse.ArgumentParser(add_help=False)
    notebooks.add_argument(
        "--profile",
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
    records.add_argument("--records", type=Path, help="default: the package's own tables")
    cache = argparse.ArgumentParser(add_help=False)
    cache.add_argument(
        "--cache-dir", type=Path, help="the cache of runs; verify starts from an empty one without it"
    )

    commands = {
        "run": (".commands", [batch, output], "Execute chapters for each data set and seed."),
        "estimate": (".commands", [batch], "Say how long the runs that are not cached will take here."),
        "record": (
            ".commands",
            [batch, output, records],
            "Execute chapters' live parts, and record the results.",
        ),
        "verify": (".commands", [records, cache], "Compute a recorded row again, and compare the two."),
        "cache": (".commands", [cache], "Say where the cache is and what it holds, or add networks to it."),
        "book": (".book", [notebooks], "Execute every chapter, and build the book into _build/html."),
        "fit": (FOR_TABLES, [], "Learn a posterior from every row of a table, and save it."),
        "predict": (FOR_TABLES, [], "Write the label, probabilities and uncertainty of each raw example."),
        "export": (FOR_TABLES, [], "Write a saved ensemble as one file that predicts without Python."),
    }
    added = {}
    for name, (module, shared, summary) in commands.items():
        added[name] = subparsers.add_parser(name, parents=shared, help=summary, description=summary)
        added[name].set_defaults(module=module, command=name)
    added["record"].add_argument(
        "--replace", action="store_true", help="overwrite rows that are already there"
    )
    added["record"].add_argument(
        "--minutes",
        type=float,
        help="work down the four experiments, without notebooks, and stop in this time",
    )
    added["record"].add_argument(
        "--networks",
        type=Path,
        metavar="FOLDER",
        help="with --minutes: where trained networks and checkpoints are kept (default: networks)",
    )
    added["verify"].add_argument("row", help="the id of a row of recorded_results()")
    added["verify"].add_argument("--data-dir", help="where the data set is")
    added["cache"].add_argument(
        "--add", type=Path, metavar="FOLDER", help="trained networks, such as the checkout's folder networks"
    )
    added["book"].add_argument("--update", action="store_true", help="also refresh the outputs in notebooks/")
    fit = added["fit"].add_argument
    fit("data", type=Path, help="a table (CSV, Excel or Parquet), an .npz, or a folder of class folders")
    fit("--label", help="the column to predict (default: the one named label, class or target, or the last)")
    fit("--task", choices=["classification", "regression"], help="regression predicts the label as a number")
    fit("--out", type=Path, help="default: the data's name with .safetensors, in this folder")
    fit("--ignore", nargs="+", action="extend", default=[], metavar="COLUMN", help="columns to leave out")
    fit("--categorical", nargs="+", action="extend", default=[], metavar="COLUMN", help="columns of codes")
    fit("--no-header", dest="header", action="store_false", help="the first row is data")
    fit("--channels", choices=["first", "last"], help="for an .npz whose shape does not show which")
    fit("--image-size", type=int, help="the side to which images are resized")
    fit(
        "--bounds",
        nargs=2,
        type=_bound,
        metavar=("LOWEST", "HIGHEST"),
        help="the values that the label cannot pass, such as 0 100 or 0 none (default: what the data show)",
    )
    fit("--jobs", type=int, default=-1, help="how many chains run at once (default: one for each core)")
    fit("--max-kilobytes", type=float, help="the flash that the posterior may take as a C file")
    fit("--effort", type=float, default=1.0, help="multiplies the length of every chain (1)")
    fit("--seed", type=int, default=0, help="(0)")
    predict = added["predict"].add_argument
    predict("ensemble", type=Path, help="a file from Ensemble.save")
    predict("input", type=Path, help="raw examples of the kind that it was trained on")
    predict(
        "--out", type=Path, help="a .csv, .tsv, .xlsx or .parquet to write (default: CSV on standard output)"
    )
    for add in (fit, predict):
        add(
            "--decimal", choices=[".", ","], metavar="MARK", help="a table's decimal mark, if it is ambiguous"
        )
        add("--encoding", help="a table's encoding, if it is not UTF-8, UTF-16 or Windows-1252")
    predict(
        "--level", type=float, default=0.9, help="the probability that a regression's interval holds (0.9)"
    )
    added["export"].add_argument("ensemble", type=Path, help="a file from Ensemble.save")
    added["export"].add_argument("out", type=Path, help="the file to write: .onnx or, for an MLP, .c")
    added["export"].add_argument("--prefix", default="bdlsparse", help="of every name in a C file")
    added["export"].add_argument("--level", type=float, default=0.9, help="of the interval in ONNX (0.9)")
    return parser
