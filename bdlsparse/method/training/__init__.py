"""Masked SGD, and the chains that start where it ends."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import Any

from torch import Tensor, nn

from ..common.model_handling import clone, first_parameter
from ..common.seeding import resolve_seed
from ..masks import mask_of_model
from ..posterior.chain import Chain
from ..samplers import Sampler, SGDSettings, SGHMCSettings, SGLDSettings
from ..samplers.base import Settings
from ..samplers.defaults import OPEN, RATES
from .cases import as_split
from .trajectory import Cases, DivergenceError, Rewire, Trajectory


def train_sgd(
    model: nn.Module,
    data: Cases,
    *,
    mask: Mapping[str, Tensor] | None = None,
    epochs: int = OPEN,
    lr: float = OPEN,
    momentum: float = SGDSettings.momentum,
    weight_decay: float = SGDSettings.weight_decay,
    schedule: str = SGDSettings.schedule,
    milestones: Sequence[int] | None = None,
    batch_size: int = SGDSettings.batch_size,
    rewire: Rewire | None = None,
    seed: int | None = None,
    monitor: Cases | None = None,
    backend: str = "auto",
    progress: bool = True,
) -> Chain:
    """Train `model` in place by SGD with momentum, on the device where it is.

    On large data the defaults are the paper's for MLP200. For ResNet20 it has `epochs=160, milestones=(80,
    120), weight_decay=1e-4`.

    >>> data = bs.load_data("fmnist-subset")
    >>> network = bs.train_sgd(bs.MLP200(seed=0), data.train, epochs=2, seed=0)
    >>> bs.accuracy(bs.Ensemble(network).predict(data.test.x), data.test.y) > 0.7
    True

    Args:
        data: a split such as `data.train`, a pair (x, y), or a torch `Dataset` or `DataLoader`, which is read
            once into memory. For regression the model has one output, and learns the standardised target.
        mask: the weights to keep. The others become exactly zero, unless they are frozen.
        epochs: by default 60, or as many as give 1,200 steps.
        lr: by default 0.01. If that diverges, the run starts again at a third of it, down to 0.0001.
        schedule: "step" lowers the learning rate at `milestones`. "one-cycle", for few epochs, changes it
            with every batch: in straight lines from `lr` / 25 up to `lr` after a quarter of the run, and down
            to zero.
        milestones: the epochs after which the learning rate falls tenfold; by default the thirds of the run.
        rewire: `rewire(mask, weights, gradients, epoch, epochs)` may return a new mask between epochs, as a
            `Regrowth` does. `gradients()` are dense, from one batch.
        seed: fixes the batches, augmentation and dropout, and leaves the global random state alone.
        monitor: data on which to trace the NLL after each epoch. It does not affect the run.
        backend: "sparse" for the compiled kernels, "fused" for ResNet20's fast path, "torch" for plain
            PyTorch, or "auto" for the fastest of those. "mixed" is "fused" with bfloat16 activations.

    Returns:
        The trained network as a chain of one sample, with the run's `trace`, `report` and `backend`.

    Raises:
        DivergenceError: if the run blows up. The model is then left as it was.
    """
    first_parameter(model)
    milestones = None if milestones is None else tuple(milestones)
    settings = SGDSettings(
        epochs=epochs, lr=lr, momentum=momentum, weight_decay=weight_decay, schedule=schedule,
        milestones=milestones, batch_size=batch_size,
    )  # fmt: skip
    before = copy.deepcopy(model.state_dict())
    data = as_split(data, model)
    seed = resolve_seed(seed)

    def start(settings: Settings) -> Trajectory:
        model.load_state_dict(before)
        return Trajectory(
            model, data, settings, mask=mask, seed=seed, backend=backend, monitor=monitor, rewire=rewire
        )

    try:
        trained = _run(start, settings, progress)
    except (DivergenceError, KeyboardInterrupt):
        model.load_state_dict(before)
        raise
    model.load_state_dict(model.state_dict() | trained.state_dict())
    return trained


def sample_sghmc(
    model: nn.Module,
    data: Cases,
    *,
    mask: Mapping[str, Tensor] | None = None,
    burn_in: int = OPEN,
    samples: int = SGHMCSettings.samples,
    lr: float = OPEN,
    friction: float = SGHMCSettings.friction,
    prior_precision: float = OPEN,
    temperature: float = SGHMCSettings.temperature,
    schedule: str = SGHMCSettings.schedule,
    cycles: int | None = None,
    thin: int = OPEN,
    batch_norm: str = "fitted",
    noise_prior: float = OPEN,
    batch_size: int = SGHMCSettings.batch_size,
    seed: int | None = None,
    monitor: Cases | None = None,
    backend: str = "auto",
    progress: bool = True,
) -> Chain:
    """Run `SGHMC` from the weights of `model` for `burn_in` epochs, then keep a sample every `thin` epochs.

    `model` is not changed, so several chains can start from it. The chain's `report` has the settings that
    it took. The paper has `prior_precision=60` for MLP200, and for ResNet20 `lr=0.2, schedule="cosine",
    friction=0.5, prior_precision=5, batch_norm="running"`.

    >>> data, model = bs.load_data("fmnist-subset"), bs.MLP200(seed=0)
    >>> mask = bs.random_layerwise_mask(model, 0.9, seed=0)
    >>> chain = bs.sample_sghmc(model, data.train, mask=mask, burn_in=2, samples=3, seed=0)
    >>> len(chain), round(chain.sparsity, 2)
    (3, 0.9)

    Args:
        mask: by default a sparse model keeps its zeros. `{}` frees them.
        burn_in: by default 50 epochs, or a multiple of that with 1,500 steps or more.
        prior_precision: by default it follows how many active weights feed a unit, and is at most 60.
            A classifier with BatchNorm gets 1.
        schedule: "constant"; "cosine", for a learning rate that falls to zero over the run; or "cyclical"
            (Zhang et al., 2020), where it does so, batch by batch, in each of `cycles`. The cycles share
            `burn_in` and `samples` evenly, and their burn-in has no noise.
        thin: the epochs from one sample to the next, so that a run has `burn_in + samples × thin`. By
            default they have 30 steps or more, but are at most a fiftieth of `burn_in`.
        batch_norm: "fitted" computes each sample's statistics for its own weights, on 1,536 examples.
            "running" keeps the chain's running average, which lags behind them.
        noise_prior: for regression, the prior on the noise is worth two examples with this squared error, in
            units of the target's variance. By default it is 20 / examples.
        monitor: data on which to trace the iNLL after each epoch. It does not affect the chain.

    The other arguments are those of `SGHMC` and `train_sgd`.

    Raises:
        DivergenceError: if the chain blows up.
    """
    sampler = SGHMCSettings(
        burn_in=burn_in, samples=samples, thin=thin, lr=lr, friction=friction, temperature=temperature,
        prior_precision=prior_precision, schedule=schedule, cycles=cycles, batch_size=batch_size,
        batch_norm=batch_norm, noise_prior=noise_prior,
    )  # fmt: skip
    return sample(
        model, data, sampler, mask=mask, seed=seed, monitor=monitor, backend=backend, progress=progress
    )


def sample_sgld(model: nn.Module, data: Cases, **options: Any) -> Chain:
    """Run `samplers.SGLDSettings`. It takes the arguments of `sample_sghmc`, except `friction`."""
    settings = {
        field.name: options.pop(field.name) for field in fields(SGLDSettings) if field.name in options
    }
    return sample(model, data, SGLDSettings(**settings), **options)


def sample(
    model: nn.Module,
    data: Cases,
    sampler: Sampler,
    *,
    mask: Mapping[str, Tensor] | None = None,
    seed: int | None = None,
    monitor: Cases | None = None,
    backend: str = "auto",
    progress: bool = True,
) -> Chain:
    """Run any `samplers.Sampler`, your own included. The other arguments are those of `sample_sghmc`."""
    first_parameter(model)
    if not isinstance(sampler, Sampler):
        raise TypeError(f"Expected a sampler, such as samplers.SGLDSettings(lr=0.1), not {sampler!r}.")
    if mask is None:
        mask = mask_of_model(model)
    data = as_split(data, model)
    seed = resolve_seed(seed)

    def start(settings: Settings) -> Trajectory:
        return Trajectory(
            clone(model), data, settings, mask=mask, seed=seed, backend=backend, monitor=monitor
        )

    return _run(start, sampler, progress)


def _run(start: Callable[[Settings], Trajectory], settings: Settings, progress: bool) -> Chain:
    """A learning rate that was left open is the first of `RATES` at which the run does not diverge."""
    rates = RATES if settings.lr is OPEN else [settings.lr]
    return at_first_stable(rates, lambda lr: _reporting(start(settings.filled(lr=lr)), progress))


def at_first_stable(rates: Sequence[float], run: Callable[[float], Chain]) -> Chain:
    """Only a divergence at the last learning rate is raised."""
    for lr in rates[:-1]:
        with suppress(DivergenceError):
            return run(lr)
    return run(rates[-1])


def _reporting(trajectory: Trajectory, progress: bool) -> Chain:
    taken = vars(trajectory.settings)
    names = ["lr", "epochs", "burn_in", "thin", "prior_precision"]
    if trajectory.data.target:
        names.append("noise_prior")
    return replace(
        trajectory.run(progress), report={name: float(taken[name]) for name in names if name in taken}
    )
