"""One run of SGD or a sampler, an epoch at a time, so that it can be watched, stopped and resumed."""

import math
import warnings
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from ..backends.select import Task, choose_backend, make_engine
from ..common.active_weights import Support
from ..common.devices import convolving_on, copied_to
from ..common.model_handling import (
    clone,
    explaining_misfit,
    first_parameter,
    in_mode,
    probe_logits,
    saved_buffers,
    uses_other_weights,
)
from ..common.progress import progress_bar
from ..common.seeding import derive_seed, resolve_seed, seeded
from ..common.stopwatch import Stopwatch
from ..data.split import Split, check_finite, check_labels
from ..masks import check_mask, warn_of_empty_layers
from ..posterior.chain import TRACE_COLUMNS, Chain
from ..samplers.base import Sampler, Settings

Cases = Split | tuple[Tensor, Tensor]

# A cross-entropy this large means logits of that size: the run is lost, even before it overflows.
DIVERGED_LOSS = 1e6


class DivergenceError(RuntimeError):
    """The weights or the loss of a run blew up."""


def batch_sizes(cases: int, size: int, model: nn.Module) -> list[int]:
    sizes = [len(batch) for batch in torch.arange(cases).split(int(size))]
    if sizes[-1] == 1 and any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in model.modules()):
        sizes[-2:] = [sum(sizes[-2:])]  # one case has no batch statistics
    return sizes


class Trajectory:
    """Runs on `model`, which it may change.

    Each epoch's randomness comes from the seed and the epoch's number alone. So the weights, momenta
    and buffers are the whole state, and a resumed run repeats an unbroken one bit for bit.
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
    ) -> None:
        self.device = first_parameter(model).device
        self.model, self.settings, self.seed = model, settings, resolve_seed(seed)
        mask = warn_of_empty_layers(check_mask(mask, dict(model.named_parameters())))
        self.support = Support.of(model, mask)
        self.data = self._checked(data)
        self.monitor = None if monitor is None else self._checked(monitor)
        inputs, augments = [self.data.x, (self.monitor or self.data).x], self.data.crop_fill is not None
        task = Task([model], self.support, self.support.density, self.device, inputs, settings.batch_size)
        task = replace(task, augments=augments, is_exact=settings.is_exact)
        self.backend = choose_backend(backend, task)
        self.sizes = batch_sizes(len(self.data), settings.batch_size, model)
        self.engine = make_engine(self.backend, task, self.data, self.sizes)
        self.model = self.engine.model
        self.moving = sum(
            self.support.slices[name].stop - self.support.slices[name].start
            for name, parameter in model.named_parameters()
            if parameter.requires_grad
        )
        self.history: list[list[float]] = []
        self.samples: list[Tensor] = []
        self.buffers: dict[str, list[Tensor]] = {name: [] for name in saved_buffers(model)}

    def _checked(self, data: Cases) -> Split:
        if isinstance(data, tuple | list) and len(data) == 2:
            data = Split(*data)
        if not isinstance(data, Split):
            raise TypeError(
                f"Expected a split such as data.train, or a pair (x, y), not {type(data).__name__}."
            )
        if data.x.is_floating_point():
            data = replace(data, x=data.x.to(first_parameter(self.model).dtype))
        if self.settings.is_exact:
            data = replace(data, crop_fill=None)
        check_finite(data.x)
        with in_mode(self.model, training=False), seeded(0, device=self.device), explaining_misfit(data.x):
            logits = probe_logits(self.model, {}, data.x[:2].to(self.device))
            if uses_other_weights(self.model, data.x[:2].to(self.device)):
                warnings.warn(
                    "The model uses weights that are not among its parameters(), so they are neither trained "
                    "nor sampled. Keep layers in an nn.ModuleList, and call them through self.",
                    stacklevel=4,
                )
        check_labels(data.y, len(data.x), classes=logits.shape[1])
        return replace(data, x=data.x.to(self.device), y=data.y.to(self.device))

    @property
    def finished(self) -> bool:
        return len(self.history) >= self.settings.epochs

    def advance(self) -> None:
        """Run one epoch, and keep its last state if that is a sample."""
        epoch, settings, steps = len(self.history), self.settings, len(self.sizes)
        updates = settings.updates(epoch, steps, len(self.data))
        with seeded(self.seed, settings.name, epoch, device=self.device), convolving_on(self.device):
            noise_seed = derive_seed(self.seed, "noise", epoch)
            with Stopwatch(self.device) as watch:
                loss = self.engine.run_epoch(torch.randperm(len(self.data)), updates, noise_seed)
            values, momenta = self.engine.get_state()
            if not (loss < DIVERGED_LOSS and values.isfinite().all()):
                raise DivergenceError(
                    f"{settings.name} diverged in epoch {epoch + 1} of {settings.epochs} (mean loss "
                    f"{loss:.3g}). Lower lr from {settings.lr:g}, say to {settings.lr / 10:g}, and "
                    "check that the inputs are standardised."
                )
            inll = math.nan if self.monitor is None else self.engine.mean_loss(self.monitor)
        kinetic = math.nan
        if isinstance(settings, Sampler):
            lr = settings.rate(epoch, (steps - 1) / steps)
            kinetic = float(momenta.double().square().sum()) / self.moving * len(self.data) / lr
        self._note([settings.rate(epoch), loss, inll, kinetic, watch.seconds], values)

    def _note(self, trace: list[float], values: Tensor) -> None:
        self.history.append(trace)
        if self.settings.keeps(len(self.history) - 1):
            self.samples.append(values)
            for name, buffer in copied_to("cpu", saved_buffers(self.model)).items():
                self.buffers[name].append(buffer)

    def run(self, progress: bool) -> Chain:
        with progress_bar(self.settings.name, self.settings.epochs, show=progress, unit="epoch") as bar:
            while not self.finished:
                self.advance()
                bar.update()
        return self.chain()

    def chain(self) -> Chain:
        """The samples so far: none during burn-in."""

        def stack(kept: list[Tensor], like: Tensor) -> Tensor:
            return torch.stack(kept) if kept else torch.empty(0, *like.shape, dtype=like.dtype)

        return Chain(
            clone(self.model, weights=False).eval(),
            self.support,
            stack(self.samples, self.engine.get_state()[0]),
            {name: stack(self.buffers[name], buffer) for name, buffer in saved_buffers(self.model).items()},
            np.array(self.history, dtype=np.float64).reshape(-1, len(TRACE_COLUMNS)),
            self.backend,
            tuple(filter(self.settings.keeps, range(len(self.history)))),
        )

    def moving_state(self) -> dict[str, Tensor]:
        """What `resume` needs besides the chain so far."""
        values, momenta = self.engine.get_state()
        if self.settings.keeps(len(self.history) - 1):  # the last sample is the current position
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
