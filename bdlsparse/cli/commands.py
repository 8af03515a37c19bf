"""The commands that run chapters. Each returns whether all went well."""

import json
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ..method.common.checks import UsageError
from ..method.common.files import default_folder
from ..study import records
from ..study.execution import networks
from ..study.execution.cache import Cache
from ..study.execution.estimate import ESTIMATE_VARIABLE
from ..study.verification import recompute
from .chapters import ChapterError, Execution, plan


def for_each(executions: Sequence[Execution], work: Callable[[Execution], None], at_once: int = 1) -> bool:
    """One failure does not stop a batch, but does decide its exit code."""

    def attempt(execution: Execution) -> bool:
        print(f"{execution.name} ...", flush=True)
        started = time.monotonic()
        try:
            work(execution)
        except ChapterError as error:
            print(f"bdlsparse: {error}", file=sys.stderr)
            return False
        print(f"{execution.name} took {_duration(time.monotonic() - started)}", flush=True)
        return True

    with ThreadPoolExecutor(at_once) as pool:
        outcomes = list((pool.map if at_once > 1 else map)(attempt, executions))
    return all(outcomes)


def run(options: Namespace) -> bool:
    executions = plan(options, options.chapters, options.dataset, options.seed)
    return for_each(executions, lambda execution: execution.execute(options.out / f"{execution.name}.ipynb"))


def estimate(options: Namespace) -> bool:
    seconds: dict[str, float] = {}
    workers = 1
    for execution in (part for whole in _with_live_parts(options) for part in whole.by_part()):
        with tempfile.TemporaryDirectory() as scratch:
            execution.execute(Path(scratch, "out.ipynb"), execution.live_part(), {ESTIMATE_VARIABLE: scratch})
            for path in Path(scratch).glob("*.json"):
                report = json.loads(path.read_text())
                before = sum(seconds.values())
                workers = report["workers"]
                seconds |= {key: max(value, seconds.get(key, 0)) for key, value in report["seconds"].items()}
                print(
                    f"{execution.name}: {_duration((sum(seconds.values()) - before) / workers)} more",
                    flush=True,
                )
    total = _duration(sum(seconds.values()) / workers)
    print(
        f"In all: {len(seconds):,} runs, about {total} on {workers} worker(s). "
        "Predictions, diagnostics, benchmarks and the runs that follow a tuning come on top."
    )
    return True


def record(options: Namespace) -> bool:
    def work(execution: Execution) -> None:
        with records.recording(options.records or records.RECORDS_FOLDER, replace=options.replace) as counts:
            execution.execute(options.out / f"{execution.name}.ipynb", execution.live_part())
        for table, (new, known) in counts.items():
            print(
                f"  {table}: {new} rows added, {known} {'replaced' if options.replace else 'already there'}"
            )

    return for_each(_with_live_parts(options), work)


def verify(options: Namespace) -> bool:
    names = ("metrics", "frontier", "grid", "budget")
    tables = (records.recorded_table(name, options.records, variants=True) for name in names)
    row = next((row for table in tables for _, row in table[table["id"] == options.row].iterrows()), None)
    if row is None:
        raise UsageError(f"No row has the id {options.row!r}. The ids are in bdlsparse.recorded_results().")
    print(", ".join(f"{name} {row[name]}" for name in records.IDENTITY["metrics"]), flush=True)
    with tempfile.TemporaryDirectory() as empty:
        comparison = recompute(row, options.data_dir, options.cache_dir or Path(empty))
    print(comparison.to_string(float_format="{:.6f}".format))
    return bool(comparison["agrees"].all())


def cache(options: Namespace) -> bool:
    folder = options.cache_dir or default_folder("runs")
    if options.add:
        print(
            "{} networks added, {} already there".format(*networks.add_to_cache(Cache(folder), options.add))
        )
    sizes = Cache(folder).sizes()
    print(folder)
    for kind, (files, size) in sizes.items():
        print(f"  {kind:<11}{files:>6} files {size / 1e6:>10.1f} MB")
    return True


def _with_live_parts(options: Namespace) -> list[Execution]:
    executions = plan(options, options.chapters, options.dataset, options.seed)
    without = {execution.notebook.stem for execution in executions if execution.live_part() is None}
    if without and options.chapters:
        raise UsageError(
            f"{', '.join(sorted(without))}: no cell is tagged 'recorded', so there is no live part."
        )
    return [execution for execution in executions if execution.notebook.stem not in without]


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"
