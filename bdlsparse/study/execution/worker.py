"""Computing one run or one prediction. The same code serves in this process, in a child, and under Dask."""

import functools
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...common.stopwatch import Stopwatch
from ...data import Data
from ...masks import Mask
from ...posterior.chain import Chain
from ...posterior.ensemble import Ensemble
from ...posterior.storage import Stored
from ...training.trajectory import DivergenceError, Trajectory
from ..runs import Run, hash_of
from ..starts import start_of
from .cache import Cache

_shared_data = functools.lru_cache(maxsize=1)(Cache.read_data)


def prediction_key(runs: Sequence[Run]) -> str:
    return hash_of([(run.key, run.samples) for run in runs])


@contextmanager
def reproducibly() -> Iterator[None]:
    """One thread and no racing GPU kernels: sums then run in one order, however many workers there are."""
    threads, cudnn = torch.get_num_threads(), torch.backends.cudnn
    deterministic, cudnn.deterministic = cudnn.deterministic, True
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        cudnn.deterministic = deterministic


@dataclass(frozen=True)
class Worker:
    cache: Cache
    device: str
    checkpoint_seconds: float
    data: Data | None = None  # without it, the cache's copy is read

    def attempt(self, job: Run | tuple[Run, ...]) -> str | None:
        """Put a run, or the prediction of several, into the cache. Returns the message if it diverges."""
        try:
            if isinstance(job, Run):
                self.chain(job)
            else:
                self.prediction(job)
        except DivergenceError as error:
            return str(error)
        return None

    def chain(self, run: Run) -> Chain:
        """The result of `run`: from the cache, continued from a checkpoint, or computed afresh."""
        if finished := _finished(self.cache.read_run(run), run):
            return finished
        with self.cache.claim("run", run.key), reproducibly():
            stored = self.cache.read_run(run)  # another process may have worked on it meanwhile
            if finished := _finished(stored, run):
                return finished
            trajectory = self._start(run)
            if stored:
                trajectory.resume(stored.chains[0], stored.extras)
            saved_at = time.monotonic()
            while not trajectory.finished:
                trajectory.advance()
                if trajectory.finished or time.monotonic() - saved_at >= self.checkpoint_seconds:
                    can_go_on = not trajectory.finished or getattr(run.settings, "schedule", "") == "constant"
                    state = trajectory.moving_state() if can_go_on else {}
                    self.cache.write_run(run, trajectory.chain(), state, self.device)
                    saved_at = time.monotonic()
            return trajectory.chain()

    def prediction(self, runs: Sequence[Run]) -> tuple[Tensor, dict[str, float]]:
        """The test probabilities of the ensemble of `runs`, and what it costs."""
        key = prediction_key(runs)
        if cached := self.cache.read_prediction(key):
            return cached
        with self.cache.claim("prediction", key), reproducibly():
            if cached := self.cache.read_prediction(key):
                return cached
            ensemble = Ensemble([self.chain(run) for run in runs])
            x = self._data(runs[0]).test.x.to(self.device)
            ensemble.predict(x[:64])  # warms up
            with Stopwatch(x.device) as watch:
                probabilities = ensemble.predict(x).cpu()
            sizes = {
                "parameters": ensemble.num_parameters,
                "bytes": ensemble.nbytes,
                "predict_seconds": watch.seconds / len(x),
            }
            self.cache.write_prediction(key, probabilities, sizes)
            return probabilities, sizes

    def _data(self, run: Run) -> Data:
        return self.data or _shared_data(self.cache, run.setup.data)

    def _start(self, run: Run) -> Trajectory:
        data = self._data(run)
        model, mask = self.model_and_mask(run)
        return Trajectory(
            model.to(self.device),
            data.train,
            run.settings,
            mask=mask,
            seed=run.seed,
            backend=run.setup.backend,
            monitor=data.test if run.inference == "SGHMC" else None,
        )

    def model_and_mask(self, run: Run) -> tuple[nn.Module, Mask]:
        """Where `run` starts."""
        return start_of(run, self.chain(run.parent) if run.parent else None)


def _finished(stored: Stored | None, run: Run) -> Chain | None:
    return stored.chains[0].first(run.samples) if stored and len(stored.chains[0]) >= run.samples else None
