"""Handing runs to a pool as soon as their parents are finished."""

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from ...method.common.progress import progress_bar
from ..runs import Run, with_ancestors
from . import pools
from .pools import Job, Slot
from .worker import Worker, prediction_key

# Starting a process takes about this long, so less work than this is done on the spot.
WORTH_A_PROCESS_SECONDS = 5
BAR_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed} gone, {remaining} to go"


class DivergenceWarning(UserWarning):
    """A run diverged. It and the runs that need it are left out; all others are kept."""


class Scheduler:
    def __init__(self, worker: Worker, workers: int, dask: Any) -> None:
        self.worker, self.workers, self.dask = worker, workers, dask
        self.diverged: dict[str, Run] = {}

    def is_lost(self, run: Run) -> bool:
        """Whether `run`, or a run that it needs, diverged."""
        lost = self.diverged
        return any(step.key in lost and step.samples >= lost[step.key].samples for step in run.lineage())

    def survivors(self, runs: Iterable[Run]) -> tuple[Run, ...]:
        return tuple(run for run in runs if not self.is_lost(run))

    def epochs_left(self, runs: Iterable[Run]) -> dict[Run, int]:
        """What is missing from the cache, parents first."""
        cache = self.worker.cache
        unfinished = (run for run in runs if not self.is_lost(run) and cache.epochs_left(run))
        left = {run: cache.epochs_left(run) for run in with_ancestors(unfinished).values()}
        return {run: epochs for run, epochs in left.items() if epochs}

    def compute(self, runs: Sequence[Run], ensembles: Sequence[Sequence[Run]] = ()) -> None:
        """Put the runs, and then the ensembles' predictions, into the cache."""
        total = sum(self._run_costs(runs).values()) + sum(self._prediction_costs(ensembles).values())
        if not total:
            return
        with self._pool(total, runs[0]) as slots, _bar(total) as bar:
            # If a long chain diverges, a second pass finds out whether its shorter versions are sound.
            while costs := self._run_costs(runs):
                list(self._drain(_longest_line_first(costs), slots, bar))
            list(self._drain(_longest_line_first(self._prediction_costs(ensembles)), slots, bar))

    def as_finished(self, ensembles: Sequence[tuple[Run, ...]]) -> Iterator[tuple[Run, ...]]:
        """Compute the ensembles, giving the earlier ones the workers first, and yield each as it ends."""
        runs = {run.key: (run, cost) for run, cost in self._run_costs(sum(ensembles, ())).items()}
        costs: dict[Job, float] = {}
        for members in ensembles:
            costs |= dict(runs[key] for key in with_ancestors(members) if key in runs)
            costs[members] = _prediction_cost(members)
        if costs:
            with self._pool(sum(costs.values()), ensembles[0][0]) as slots, _bar(sum(costs.values())) as bar:
                yield from (job for job in self._drain(costs, slots, bar) if isinstance(job, tuple))

    def _run_costs(self, runs: Iterable[Run]) -> dict[Run, float]:
        return {run: epochs * run.rough_epoch_seconds() for run, epochs in self.epochs_left(runs).items()}

    def _prediction_costs(self, ensembles: Iterable[Sequence[Run]]) -> dict[Job, float]:
        return {
            runs: _prediction_cost(runs)
            for runs in map(self.survivors, ensembles)
            if runs and self.worker.cache.header("prediction", prediction_key(runs)) is None
        }

    @contextmanager
    def _pool(self, seconds: float, run: Run) -> Iterator[list[Slot]]:
        worker = self.worker
        if self.dask is None and (self.workers == 1 or seconds < WORTH_A_PROCESS_SECONDS):
            yield pools.this_process(worker)
            return
        local = self.dask is None
        with (
            pools.child_processes(worker, self.workers)
            if local
            else pools.dask_cluster(worker, self.dask) as slots
        ):
            assert worker.data is not None
            worker.cache.share_data(run.setup.data, worker.data)
            yield slots

    def _drain(self, costs: Mapping[Job, float], slots: list[Slot], bar: Any) -> Iterator[Job]:
        """Start the jobs in order, each once the runs that it needs are done. Yields each as it ends."""
        waiting, idle = list(costs), list(slots)
        unfinished = {job.key for job in costs if isinstance(job, Run)}
        running: dict[Future[str | None], tuple[Job, Slot]] = {}
        while waiting or running:
            ended = []
            for job in list(waiting):
                needs = job.lineage()[:-1] if isinstance(job, Run) else job
                if idle and not any(run.key in unfinished for run in needs):
                    waiting.remove(job)
                    if sound := self.survivors([job] if isinstance(job, Run) else job):
                        slot = idle.pop()
                        running[slot(job if isinstance(job, Run) else sound)] = job, slot
                    else:
                        ended.append(job)
            for future in pools.first_finished(running):
                job, slot = running.pop(future)
                idle.append(slot)
                ended.append(job)
                if (message := future.result()) and isinstance(job, Run):
                    self.diverged[job.key] = job
                    warnings.warn(f"{job} is left out. {message}", DivergenceWarning, stacklevel=4)
            unfinished -= {job.key for job in ended if isinstance(job, Run)}
            bar.update(min(sum(costs[job] for job in ended), bar.total - bar.n))
            yield from ended


def _bar(seconds: float) -> AbstractContextManager[Any]:
    return progress_bar("Runs", seconds, bar_format=BAR_FORMAT, smoothing=0, miniters=0)


def _prediction_cost(runs: Iterable[Run]) -> float:
    return sum(run.samples * run.rough_epoch_seconds() for run in runs) / 12


def _longest_line_first(costs: Mapping[Any, float]) -> dict[Job, float]:
    """Order jobs by the work that waits on them, so that no rounds of pruning run alone at the end."""
    behind: dict[str, float] = {}
    urgency = dict(costs)
    for job in reversed(list(costs)):
        if isinstance(job, Run):
            urgency[job] += behind.get(job.key, 0)
            if job.parent:
                behind[job.parent.key] = max(behind.get(job.parent.key, 0), urgency[job])
    return {job: costs[job] for job in sorted(costs, key=lambda job: -urgency[job])}
