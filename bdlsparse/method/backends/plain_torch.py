"""The plain PyTorch path: a mask over dense weights. It serves any model on any device."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from ..common.active_weights import Support
from ..common.devices import convolving_on, copied_to
from ..common.model_handling import (
    call_with,
    clone,
    explaining_misfit,
    first_parameter,
    in_mode,
    probe_outputs,
)
from ..data.split import Split
from ..data.tensors import check_finite
from ..likelihoods import Likelihood, likelihood_of
from ..samplers.update import Update
from .samples import Samples

EVALUATION_BATCH = 500
RESNET_BATCH_ON_CPU = 128  # the fastest that we timed, on one thread or two
PREDICTION_CHUNK = 20 * EVALUATION_BATCH
OVERFLOW_MESSAGE = "The logits overflowed. Scale the inputs as the training data were scaled."


class TorchEngine:
    """Trains `model` in place, on data that are on its device."""

    def __init__(
        self,
        model: nn.Module,
        data: Split,
        support: Support,
        sizes: list[int],
        likelihood: Likelihood | None = None,
        training: bool = True,
    ) -> None:
        self.model, self.data, self.support, self.sizes = model, data, support, sizes
        self.device, self.training = first_parameter(model).device, training
        self.loss = (likelihood or likelihood_of(data)).loss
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
                loss = self.loss(self.model(x), y)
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
        return float(self.loss(logits, data.y))

    def loss_and_gradient(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        start = torch.from_numpy(values)
        self.set_state(start, torch.zeros_like(start))
        # These steps move nothing, and add each batch's share of the gradient to the momenta.
        shares = [size / len(self.data) for size in self.sizes]
        sums = [Update(carry=1.0, push=share, decay=0.0, noise=0.0, move=0.0) for share in shares]
        loss = self.run_epoch(torch.arange(len(self.data)), sums, noise_seed=0)
        return loss, self.get_state()[1].double().numpy()

    def get_state(self) -> tuple[Tensor, Tensor]:
        return self.support.gather(self.parameters), self.support.gather(self.momenta)

    @torch.no_grad()
    def set_state(self, values: Tensor, momenta: Tensor) -> None:
        for tensors, vector in ((self.parameters, values), (self.momenta, momenta)):
            for name, dense in copied_to(self.device, self.support.scatter(vector)).items():
                tensors[name].copy_(dense)


class TorchPredictor:
    """Computes on the device of `x`, with one dense network at a time."""

    def __init__(self, chains: Sequence[Samples], *, is_resnet: bool = False) -> None:
        self.chains, self.is_resnet = chains, is_resnet
        self._probed: set[tuple[int, torch.Size]] = set()
        # Fresh memory for a large model is slow to fill. A call takes these, and puts them back.
        self._spare: dict[torch.device, dict[str, Tensor]] = {}

    def __call__(self, x: Tensor) -> Tensor:
        """The mean of all samples' predictions."""
        check_finite(x)
        means = [sum(self.each_sample(chunk), torch.tensor(0)) for chunk in x.split(PREDICTION_CHUNK)]
        return torch.cat(means) / sum(map(len, self.chains))

    def all_samples(self, x: Tensor) -> Tensor:
        """What `each_sample` gives, as one tensor."""
        return torch.stack(list(self.each_sample(x)))

    def each_sample(self, x: Tensor) -> Iterator[Tensor]:
        check_finite(x)
        dense = self._spare.pop(x.device, None) or _room_for(self.chains[0], x.device)
        for index, chain in enumerate(self.chains):
            model = clone(chain.architecture, weights=False).eval()
            likelihood = likelihood_of(chain.target)
            for state in _dense_samples(chain, dense, x.device):
                with convolving_on(x.device), explaining_misfit(x):
                    if len(x) and not chain.features and (index, x.shape[1:]) not in self._probed:
                        probe_outputs(model, state, x[:2], one=chain.target is not None)
                        self._probed.add((index, x.shape[1:]))
                    outputs = [call_with(model, state, batch) for batch in self._batches(x)]
                prediction = likelihood.predict(torch.cat(outputs))
                if not prediction.isfinite().all():
                    raise ValueError(OVERFLOW_MESSAGE)
                yield prediction
        self._spare[x.device] = dense

    def _batches(self, x: Tensor) -> Iterable[Tensor]:
        # Channels-last convolutions are faster, but in other models that layout can break a `.view`.
        if self.is_resnet and x.device.type == "cpu":
            return (batch.to(memory_format=torch.channels_last) for batch in x.split(RESNET_BATCH_ON_CPU))
        return x.split(EVALUATION_BATCH)


@torch.inference_mode(False)  # or they could not be written outside it
def _room_for(chain: Samples, device: torch.device) -> dict[str, Tensor]:
    like = dict(chain.architecture.named_parameters())
    return {
        name: torch.empty(shape, dtype=like[name].dtype, device=device)
        for name, shape in chain.support.shapes.items()
    }


def _dense_samples(
    chain: Samples, dense: dict[str, Tensor], device: torch.device
) -> Iterator[dict[str, Tensor]]:
    """Each sample's state, in `dense`, which the next one overwrites: the zeros are written only once."""
    model, support = chain.architecture, chain.support
    constants = {name: b for name, b in model.named_buffers() if name not in chain.buffers}
    constants = {name: buffer.to(device, copy=True) for name, buffer in constants.items()}
    frozen = {name: p.to(device, model.get_parameter(name).dtype) for name, p in chain.frozen.items()}
    positions = {name: kept.to(device, torch.long) for name, kept in support.positions.items()}
    for name in positions:
        dense[name].zero_()
    for sample, values in enumerate(chain.values):
        values = values.to(device)
        for name, place in support.slices.items():
            flat = dense[name].view(-1)
            active = values[place].to(dense[name].dtype)
            flat.scatter_(0, positions[name], active) if name in positions else flat.copy_(active)
        buffers = copied_to(device, {name: kept[sample] for name, kept in chain.buffers.items()})
        yield constants | chain.under_every_name(dense | frozen | buffers)
