"""A study: one data set at one profile and seed."""

import inspect
import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..method.backends.select import Task, choose_backend
from ..method.common.active_weights import Support
from ..method.common.checks import check_choice, check_count
from ..method.common.files import default_folder
from ..method.data.split import Data, Split
from ..method.models import build_model
from ..method.posterior.chain import Chain
from ..method.posterior.ensemble import Ensemble
from ..method.samplers import Sampler
from . import configuration
from .execution import estimate
from .execution.cache import Cache
from .execution.pools import default_workers, has_gpu
from .execution.scheduling import Scheduler
from .execution.worker import Worker, measure, reproducibly
from .fingerprints import fingerprint
from .labels import labels_of
from .methods import MaskMethod
from .parameters import as_list, as_number, as_sparsities, as_temperature, check_parameters
from .planning import HIGHEST_SPARSITY, SAMPLERS, Planner
from .profiles import DATASETS, Profile, get_profile
from .provenance import code_version, hardware
from .runs import Run, Setup, in_words
from .scores import METRICS, held_out_scores, score, training_costs

Pooled = Run | Sequence[Run]


class Study(Planner):
    """Describes runs with `sgd` and `sghmc`, and computes them with `compute`, `evaluate` or `chain`.

    >>> study = Study("fmnist", "smoke")
    >>> network = study.sgd("RLM(F)", 0.83)
    >>> rows = study.evaluate([network, study.sghmc(network)])
    >>> rows[["method", "inference", "samples"]].to_numpy().tolist()
    [['RLM(F)', 'OPT', 1], ['RLM(F)', 'SGHMC', 10]]

    Args:
        dataset: "fmnist" (with MLP200), "cifar10" or "cifar100" (with ResNet20).
        profile: "smoke", "quick", "reduced" or "short" (both CIFAR only), "paper", or a `Profile`.
        seed: every run's seed derives from it.
        data_dir: where the data set is, or is downloaded to.
        cache_dir: where runs are kept; by default ~/.cache/bdlsparse/runs.
        workers: how many runs at once; by default one a core, or up to four a GPU. It changes no result.
        scheduler: the address of a Dask scheduler, or a Client, to compute there instead.
        device: "cpu", "cuda", or "auto", which takes a GPU for ResNet20 if there is one. With a
            scheduler it is the workers' device, and this process uses only its CPU.
        precision: "float32" or, for ResNet20, "bfloat16" activations; weights and noise stay float32.
        data: your own `Data`, of the data set's shape, instead of the profile's.
        hold_out: the share of the training examples to keep from training, as `held_out`, the same for every
            seed. Rows then also have the `held_out_nll`, to choose by, and the test set's `recalibrated_nll`.
        lr, prior_precision: those of every chain, in place of the profile's.
        temperatures, sparsities: those that a chapter runs; by default the profile's. They become lists, and
            attributes of the same names. Sparsities are fractions, as `sgd` describes.
        checkpoint_seconds: the most work that an interruption can cost a run, give or take an epoch.
    """

    def __init__(
        self,
        dataset: str = "fmnist",
        profile: str | Profile = "quick",
        seed: int | str = 0,
        data_dir: str | None = None,
        *,
        cache_dir: str | os.PathLike[str] | None = None,
        workers: int | str | None = None,
        scheduler: Any = None,
        device: str = "auto",
        precision: str = "float32",
        data: Data | None = None,
        hold_out: float | str | None = None,
        lr: float | str | None = None,
        prior_precision: float | str | None = None,
        temperatures: Any = None,
        sparsities: Any = None,
        checkpoint_seconds: float = 60,
    ) -> None:
        check_choice("data set", dataset, DATASETS)
        self.dataset = dataset
        self.profile = profile if isinstance(profile, Profile) else get_profile(profile, dataset)
        self.seed = _whole("seed", seed, minimum=0)
        self.temperatures = as_list(temperatures, default=self.profile.temperatures)
        self.sparsities = as_sparsities(sparsities, default=self.profile.sparsities)
        self._chain_defaults = {"lr": lr, "prior_precision": prior_precision}
        runs_on = _resolve_device(device, dataset, scheduler or None)
        self.device = "cpu" if scheduler else runs_on  # for what a notebook computes itself
        self.workers = default_workers(self.device) if workers is None else _whole("workers", workers)
        self.data = data or self.profile.load(dataset, data_dir)
        self.held_out: Split | None = None
        self._held_share = as_number(hold_out or 0, "hold_out")
        if self._held_share:
            train, self.held_out = self.data.train.hold_out(self._held_share)
            self.data = replace(self.data, train=train)
        model = "MLP200" if dataset == "fmnist" else "ResNet20"
        architecture = {"name": model, "num_classes": len(self.data.classes)}
        self._setup = Setup(
            data=self.data.fingerprint(),
            train_cases=len(self.data.train),
            architecture=architecture,
            device=torch.device(runs_on).type,
            backend=_backend(architecture, runs_on, precision),
        )
        folder = Path(str(cache_dir)).expanduser() if cache_dir else default_folder("runs")
        self._cache = Cache(folder.absolute())
        self._worker = Worker(self._cache, self.device, checkpoint_seconds, self.data)
        self._scheduler = Scheduler(replace(self._worker, device=runs_on), self.workers, scheduler or None)

    @classmethod
    def from_parameters(cls, variables: Mapping[str, Any], **changes: Any) -> "Study":
        """In a notebook, given `globals()`: the study that its parameters describe, apart from any `changes`.

        It takes the variables that are named as a study's arguments, except `data`. A misspelt parameter of
        papermill's is refused.
        """
        check_parameters()
        names = inspect.signature(cls).parameters.keys() - {"data"}
        return cls(**{name: variables[name] for name in names if name in variables} | changes)

    def __repr__(self) -> str:
        return (
            f"Study({self.dataset}, {self.profile.name} profile, seed {self.seed}: "
            f"{len(self.data.train):,} training and {len(self.data.test):,} test examples)"
        )

    def compute(self, runs: Iterable[Pooled]) -> None:
        """Compute, in parallel, whatever of these runs and of the runs that they need is not yet cached."""
        self._compute([run for pooled in runs for run in self._members(pooled)])

    def as_finished(self, ensembles: Iterable[Pooled]) -> Iterator[tuple[Run, ...]]:
        """Compute the ensembles, the earlier first, and yield each once it is ready for `evaluate`.

        :meta private:
        """
        return self._scheduler.as_finished([self._members(pooled) for pooled in ensembles])

    def chain(self, run: Run) -> Chain:
        """The samples and trace of one run."""
        self.compute([run])
        return self._worker.chain(run)

    def mask(self, run: Run) -> dict[str, Tensor]:
        """The mask of a run, without training more than it takes to find it."""
        # A user's method may not find the same one twice, and a regrown one is known only at the end.
        if (self._members(run)[0].code or (run.masker and run.masker.rewire)) and run.stage != "continue":
            return self.chain(run).mask
        self.compute(run.lineage()[-2:-1])
        return self._worker.model_and_mask(run)[1]

    def ensemble(self, runs: Pooled) -> Ensemble:
        """The pooled samples of those of `runs` that did not diverge."""
        self.compute([runs])
        sound = self._scheduler.survivors(self._members(runs))
        return Ensemble([self._worker.chain(run) for run in sound], data=self.data)

    def diverged(self, run: Run) -> bool:
        """Whether computing `run`, or a run that it needs, ended in divergence."""
        return self._scheduler.is_lost(run)

    def evaluate(self, ensembles: Iterable[Pooled]) -> pd.DataFrame:
        """Score each run, or each list of runs pooled into one ensemble, on the test set: one row for each.

        The columns are those of `bdlsparse.recorded_results`, and the jackknife values behind the book's
        intervals. Diverged chains are left out of their ensemble and counted in `diverged`.
        """
        pools = [self._members(pooled) for pooled in ensembles]
        self._compute([run for runs in pools for run in runs], pools)
        return pd.DataFrame([self._row(runs) for runs in pools])

    def score(
        self,
        chains: Iterable[Chain] | Chain,
        *,
        method: str | MaskMethod,
        inference: str,
        temperature: float | str | None = None,
    ) -> pd.DataFrame:
        """A row like those of `evaluate`, for the ensemble of chains that were made anywhere.

        Its training costs are only those in the chains' own traces. Without a `temperature`, it stands
        beside every temperature in a figure, as SGD does.
        """
        ensemble, test = Ensemble(chains), self.data.test
        with reproducibly():
            probabilities, sizes = measure(ensemble, test.x.to(self.device))
        if probabilities.shape[1] != len(self.data.classes):
            raise ValueError(
                f"These chains have {probabilities.shape[1]} classes, so they are not of {self.dataset}."
            )
        sparsity = sum(chain.sparsity for chain in ensemble.chains) / len(ensemble.chains)
        row = self.describe(self.sgd()) | {
            "method": getattr(method, "name", method),
            "inference": inference,
            "rounds": self.profile.rounds_for(min(sparsity, HIGHEST_SPARSITY), whole=False),
            "sparsity": sparsity,
            "chains": len(ensemble.chains),
            "temperature": math.nan
            if temperature is None
            else as_temperature(temperature, len(self.data.train)),
            "lr": math.nan,
            "settings": f"chains({fingerprint([chain.values for chain in ensemble.chains])})",
            "config": "",
            "version": code_version(),
            "hardware": hardware(self.device),
            "samples": len(ensemble),
            "diverged": 0,
        }
        costs = training_costs(
            {place: (len(chain.history), chain.trace["seconds"].sum(skipna=False))}
            for place, chain in enumerate(ensemble.chains)
        )
        return pd.DataFrame(
            [row | labels_of(row) | sizes | costs | self._scores(probabilities, lambda: ensemble)]
        )

    def describe(self, runs: Pooled) -> dict[str, Any]:
        """The columns that say what a run, or a pool of like runs, is and where it came from."""
        members = self._members(runs)
        first, profile = members[0], self.profile
        notes = self._cache.notes(next(iter(self._scheduler.survivors(members)), first))
        chain = first.settings if isinstance(first.settings, Sampler) else None
        is_resized = first.masker and first.masker.resize
        variants = dict.fromkeys(self._variant(run, chain) for run in members)
        settings = [
            in_words(first.start.settings),
            f"prune({profile.fraction})",
            *(["bfloat16"] if self._setup.backend == "mixed" else []),
            *([in_words(chain)] if chain else []),
            *dict.fromkeys(f"code({run.code})" for run in first.lineage() if run.code),
        ]
        row = {
            "dataset": self.dataset,
            "profile": profile.name,
            "method": " + ".join(dict.fromkeys(run.method for run in members)),
            "inference": first.inference,
            "rounds": first.rounds,
            # Narrow has no mask, and is listed at the sparsity whose size it matches.
            "sparsity": first.sparsity if is_resized else notes.get("sparsity", first.sparsity),
            "chains": len(members),
            "temperature": chain.temperature if chain else math.nan,
            "lr": first.settings.lr,
            "prior_precision": chain.prior_precision if chain else math.nan,
            "variant": " + ".join(variant or "usual" for variant in variants) if any(variants) else "",
            "seed": self.seed,
            "train_cases": len(self.data.train),
            "test_cases": len(self.data.test),
            "data": self._setup.data[:12],
            "source": self.data.source,
            "settings": " ".join(settings),
            "config": configuration.as_text(profile, members, self._setup.backend, len(self.held_out or ())),
            "version": notes.get("version") or code_version(),
            "hardware": notes.get("hardware") or hardware(),
        }
        return row | labels_of(row)

    def _variant(self, run: Run, first: Sampler | None) -> str:
        """How a chain differs from the profile's at its row's temperature, besides its length."""
        if not isinstance(run.settings, Sampler):
            return ""
        usual = {field.name: field.default for field in fields(run.settings)}
        usual |= vars(self._usual_chain(run.settings.temperature)) | {
            "samples": run.samples,
            "temperature": first and first.temperature,
        }
        changed = [f"{name}={value!r}" for name, value in vars(run.settings).items() if value != usual[name]]
        if run.code and run.inference in SAMPLERS:
            changed.append(f"code={run.code!r}")
        return ", ".join(changed)

    def _members(self, pooled: Pooled) -> tuple[Run, ...]:
        runs = (pooled,) if isinstance(pooled, Run) else tuple(pooled)
        if not runs or not all(isinstance(run, Run) and run.setup == self._setup for run in runs):
            raise ValueError(
                f"Expected runs from this study's sgd or sghmc, alone or in a list, not {pooled!r}."
            )
        return runs

    def _estimate(self, runs: Sequence[Run]) -> dict[Run, float]:
        return estimate.core_seconds(self._scheduler.epochs_left(runs), self.data, self.device)

    def _compute(self, runs: Sequence[Run], ensembles: Sequence[Sequence[Run]] = ()) -> None:
        if os.environ.get(estimate.ESTIMATE_VARIABLE):
            estimate.report_and_stop(self._estimate(runs), self.workers)
        self._scheduler.compute(runs, ensembles)

    def _row(self, runs: tuple[Run, ...]) -> dict[str, Any]:
        sound = self._scheduler.survivors(runs)
        row = self.describe(runs) | {
            "samples": sum(run.samples for run in sound),
            "diverged": len(runs) - len(sound),
        }
        if not sound:
            return row | dict.fromkeys(METRICS, math.nan)
        probabilities, sizes = self._worker.prediction(sound)
        costs = training_costs(
            {step.key: (step.settings.epochs, self._seconds(step)) for step in run.lineage()} for run in sound
        )
        return row | sizes | costs | self._scores(probabilities, lambda: self.ensemble(sound))

    def _scores(self, probabilities: Tensor, ensemble: Callable[[], Ensemble]) -> dict[str, Any]:
        test, held_out = (probabilities, self.data.test.y), self.held_out
        if held_out is None:
            return score(*test)
        with reproducibly():
            predicted = ensemble().predict(held_out.x.to(self.device)).cpu(), held_out.y
        return score(*test) | {"hold_out": self._held_share} | held_out_scores(predicted, test)

    def _seconds(self, run: Run) -> float:
        notes = self._cache.notes(run)
        seconds = notes["seconds"]  # none if an ancestor was deleted from the cache
        return sum(seconds[: run.settings.epochs]) + notes.get("mask_seconds", 0) if seconds else math.nan


def _whole(name: str, value: Any, minimum: int = 1) -> int:
    number = as_number(value, name)
    check_count(name, number, minimum)
    return int(number)


def _backend(architecture: dict[str, Any], device: str, precision: str) -> str:
    """What the study asks for. It is part of each run's name."""
    check_choice("precision", precision, ["float32", "bfloat16"])
    if precision == "bfloat16":
        if architecture["name"] != "ResNet20":
            raise ValueError(f"precision {precision!r} is for ResNet20. Leave it at 'float32' for 'fmnist'.")
        return "mixed"
    if device == "cpu":
        return "sparse"  # for the dense network too, so that all training times come from one implementation
    model = build_model(architecture, seed=0)
    return choose_backend(
        "auto", Task([model], Support.of(model, {}), 1, torch.device(device), batch_size=1)
    ).name


def _resolve_device(device: str, dataset: str, scheduler: Any) -> str:
    check_choice("device", str(device).partition(":")[0], ["auto", "cpu", "cuda"])
    if device == "auto":  # the MLP is too small to gain from a GPU
        return "cuda" if dataset != "fmnist" and has_gpu(scheduler) else "cpu"
    if str(device).startswith("cuda") and scheduler is None and not has_gpu():
        raise ValueError("device is 'cuda', but PyTorch finds no GPU here. Pass 'cpu' or 'auto'.")
    return str(device)
