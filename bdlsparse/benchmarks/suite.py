"""The benchmarks whose candidates need setting up. Each times the given masks, and returns `race`'s rows."""

import copy
import importlib.util
import math
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.testing import assert_allclose
from torch import Tensor, nn

from ..method.data.split import Split
from ..method.full_batch.hmc import sample_hmc
from ..method.full_batch.mclmc import MCLMCSettings, MicrocanonicalRun, Particle
from ..method.masks import Mask
from ..method.models import MLP, MLP200, ResNet20
from ..method.posterior.ensemble import Ensemble
from ..method.training import sample_sghmc, train_sgd
from ..study import Study, hardware
from . import baselines, exported
from .timing import Candidate, race

Masks = Mapping[tuple[str, float], Mask]  # by "pruned" or "random", and the sparsity level
Calls = dict[Candidate, Callable[[], object]]
_QUIET: dict[str, Any] = {"seed": 0, "progress": False}
Predictors = Mapping[Candidate, Callable[[Tensor], object]]


def brief_ensemble(model: nn.Module, train: Split, mask: Mask, samples: int, chains: int = 1) -> Ensemble:
    """Samples' values do not affect the time, so they come from a few examples and tiny steps."""
    few = train.select(torch.arange(8))
    brief = partial(sample_sghmc, model, few, mask=mask, burn_in=0, samples=samples, lr=1e-4, progress=False)
    return Ensemble([brief(seed=seed) for seed in range(chains)])


def race_predictions(
    work: str, x: Tensor, baselines: Predictors, others: Predictors, rounds: int
) -> pd.DataFrame:
    """`race`, for functions of the inputs `x`."""

    def on_x(predictors: Predictors) -> Calls:
        return {candidate: partial(predict, x) for candidate, predict in predictors.items()}

    return race(work, on_x(baselines), on_x(others), rounds=rounds)


def race_exports(train: Split, masks: Masks, samples: int, rounds: int) -> pd.DataFrame:
    """One prediction by our C, our Python and dense ONNX, against GSL in the same mask."""
    if missing := exported.missing_tools():
        warnings.warn(f"The exports are not timed, since that needs {', '.join(missing)}.", stacklevel=2)
        return pd.DataFrame()
    model, one, races = MLP200(seed=0), train.x[:1], []
    onnx = exported.in_onnxruntime(brief_ensemble(model, train, {}, samples), one)
    for kind, mask in masks.items():
        ensemble = brief_ensemble(model, train, mask, samples)
        gsl = {(f"GSL, {layout}", *kind): exported.in_gsl(ensemble, one, layout) for layout in ("csr", "csc")}
        our_c, memory = exported.in_c(ensemble, one)
        for predict in (*gsl.values(), our_c):
            assert_allclose(predict(), ensemble.predict(one)[0], atol=1e-5)
        others: Calls = {
            ("our C", *kind): our_c,
            ("our Python", *kind): partial(ensemble.predict, one),
            ("onnxruntime, dense", "none", kind[1]): onnx,
        }
        races.append(race("exported", gsl, others, rounds=rounds).assign(**memory))
    return pd.concat(races)


def race_training(train: Split, masks: Masks, epochs: int, rounds: int) -> pd.DataFrame:
    """An epoch of MLP200's SGD and SGHMC against masked PyTorch, and `posteriors` if that is installed."""
    model, any_mask = MLP200(seed=0), masks["random", 89]

    def sgd(mask: Mask, backend: str = "auto") -> None:
        train_sgd(copy.deepcopy(model), train, mask=mask, epochs=epochs, backend=backend, **_QUIET)

    def sghmc(mask: Mask, backend: str = "auto") -> None:
        sample_sghmc(model, train, mask=mask, burn_in=epochs - 1, samples=1, backend=backend, **_QUIET)

    races = []
    for work, run in {"SGD epoch": sgd, "SGHMC epoch": sghmc}.items():
        others: Calls = {("bdlsparse", *kind): partial(run, mask) for kind, mask in masks.items()}
        if run is sghmc and importlib.util.find_spec("posteriors"):
            others["posteriors", "none", 0] = partial(
                baselines.posteriors_sghmc, model, train, any_mask, epochs
            )
        masked: Calls = {("masked torch", "none", 0): partial(run, any_mask, "torch")}
        races.append(race(work, masked, others, rounds=rounds, units=epochs))
    return pd.concat(races)


def race_hmc(train: Split, masks: Masks, rounds: int) -> pd.DataFrame:
    """A gradient of one trajectory, against Pyro's on the masked dense model."""
    model, steps, step_size = MLP200(seed=0), 8 * rounds, 2**-13

    def ours(mask: Mask) -> None:
        with warnings.catch_warnings(action="ignore"):  # the trajectory is cut on purpose
            sample_hmc(
                model, train, mask=mask, warmup=0, samples=1, step_size=step_size, max_steps=steps,
                prior_precision=60, **_QUIET
            )  # fmt: skip

    pyro = partial(baselines.pyro_hmc, model, train, next(iter(masks.values())), steps, step_size)
    others = {("bdlsparse", *kind): partial(ours, mask) for kind, mask in masks.items()}
    return race("HMC gradient", {("Pyro, masked", "none", 0): pyro}, others, rounds=rounds, units=steps)


def race_mclmc(train: Split, rounds: int) -> pd.DataFrame:
    """A step in bde's dense network of about a thousand weights, against the same with PyTorch's gradient."""
    model, steps = MLP([train.x.shape[1], 16, 16, 16, 16, 2], seed=0), 100
    run = MicrocanonicalRun(model, train, MCLMCSettings(prior_precision=1.0), mask={}, seed=0)

    def stepping(potential: Any) -> Callable[[], Any]:
        particle = Particle(potential, run.start.double().numpy(), np.random.default_rng(0))
        return lambda: [particle.step(0.01, 10, math.inf) for _ in range(steps)]

    plain = stepping(baselines.autograd_potential(model.widths, run.data, run.likelihood.loss))
    ours = {("bdlsparse", "none", 0.0): stepping(run.potential_and_gradient)}
    return race("MCLMC step", {("plain PyTorch", "none", 0.0): plain}, ours, rounds=rounds, units=steps)


def race_resnet(images: Split, masks: Masks, samples: int, batch: int, rounds: int) -> pd.DataFrame:
    """ResNet20's prediction, against channels-last PyTorch with BatchNorm folded into the convolutions."""
    ensemble_in = partial(brief_ensemble, ResNet20(seed=0), images, samples=samples)
    folded: Predictors = {("folded torch", "none", 0): baselines.folded_resnet(ensemble_in({}))}
    kernels = {("bdlsparse", *kind): ensemble_in(mask).predict for kind, mask in masks.items()}
    return race_predictions("ResNet20", images.x[torch.arange(batch) % len(images)], folded, kernels, rounds)


def race_resnet_sgd(images: Split, masks: Masks, epochs: int, rounds: int) -> pd.DataFrame:
    """An epoch in batches of 128, against the fused path at the better of two batch sizes."""
    model = ResNet20(seed=0)

    def sgd(mask: Mask, backend: str, batch_size: int = 128) -> None:
        options: dict[str, Any] = _QUIET | {"epochs": epochs, "batch_size": batch_size, "backend": backend}
        train_sgd(copy.deepcopy(model), images, mask=mask, **options)

    fused: Calls = {(f"fused, batch {n}", "none", 0): partial(sgd, {}, "fused", n) for n in (32, 128)}
    kernels = {
        ("bdlsparse", *kind): partial(sgd, mask, "sparse")
        for kind, mask in {**masks, ("none", 0): {}}.items()
    }
    return race("ResNet20 SGD", fused, kernels, rounds=rounds, units=epochs)


def race_resnet_epochs(images: Split, device: str, *, epochs: int, rounds: int, loaders: int) -> pd.DataFrame:
    """Each dense path against the tutorials' loop, with the set-up and the images' trip to the device."""
    black, white = images.x.aminmax()
    augmented = Split(images.x, images.y, crop_fill=(black.item(),) * 3)
    as_bytes = ((images.x - black) / (white - black) * 255).byte().permute(0, 2, 3, 1).contiguous().numpy()

    def tutorial_loop() -> None:
        baselines.dataloader_sgd(ResNet20(seed=0).to(device), as_bytes, images.y, epochs, loaders)

    def ours(backend: str) -> None:
        model = ResNet20(seed=0).to(device)
        train_sgd(model, augmented, epochs=epochs, backend=backend, **_QUIET)

    is_possible = {
        "fused": True,
        "mixed": device == "cuda" and torch.cuda.get_device_capability() >= (8, 0),
    }
    paths: Calls = {
        (f"backend {name}", "none", 0): partial(ours, name) for name in is_possible if is_possible[name]
    }
    timed = race(
        "ResNet20 epoch", {("DataLoader loop", "none", 0): tutorial_loop}, paths, rounds=rounds, units=epochs
    )
    return timed.assign(images=len(images), hardware=hardware(device))


def race_scaling(ensemble: Ensemble, x: Tensor, cores: int, rounds: int) -> pd.DataFrame:
    """A random chain at 89% against a tenth of the examples, a tenth of the samples, and more cores."""

    def on_all_cores() -> None:
        torch.set_num_threads(cores)
        ensemble.predict(x)
        torch.set_num_threads(1)

    fewer = Ensemble(ensemble.chains[0][: len(ensemble) // 10])
    variants: Calls = {
        ("a tenth of the cases", "random", 89): partial(ensemble.predict, x[: len(x) // 10]),
        ("a tenth of the samples", "random", 89): partial(fewer.predict, x),
        (f"{cores} cores", "random", 89): on_all_cores,
    }
    return race(
        "scaling", {("bdlsparse", "random", 89): partial(ensemble.predict, x)}, variants, rounds=rounds
    )


def race_workers(study: Study) -> pd.DataFrame:
    """24 SGD runs on all of the study's workers against one, timed once and with their start-up."""

    def seconds_on(workers: int) -> float:
        with tempfile.TemporaryDirectory() as empty:
            fresh = Study(
                "fmnist", study.profile, study.seed, cache_dir=empty, workers=workers, data=study.data
            )
            started = time.perf_counter()
            fresh.compute([fresh.sgd("RGM", study.profile.rounds[1], draw=draw) for draw in range(24)])
            return time.perf_counter() - started

    alone, together = seconds_on(1), seconds_on(study.workers)
    candidate = {"work": "scaling", "implementation": f"a study on {study.workers} workers", "mask": "random"}
    timed = {"level": 89, "seconds": together, "speed_up": alone / together, "speed_ups": [alone / together]}
    return pd.DataFrame([candidate | timed])
