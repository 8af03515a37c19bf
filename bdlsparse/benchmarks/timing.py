"""Timing implementations against each other, fairly, on a machine whose speed drifts."""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
import threadpoolctl
import torch

from ..method.common.progress import progress_bar
from ..study import Study, offer
from ..study.provenance import code_version, hardware

Candidate = tuple[str, str, float]  # the implementation, the kind of mask, and the sparsity in percent
SHORTEST_TIMING_SECONDS = 0.02
_TABLES = {"ResNet20 SGD": "resnet_timings", "HMC gradient": "hmc_timings", "exported": "export_timings"}


@contextmanager
def cores(count: int) -> Iterator[None]:
    """Limit PyTorch, the kernels and NumPy's BLAS alike."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        with threadpoolctl.threadpool_limits(count):
            yield
    finally:
        torch.set_num_threads(before)


def race(
    work: str,
    baselines: Mapping[Candidate, Callable[[], Any]],
    others: Mapping[Candidate, Callable[[], Any]],
    *,
    rounds: int,
    units: int = 1,
) -> pd.DataFrame:
    """Time every call on one core, in turns, after a round of warm-up.

    Each round's speed-up is against the fastest baseline of that same round, so that slow spells of the
    machine cancel. `seconds` is the median over rounds, for each of the `units` of work in a call.
    """
    calls = {**baselines, **others}
    repeats = dict.fromkeys(calls, 1)
    times = np.empty((rounds + 1, len(calls)))
    with cores(1), progress_bar(work, times.size, unit="call") as bar:
        for turn in range(rounds + 1):
            for index, (candidate, call) in enumerate(calls.items()):
                if turn > 0 and times[turn - 1, index] < SHORTEST_TIMING_SECONDS:
                    repeats[candidate] = math.ceil(SHORTEST_TIMING_SECONDS / _time(call, 2))
                times[turn, index] = _time(call, repeats[candidate])
                bar.update()
    warm = times[1:] / units
    speed_ups = warm[:, : len(baselines)].min(axis=1, keepdims=True) / warm
    table = pd.DataFrame(list(calls), columns=["implementation", "mask", "level"])
    return table.assign(
        work=work,
        seconds=np.median(warm, axis=0),
        speed_up=np.median(speed_ups, axis=0),
        speed_ups=speed_ups.T.tolist(),
    )


def offer_timings(
    study: Study, races: Iterable[pd.DataFrame], settings: str, folder: str | None = None
) -> pd.DataFrame:
    """Rows from `race` as one table, with their origin. It also passes them to `offer`."""
    timings = pd.concat(races, ignore_index=True).assign(
        dataset=study.dataset, profile=study.profile.name, seed=study.seed, train_cases=len(study.data.train),
        settings=settings, version=code_version(),
    )  # fmt: skip
    timings["hardware"] = timings.get("hardware", pd.Series(None, timings.index, str)).fillna(hardware())
    for name, rows in timings.groupby(timings["work"].map(_TABLES).fillna("timings")):
        offer(name, rows.dropna(axis="columns", how="all"), folder)
    return timings


def speed_ups(timings: pd.DataFrame) -> pd.DataFrame:
    """A column for each sparsity: the rounds' median speed-up and, in brackets, the lowest and highest."""

    def with_spread(rounds: pd.Series) -> str:
        ratios = np.concatenate(rounds.tolist())
        return f"{np.median(ratios):.1f}× ({ratios.min():.1f}–{ratios.max():.1f})"

    telling = [name for name in ("hardware", "work", "implementation", "mask") if timings[name].nunique() > 1]
    return timings.pivot_table("speed_ups", telling or ["work"], "level", aggfunc=with_spread)


def _time(call: Callable[[], Any], repeats: int) -> float:
    started = time.perf_counter()
    for _ in range(repeats):
        call()
    return (time.perf_counter() - started) / repeats
