"""Computing one run or one prediction. The same code serves in this process, in a child, and under Dask."""

import functools
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ...method.common.seeding import seeded
from ...method.common.stopwatch import Stopwatch
from ...method.data.split import Data
from ...method.masks import EmptyLayerWarning, Mask, check_mask, maskable_weights
from ...method.models import build_model
from ...method.posterior.chain import Chain
from ...method.posterior.ensemble import Ensemble
from ...method.posterior.storage import Stored
from ...method.samplers import Sampler
from ...method.training.trajectory import DivergenceError, Trajectory
from ..methods import Parent
from ..runs import Run, hash_of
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
            with Stopwatch(torch.device("cpu")) as finding:
                model, mask = self.model_and_mask(run)
            # A user's method may not find the same mask twice.
            trajectory = self._start(run, model, stored.chains[0].mask if stored else mask)
            if stored:
                trajectory.resume(stored.chains[0], stored.extras)
            # Ours take no time to speak of, and so that of loading the parent is not counted either.
            mask_seconds = finding.seconds if run.code and run.stage != "continue" else 0.0
            saved_at = time.monotonic()
            while not trajectory.finished:
                trajectory.advance()
                if trajectory.finished or time.monotonic() - saved_at >= self.checkpoint_seconds:
                    state = trajectory.moving_state() if run.can_go_on or not trajectory.finished else {}
                    self.cache.write_run(run, trajectory.chain(), state, self.device, mask_seconds)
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
            probabilities, sizes = measure(ensemble, x)
            self.cache.write_prediction(key, probabilities, sizes)
            return probabilities, sizes

    def _data(self, run: Run) -> Data:
        return self.data or _shared_data(self.cache, run.setup.data)

    def _start(self, run: Run, model: nn.Module, mask: Mask) -> Trajectory:
        data = self._data(run)
        return Trajectory(
            model.to(self.device),
            data.train,
            run.settings,
            mask=mask,
            seed=run.seed,
            backend=run.setup.backend,
            monitor=data.test if isinstance(run.settings, Sampler) else None,
            rewire=run.masker.rewire if run.masker and run.stage != "continue" else None,
        )

    def model_and_mask(self, run: Run) -> tuple[nn.Module, Mask]:
        """Where `run` starts."""
        model, method = build_model(run.setup.architecture, seed=run.seed), run.masker
        trained = self.chain(run.parent) if run.parent else None
        assert method
        sparsity, parent = _exact_sparsity(run, model), {}
        if method.resize:
            model = method.resize(model, sparsity, run.seed)
        if trained and run.stage == "continue":
            model.load_state_dict(trained.state_dict())
            return model, trained.mask
        if trained:
            initial = build_model(run.setup.architecture, seed=run.lineage()[0].seed).state_dict()
            parent["parent"] = Parent(trained, initial)
        with seeded(run.seed, "find"), warnings.catch_warnings():
            if not run.code:  # the paper's masks do cut off pixels, and no reader should change them
                warnings.simplefilter("ignore", EmptyLayerWarning)
            mask = method.find(model, self._data(run).train, sparsity, run.seed, **parent)
        if mask is None or not (mask or method.resize or run.rounds == 0):
            raise ValueError(
                f"The find of {method.name} gave no mask. Return a dict of boolean tensors by name."
            )
        return model, check_mask(mask, dict(model.named_parameters()))


def _exact_sparsity(run: Run, model: nn.Module) -> float:
    """Each round prunes whole weights, and every method must keep exactly as many as pruning does."""
    if run.rounds % 1:
        return round(run.sparsity, 5)
    kept = weights = sum(weight.numel() for weight in maskable_weights(model).values())
    for _ in range(int(run.rounds)):
        kept = round(kept * (1 - run.fraction))
    return 1 - kept / weights


def _finished(stored: Stored | None, run: Run) -> Chain | None:
    return stored.chains[0].first(run.samples) if stored and len(stored.chains[0]) >= run.samples else None


def measure(ensemble: Ensemble, x: Tensor) -> tuple[Tensor, dict[str, float]]:
    """The prediction, and what it costs."""
    ensemble.predict(x[:64])  # warms up
    with Stopwatch(x.device) as watch:
        probabilities = ensemble.predict(x).cpu()
    sizes = {"parameters": ensemble.num_parameters, "bytes": ensemble.nbytes}
    return probabilities, sizes | {"predict_seconds": watch.seconds / len(x)}
