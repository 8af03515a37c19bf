"""One run of SGD or a sampler, an epoch at a time, so that it can be watched, stopped and resumed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ..backends.select import Task, choose_backend, make_engine
from ..common.active_weights import Support
from ..common.devices import convolving_on, copied_to
from ..common.model_handling import (
    buffers_replaced,
    clone,
    first_parameter,
    frozen_parameters,
    in_mode,
    saved_buffers,
)
from ..common.progress import progress_bar
from ..common.seeding import derive_seed, resolve_seed, seeded
from ..common.stopwatch import Stopwatch
from ..likelihoods import Categorical, Gaussian, Heteroscedastic, Likelihood
from ..masks import Mask, check_mask, warn_of_empty_layers, without_frozen
from ..posterior.chain import TRACE_COLUMNS, Chain
from ..posterior.totals import with_matching_total
from ..samplers.base import Sampler, Settings
from ..samplers.defaults import PAPERS, PRIOR_WITH_BATCH_NORM, noise_prior_for, prior_precision_for
from . import batch_norm
from .cases import Cases, as_split, prepared

Rewire = Callable[[Mask, Mapping[str, Tensor], Callable[[], Mapping[str, Tensor]], int, int], Mask | None]

REWIRING_BATCH = 512
NOISE_BATCH = 2_048
# A loss this large means outputs of that size: the run is lost, even before it overflows.
DIVERGED_LOSS = 1e6


class DivergenceError(RuntimeError):
    """The weights or the loss of a run blew up."""


def batch_sizes(cases: int, size: int, model: nn.Module) -> list[int]:
    sizes = [len(batch) for batch in torch.arange(cases).split(int(size))]
    if sizes[-1] == 1 and any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in model.modules()):
        sizes[-2:] = [sum(sizes[-2:])]  # one example has no batch statistics
    return sizes


class Trajectory:
    """Runs on `model`, which it may change.

    Each epoch's randomness comes from the seed and the epoch's number alone. So the weights, momenta
    and buffers are the whole state, and a resumed classifier repeats an unbroken one bit for bit.
    """

    def __init__(
        self,
        model: nn.Module,
        data: Cases,
        settings: Settings,
        *,
        mask: Mapping[str, Tensor] | None,
        seed: int | None,
        backend: str = "auto",
        monitor: Cases | None = None,
        rewire: Rewire | None = None,
    ) -> None:
        self.device = first_parameter(model).device
        self.seed, self.rewire = resolve_seed(seed), rewire
        parameters = dict(model.named_parameters())
        mask = warn_of_empty_layers(without_frozen(check_mask(mask, parameters), parameters))
        self.frozen = copied_to("cpu", frozen_parameters(model))
        if len(self.frozen) == len(parameters):
            raise ValueError("Every parameter is frozen. Call requires_grad_() on the part that is to learn.")
        self.support = Support.of(model, mask, without=self.frozen)
        train = as_split(data, model)
        self.data, outputs = prepared(replace(train, crop_fill=None) if settings.is_exact else train, model)
        self.own_units = train.y  # those of `data` are standardised
        self.monitor, self.log_stretch = None, 0.0
        if monitor is not None:  # whose numbers are standardised as those of the training data
            watched = replace(as_split(monitor, model), target=train.target)
            self.monitor, _ = prepared(watched, model)
            if train.target:
                self.log_stretch = float(train.target.log_stretch(watched.y).mean())
        inputs, augments = [self.data.x, (self.monitor or self.data).x], self.data.crop_fill is not None
        task = Task([model], self.support, self.support.density, self.device, inputs, settings.batch_size)
        self.task = replace(
            task, augments=augments, is_exact=settings.is_exact, is_regression=train.target is not None
        )
        self.backend = choose_backend(backend, self.task)
        self.sizes = batch_sizes(len(self.data), settings.batch_size, model)
        noise_prior = noise_prior_for(len(train))
        has_norms = bool(batch_norm.tracking_norms(model))
        prior = prior_precision_for(parameters, mask, self.task.is_regression)
        self.settings = settings.with_length(len(self.sizes)).filled(
            lr=PAPERS["lr"],
            prior_precision=PRIOR_WITH_BATCH_NORM if has_norms and not train.target else prior,
            noise_prior=noise_prior,
            batch_norm="fitted",
        )
        noise_prior = getattr(self.settings, "noise_prior", noise_prior)
        self.likelihood: Likelihood = Categorical()
        if train.target and outputs == 2:
            self.likelihood = Heteroscedastic.of(train.target, self.data.y, noise_prior)
        elif train.target:
            self.likelihood = Gaussian(train.target, noise_prior)
        self.engine = make_engine(self.backend, self.task, self.data, self.sizes, self.likelihood)
        self.model = self.engine.model
        wants_fitted = isinstance(self.settings, Sampler) and self.settings.batch_norm == "fitted"
        self.fits_statistics = wants_fitted and has_norms
        self.history: list[list[float]] = []
        self.samples: list[Tensor] = []
        self.buffers: dict[str, list[Tensor]] = {name: [] for name in saved_buffers(model)}
        self.noises: list[float] = []
        with seeded(self.seed, "first noise"):
            self.noise = self._draw_noise()

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.settings.epochs

    def advance(self) -> None:
        """Run one epoch, and keep its last state if that is a sample."""
        settings, epoch, steps = self.settings, len(self.history), len(self.sizes)
        updates = settings.updates(epoch, steps, len(self.data))
        is_sampler = isinstance(settings, Sampler)
        varies = isinstance(self.likelihood, Heteroscedastic)
        noise = self.noise if is_sampler or varies else 1.0  # SGD minimises the squared error itself
        with seeded(self.seed, settings.name, epoch, device=self.device), convolving_on(self.device):
            noise_seed = derive_seed(self.seed, "noise", epoch)
            with Stopwatch(self.device) as watch:
                if self.rewire and epoch > 0:
                    self._rewire(self.rewire, epoch)
                updates = [update.slowed(noise) if varies else update.for_noise(noise) for update in updates]
                loss = self.engine.run_epoch(torch.randperm(len(self.data)), updates, noise_seed)
            values, momenta = self.engine.get_state()
            if not (loss < DIVERGED_LOSS and values.isfinite().all()):
                raise DivergenceError(
                    f"{settings.name} diverged in epoch {epoch + 1} of {settings.epochs} (mean loss "
                    f"{loss:.3g}). Lower lr from {settings.lr:g}, say to {settings.lr / 10:g}, and "
                    "check that the inputs are standardised."
                )
            with Stopwatch(self.device) as drawing:
                if varies:
                    if not self.samples:  # a step that follows the state would bias them
                        self.noise = min(self._draw_noise(), 2 * noise)
                elif is_sampler or self.monitor or settings.keeps(epoch):
                    self.noise = self._draw_noise()
                if is_sampler and self.noise != noise:  # the momenta are steps, which scale with it
                    self.engine.set_state(values, momenta * (self.noise / noise))
            kinetic = math.nan
            if is_sampler:
                lr = settings.rate(epoch, (steps - 1) / steps) * noise**2
                kinetic = float(momenta.double().square().sum()) / len(momenta) * len(self.data) / lr
            with Stopwatch(self.device) as fitting:
                statistics = self._statistics_of(values) if settings.keeps(epoch) else {}
            seconds = watch.seconds + drawing.seconds + fitting.seconds
            with buffers_replaced(self.model, statistics):
                self._note([settings.rate(epoch), loss, self._inll(), kinetic, seconds], values)

    def _statistics_of(self, values: Tensor) -> dict[str, Tensor]:
        """BatchNorm's, on the same examples for every sample; none where a sample keeps the running ones."""
        if not self.fits_statistics:
            return {}
        with seeded(self.seed, "statistics", device=self.device):
            cases = torch.randperm(len(self.data))[: batch_norm.CASES].to(self.device)
            sizes = batch_sizes(len(cases), self.settings.batch_size, self.model)
            batches = (self.data.batch(some)[0] for some in cases.split(sizes))
            return batch_norm.fitted_statistics(self.model, self.support.scatter(values), batches)

    def _draw_noise(self) -> float:
        """The deviation of a regression's noise, in standardised units, given the weights as they are."""
        if isinstance(self.likelihood, Heteroscedastic):
            return 1.0 if self.settings.is_exact else self._typical_noise(self.likelihood)
        loss = self.engine.mean_loss(self.data) if self.data.target else 0.0
        if not loss < DIVERGED_LOSS:
            raise DivergenceError(
                f"The model's errors are huge (mean loss {loss:.3g}). Lower lr from {self.settings.lr:g}, "
                "and check that the inputs are standardised."
            )
        return self.likelihood.draw_noise(loss, len(self.data), getattr(self.settings, "temperature", 0))

    @torch.no_grad()
    def _typical_noise(self, likelihood: Heteroscedastic) -> float:
        x, y = self.data.batch(torch.randperm(len(self.data))[:NOISE_BATCH].to(self.device))
        weights = copied_to(self.device, self.support.scatter(self.engine.get_state()[0]))
        with in_mode(self.model, training=False):
            return likelihood.typical_noise(torch.func.functional_call(self.model, weights, x), y)

    def _inll(self) -> float:
        if self.monitor is None:
            return math.nan
        return self.likelihood.nll(self.engine.mean_loss(self.monitor), self.noise) + self.log_stretch

    def _rewire(self, rewire: Rewire, epoch: int) -> None:
        weights, momenta = map(self.support.scatter, self.engine.get_state())
        mask = rewire(
            self.support.mask(), weights, lambda: self._dense_gradients(weights), epoch, self.settings.epochs
        )
        if mask is not None:
            self.support = Support.of(self.model, check_mask(mask, weights), without=self.frozen)
            self.task = replace(self.task, models=[self.model], support=self.support)
            self.engine = make_engine(self.backend, self.task, self.data, self.sizes, self.likelihood)
            self.engine.set_state(self.support.gather(weights), self.support.gather(momenta))
            self.model = self.engine.model

    def _dense_gradients(self, weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
        x, y = self.data.batch(torch.randperm(len(self.data))[:REWIRING_BATCH].to(self.device))
        leaves = {
            name: weight.to(self.device, copy=True).requires_grad_() for name, weight in weights.items()
        }
        with in_mode(self.model, training=False), torch.enable_grad():
            loss = self.likelihood.loss(torch.func.functional_call(self.model, leaves, x), y)
            slopes = torch.autograd.grad(loss, list(leaves.values()), materialize_grads=True)
        return copied_to("cpu", dict(zip(leaves, slopes, strict=True)))

    def _note(self, trace: list[float], values: Tensor) -> None:
        self.history.append(trace)
        if self.settings.keeps(len(self.history) - 1):
            self.samples.append(values)
            self.noises.append(self.noise)
            for name, buffer in copied_to("cpu", saved_buffers(self.model)).items():
                self.buffers[name].append(buffer)

    def run(self, progress: bool) -> Chain:
        with progress_bar(self.settings.name, self.settings.epochs, show=progress, unit="epoch") as bar:
            while not self.finished:
                self.advance()
                bar.update()
        chain, target = self.chain(), self.data.target
        if target and (target.shift is not None or isinstance(self.likelihood, Heteroscedastic)):
            (chain,) = with_matching_total([chain], replace(self.data, y=self.own_units))
        return chain

    def chain(self) -> Chain:
        """The samples so far: none during burn-in."""

        def stack(kept: list[Tensor], like: Tensor) -> Tensor:
            return torch.stack(kept) if kept else torch.empty(0, *like.shape, dtype=like.dtype)

        noise = None
        if isinstance(self.likelihood, Gaussian):
            noise = torch.tensor(self.noises, dtype=torch.float64) * self.likelihood.target.deviation
        return Chain(
            clone(self.model, weights=False).eval(),
            self.support,
            stack(self.samples, self.engine.get_state()[0]),
            {name: stack(self.buffers[name], buffer) for name, buffer in saved_buffers(self.model).items()},
            np.array(self.history, dtype=np.float64).reshape(-1, len(TRACE_COLUMNS)),
            self.backend,
            tuple(filter(self.settings.keeps, range(len(self.history)))),
            target=self.data.target,
            noise=noise,
            frozen=self.frozen,
        )

    def moving_state(self) -> dict[str, Tensor]:
        """What `resume` needs besides the chain so far."""
        values, momenta = self.engine.get_state()
        if self.settings.keeps(len(self.history) - 1) and not self.fits_statistics:
            # The last sample is the current state.
            return {"momenta": momenta}
        buffers = copied_to("cpu", {f"buffer/{name}": b for name, b in saved_buffers(self.model).items()})
        return {"momenta": momenta, "values": values, **buffers}

    def resume(self, chain: Chain, state: Mapping[str, Tensor]) -> None:
        self.history = chain.history.tolist()
        self.samples = list(chain.values)
        self.buffers = {name: list(kept) for name, kept in chain.buffers.items()}
        self.engine.set_state(state["values"] if "values" in state else self.samples[-1], state["momenta"])
        for name, buffer in saved_buffers(self.model).items():
            buffer.copy_(state[f"buffer/{name}"] if "values" in state else self.buffers[name][-1])
