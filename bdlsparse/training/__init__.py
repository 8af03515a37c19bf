"""Masked SGD, and the chains that start where it ends."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from torch import Tensor, nn

from ..common.model_handling import clone, first_parameter
from ..posterior.chain import Chain
from ..samplers import Sampler, SGDSettings, SGHMCSettings, SGLDSettings
from .trajectory import Cases, DivergenceError, Rewire, Trajectory


def train_sgd(
    model: nn.Module,
    data: Cases,
    *,
    mask: Mapping[str, Tensor] | None = None,
    epochs: int = SGDSettings.epochs,
    lr: float = SGDSettings.lr,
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

    The defaults are the paper's for MLP200. For ResNet20 it has `epochs=160, milestones=(80, 120),
    weight_decay=1e-4`.

    Args:
        data: a split such as `data.train`, a pair (x, y), or a torch `Dataset` or `DataLoader`, which is read
            once into memory. For regression the model has one output, and learns the standardised target.
        mask: the weights to keep. The others become exactly zero.
        schedule: "step" lowers the rate at `milestones`. "one-cycle", for few epochs, changes it with every
            batch: in straight lines from `lr` / 25 up to `lr` after a quarter of the run, and down to zero.
        milestones: the epochs after which the rate falls tenfold; by default the thirds of the run.
        rewire: `rewire(mask, weights, gradients, epoch, epochs)` may return a new mask between epochs, as a
            `Regrowth` does. `gradients()` are dense, from one batch.
        seed: fixes the batches, augmentation and dropout, and leaves the global random state alone.
        monitor: data on which to trace the NLL after each epoch. It does not affect the run.
        backend: "sparse" for the compiled kernels, "fused" for ResNet20's fast path, "torch" for plain
            PyTorch, or "auto" for the fastest of those. "mixed" is "fused" with bfloat16 activations, and
            "resident" computes that in our own kernels, on an H100 or H200.

    Returns:
        The trained network as a chain of one sample, with the run's `trace` and `backend`.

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
    trajectory = Trajectory(
        model, data, settings, mask=mask, seed=seed, backend=backend, monitor=monitor, rewire=rewire
    )
    try:
        trained = trajectory.run(progress)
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
    burn_in: int = SGHMCSettings.burn_in,
    samples: int = SGHMCSettings.samples,
    lr: float = SGHMCSettings.lr,
    friction: float = SGHMCSettings.friction,
    prior_precision: float = SGHMCSettings.prior_precision,
    temperature: float = SGHMCSettings.temperature,
    schedule: str = SGHMCSettings.schedule,
    cycles: int | None = None,
    thin: int = 1,
    batch_size: int = SGHMCSettings.batch_size,
    seed: int | None = None,
    monitor: Cases | None = None,
    backend: str = "auto",
    progress: bool = True,
) -> Chain:
    """Run `SGHMC` from the weights of `model` for `burn_in` epochs, then keep a sample every `thin` epochs.

    `model` is not changed, so several chains can start from it. The defaults are the paper's for MLP200.
    For ResNet20 it has `lr=0.2, schedule="cosine", friction=0.5, prior_precision=5`.

    Args:
        schedule: "constant"; "cosine", for a rate that falls to zero over the run; or "cyclical" (Zhang et
            al., 2020), where it does so, batch by batch, in each of `cycles`. The cycles share `burn_in` and
            `samples` evenly, and their burn-in has no noise.
        thin: the epochs from one sample to the next, so that a run has `burn_in + samples × thin`.
        monitor: data on which to trace the iNLL after each epoch. It does not affect the chain.

    The other arguments are those of `SGHMC` and `train_sgd`.

    Raises:
        DivergenceError: if the chain blows up.
    """
    sampler = SGHMCSettings(
        burn_in=burn_in, samples=samples, thin=thin, lr=lr, friction=friction, temperature=temperature,
        prior_precision=prior_precision, schedule=schedule, cycles=cycles, batch_size=batch_size,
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
    trajectory = Trajectory(
        clone(model), data, sampler, mask=mask, seed=seed, backend=backend, monitor=monitor
    )
    return trajectory.run(progress)
