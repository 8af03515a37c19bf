"""`bdlsparse record --minutes`: as much of the four experiments as the time allows. It needs no notebook."""

import _thread
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import product
from pathlib import Path
from threading import TIMEOUT_MAX, Event, Thread
from typing import Any

from ..method.common.checks import UsageError, check_choice, check_count
from ..method.common.files import default_folder
from ..study import Study, agenda, as_list, as_sparsities, default_profile, get_profile
from ..study.execution import networks
from ..study.execution.cache import Cache
from ..study.methods import PAPERS_METHODS
from ..study.records import RECORDS_FOLDER
from . import TERMINATED

OF_THE_STUDY = ("data_dir", "cache_dir", "workers", "scheduler", "device", "precision")
CLOSING_SECONDS = 10  # for stopping the workers and keeping the networks


def record(options: Namespace) -> bool:
    seconds = 60 * options.minutes
    deadline = options.started + seconds - min(CLOSING_SECONDS, seconds / 10)
    studies, parameters = _checked(options)
    methods = as_list(parameters.pop("methods", None), default=PAPERS_METHODS)
    if sparsities := as_list(parameters.get("sparsities")):
        methods = [method for method in methods if method != "Full" or 0 in sparsities]
        parameters["sparsities"] = [sparsity for sparsity in sparsities if sparsity]
    records = options.records or RECORDS_FOLDER
    kept = options.networks or options.root / "networks"
    cache = Cache(Path(parameters.get("cache_dir") or default_folder("runs")).expanduser())
    if networks.files_in(kept):
        networks.add_to_cache(cache, kept)
    to_go_on = f"The same command goes on; on another machine it needs {records} and {kept}."
    with _exiting_on_sigterm(to_go_on), _time_limit(deadline) as expired:
        for part, (dataset, profile, seed) in product((agenda.headline, agenda.the_rest), studies):
            study = Study(dataset, profile, seed, **parameters, checkpoint_seconds=0)  # after every epoch
            pools = [pool for pool in part(study) if pool[0].method in methods]
            if pools and not options.replace:
                pools = agenda.not_on_record(study, pools, records)
            with (
                networks.Keeper(cache, study, pools, kept) as keeper,
                closing(agenda.record_each(study, pools, records, options.replace)) as finished,
            ):
                for pool, row in finished:
                    keeper.release(pool)
                    print(_in_words(row), flush=True)
    print(f"The time is up. {to_go_on}" if expired.is_set() else "All of that is on record.")
    return True


def _checked(options: Namespace) -> tuple[list[tuple[str, str, int]], dict[str, Any]]:
    profile = options.profile or default_profile()
    parameters = dict(options.parameter)
    datasets, seeds = as_list(",".join(options.dataset)), as_list(",".join(options.seed))
    try:
        if not options.minutes > 0:
            raise ValueError(f"--minutes must be above 0, not {options.minutes:g}. For no limit, pass inf.")
        if options.chapters:
            raise ValueError(
                "--minutes works down all four experiments, so name no chapter. To narrow it, pass -p "
                "methods or -p sparsities."
            )
        if not (datasets and seeds):
            raise ValueError("--dataset or --seed is empty. Give it a value, or leave it out.")
        for name in parameters:
            check_choice("parameter", name, (*OF_THE_STUDY, "methods", "sparsities"))
        for method in as_list(parameters.get("methods")):
            check_choice("method", method, PAPERS_METHODS)
        for dataset, seed in product(datasets, seeds):
            check_count("A seed", seed, minimum=0)
            get_profile(profile, dataset)
        as_sparsities(parameters.get("sparsities"))
    except ValueError as error:
        raise UsageError(str(error)) from error
    return list(product(datasets, [profile], seeds)), parameters


def _in_words(row: Any) -> str:
    inference = f"SGHMC at T = {row['temperature']:.3g}" if row["inference"] == "SGHMC" else row["inference"]
    return (
        f"{row['dataset']}, seed {row['seed']}: {row['chains']} × {row['method']} at {row['sparsity']:.1%}, "
        f"{inference}: NLL {row['nll']:.3f}"
    )


@contextmanager
def _exiting_on_sigterm(advice: str) -> Iterator[None]:
    """By default SIGTERM ends Python on the spot. An exception lets the block save its work first."""

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a second one must not interrupt the saving
        print(f"bdlsparse: terminated. {advice}", file=sys.stderr)
        raise SystemExit(TERMINATED)

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


class _TimeIsUp(BaseException):
    """No `except Exception` may swallow it."""


@contextmanager
def _time_limit(deadline: float) -> Iterator[Event]:
    """End the block at that `time.monotonic()`, as Ctrl-C would. The event then says whether it did."""
    expired, ended = Event(), Event()

    def wait() -> None:
        if not ended.wait(min(deadline - time.monotonic(), TIMEOUT_MAX)):
            expired.set()
            _thread.interrupt_main()

    def stop(*_: object) -> None:
        raise _TimeIsUp if expired.is_set() else KeyboardInterrupt

    before = signal.signal(signal.SIGINT, stop)
    watch = Thread(target=wait, daemon=True)
    try:
        watch.start()
        yield expired
    except _TimeIsUp:
        pass
    finally:
        ended.set()
        watch.join()
        signal.signal(signal.SIGINT, before)
