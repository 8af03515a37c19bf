"""The plain PyTorch path: a mask over dense weights. It serves any model on any device."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy

from ..common.active_weights import Support
from ..common.devices import convolving_on, copied_to
from ..common.model_handling import clone, explaining_misfit, first_parameter, in_mode
from ..data.split import Split, check_finite
from ..masks import Mask
from ..posterior.chain import Chain
from ..samplers.base import Settings, SGDSettings, rates_in
from ..samplers.optimizer import SGHMC

EVALUATION_BATCH = 500
PREDICTION_CHUNK = 20 * EVALUATION_BATCH
OVERFLOW_MESSAGE = "The logits overflowed. Scale the inputs as the training data were scaled."


class DenseEngine:
    """What the engines share that keep dense parameters in `model`, with the data on its device."""

    momenta: dict[str, Tensor]

    def __init__(self, model: nn.Module, data: Split, support: Support) -> None:
        self.model, self.support = model, support
        self.device = first_parameter(model).device
        self.data = data
        self.parameters = dict(model.named_parameters())

    @torch.no_grad()
    def mean_loss(self, data: Split) -> float:
        with in_mode(self.model, training=False):
            logits = torch.cat([self.model(x) for x in data.x.split(EVALUATION_BATCH)])
        return float(cross_entropy(logits, data.y))

    def get_state(self) -> tuple[Tensor, Tensor]:
        """The active values and their momenta."""
        return self.support.gather(self.parameters), self.support.gather(self.momenta)

    @torch.no_grad()
    def set_state(self, values: Tensor, momenta: Tensor) -> None:
        for tensors, vector in ((self.parameters, values), (self.momenta, momenta)):
            for name, dense in copied_to(self.device, self.support.scatter(vector)).items():
                tensors[name].copy_(dense)


def batches_of(order: Tensor, size: int, *, batch_norm: bool) -> list[Tensor]:
    batches = list(order.split(size))
    if batch_norm and len(batches[-1]) == 1:  # one case has no batch statistics
        batches[-2:] = [torch.cat(batches[-2:])]
    return batches


class TorchEngine(DenseEngine):
    """Runs epochs of SGD or SGHMC on `model`, in place."""

    def __init__(
        self, model: nn.Module, data: Split, mask: Mask, support: Support, settings: Settings
    ) -> None:
        super().__init__(model, data, support)
        self.settings = settings
        self.has_batch_norm = any(isinstance(m, nn.modules.batchnorm._BatchNorm) for m in model.modules())
        self.gradient_masks: list[tuple[Tensor, Tensor]] = []
        self.optimizer: torch.optim.Optimizer
        if isinstance(settings, SGDSettings):
            self.optimizer = torch.optim.SGD(
                model.parameters(),
                settings.lr,
                momentum=settings.momentum,
                weight_decay=settings.weight_decay,
                fused=self.device.type in ("cpu", "cuda"),
            )
            for name, keep in mask.items():
                weight = self.parameters[name]
                weight.detach().masked_fill_(~keep, 0)
                self.gradient_masks.append((weight, keep.to(weight.dtype)))
        else:
            self.optimizer = SGHMC(
                model.named_parameters(),
                settings.lr,
                num_data=len(data),
                friction=settings.friction,
                prior_precision=settings.prior_precision,
                temperature=settings.temperature,
                mask=mask,
            )
        self.momenta = {name: torch.zeros_like(parameter) for name, parameter in self.parameters.items()}
        for name, parameter in self.parameters.items():
            self.optimizer.state[parameter]["momentum_buffer"] = self.momenta[name]

    def run_epoch(self, order: Tensor, epoch: int, noise_seed: int) -> float:
        """One pass over the cases in `order`; returns the mean loss. The caller has seeded torch's noise."""
        batches = batches_of(order.to(self.device), self.settings.batch_size, batch_norm=self.has_batch_norm)
        total = torch.zeros((), device=self.device)
        with in_mode(self.model, training=True), torch.enable_grad():
            for cases, lr in zip(batches, rates_in(self.settings, epoch, len(batches)), strict=True):
                self.optimizer.param_groups[0]["lr"] = lr
                x, y = self.data.batch(cases)
                self.optimizer.zero_grad()
                loss = cross_entropy(self.model(x), y)
                loss.backward()
                # A weight that starts at zero and gets no gradient stays there, momentum and decay included.
                for weight, keep in self.gradient_masks:
                    if weight.grad is not None:
                        weight.grad.mul_(keep)
                self.optimizer.step()
                total += loss.detach() * len(cases)
        self.optimizer.zero_grad()
        return float(total) / len(order)


def sample_probabilities(chains: Sequence[Chain], x: Tensor) -> Iterator[Tensor]:
    """Each sample's class probabilities, computed on the device of `x` with one dense network at a time."""
    check_finite(x)
    return (probabilities for chain in chains for probabilities in _probabilities(chain, x))


def _probabilities(chain: Chain, x: Tensor) -> Iterator[Tensor]:
    model = clone(chain.architecture, weights=False).eval()
    constants = {name: buffer.to(x.device) for name, buffer in model.named_buffers() if not buffer.is_meta}
    for sample in range(len(chain)):
        state = constants | copied_to(x.device, chain.state_dict(sample))
        with torch.no_grad(), convolving_on(x.device), explaining_misfit(x):
            logits = [
                torch.func.functional_call(model, state, batch, tie_weights=False)
                for batch in x.split(EVALUATION_BATCH)
            ]
            probabilities = torch.cat(logits).softmax(dim=1)
        if probabilities.isnan().any():
            raise ValueError(OVERFLOW_MESSAGE)
        yield probabilities


def predict(chains: Sequence[Chain], x: Tensor) -> Tensor:
    """The mean of all samples' probabilities."""
    check_finite(x)
    parts = []
    for chunk in x.split(PREDICTION_CHUNK):
        each = (probabilities for chain in chains for probabilities in _probabilities(chain, chunk))
        total = next(each)
        for probabilities in each:
            total += probabilities
        parts.append(total)
    return torch.cat(parts) / sum(len(chain) for chain in chains)
