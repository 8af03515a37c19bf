"""The plain PyTorch path: a mask over dense weights. It serves any model on any device."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..common.active_weights import Support
from ..common.devices import convolving_on, copied_to
from ..common.model_handling import (
    call_with,
    clone,
    explaining_misfit,
    first_parameter,
    in_mode,
    probe_logits,
)
from ..data.split import Split, check_finite
from ..samplers.update import Update

if TYPE_CHECKING:
    from ..posterior.chain import Chain

EVALUATION_BATCH = 500
PREDICTION_CHUNK = 20 * EVALUATION_BATCH
OVERFLOW_MESSAGE = "The logits overflowed. Scale the inputs as the training data were scaled."


class TorchEngine:
    """Trains `model` in place, on data that are on its device."""

    def __init__(
        self, model: nn.Module, data: Split, support: Support, sizes: list[int], training: bool = True
    ) -> None:
        self.model, self.data, self.support, self.sizes = model, data, support, sizes
        self.device, self.training = first_parameter(model).device, training
        self.parameters = dict(model.named_parameters())
        self.momenta = {name: torch.zeros_like(parameter) for name, parameter in self.parameters.items()}
        self.keeps = {}
        for name, keep in copied_to(self.device, support.mask()).items():
            self.parameters[name].detach().masked_fill_(~keep, 0)
            self.keeps[name] = keep.to(self.parameters[name].dtype)

    def run_epoch(self, order: Tensor, updates: list[Update], noise_seed: int) -> float:
        total = torch.zeros((), device=self.device)
        self.model.zero_grad()
        with in_mode(self.model, training=self.training), torch.enable_grad():
            for cases, update in zip(order.to(self.device).split(self.sizes), updates, strict=True):
                x, y = self.data.batch(cases)
                loss = cross_entropy(self.model(x), y)
                loss.backward()
                self._move(update)
                total += loss.detach() * len(cases)
        return float(total) / len(order)

    @torch.no_grad()
    def _move(self, update: Update) -> None:
        for name, weight in self.parameters.items():
            if weight.grad is not None:
                normal = torch.randn_like(weight) if update.noise else None
                update.apply(weight, self.momenta[name], weight.grad.to_dense(), normal, self.keeps.get(name))
                weight.grad = None

    @torch.no_grad()
    def mean_loss(self, data: Split) -> float:
        with in_mode(self.model, training=False):
            logits = torch.cat([self.model(x) for x in data.x.split(EVALUATION_BATCH)])
        return float(cross_entropy(logits, data.y))

    def get_state(self) -> tuple[Tensor, Tensor]:
        return self.support.gather(self.parameters), self.support.gather(self.momenta)

    @torch.no_grad()
    def set_state(self, values: Tensor, momenta: Tensor) -> None:
        for tensors, vector in ((self.parameters, values), (self.momenta, momenta)):
            for name, dense in copied_to(self.device, self.support.scatter(vector)).items():
                tensors[name].copy_(dense)


class TorchPredictor:
    """Computes on the device of `x`, with one dense network at a time."""

    def __init__(self, chains: Sequence["Chain"]) -> None:
        self.chains = chains

    def __call__(self, x: Tensor) -> Tensor:
        """The mean of all samples' probabilities."""
        check_finite(x)
        means = [sum(self.each_sample(chunk), torch.tensor(0)) for chunk in x.split(PREDICTION_CHUNK)]
        return torch.cat(means) / sum(map(len, self.chains))

    def each_sample(self, x: Tensor) -> Iterator[Tensor]:
        check_finite(x)
        for chain in self.chains:
            model = clone(chain.architecture, weights=False).eval()
            constants = {name: buffer for name, buffer in model.named_buffers() if not buffer.is_meta}
            for sample in range(len(chain)):
                state = copied_to(x.device, constants | chain.state_dict(sample))
                with convolving_on(x.device), explaining_misfit(x):
                    if sample == 0:
                        probe_logits(model, state, x[:2])
                    logits = [call_with(model, state, batch) for batch in x.split(EVALUATION_BATCH)]
                    exact = torch.promote_types(logits[0].dtype, torch.float32)  # sums in 16 bits stall
                    probabilities = torch.cat(logits).softmax(dim=1, dtype=exact)
                if probabilities.isnan().any():
                    raise ValueError(OVERFLOW_MESSAGE)
                yield probabilities
