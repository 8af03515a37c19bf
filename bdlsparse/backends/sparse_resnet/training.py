"""Epochs of SGD or SGHMC on the active weights of ResNet20."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from ...common.active_weights import Support
from ...data import Split
from ...samplers.base import Settings, updates_in
from ..plain_torch import batches_of
from .passes import ResNetPasses


class SparseResNetEngine:
    """The compiled twin of `fused.FusedEngine`. Of `model` it changes only BatchNorm's statistics."""

    def __init__(self, model: nn.Module, data: Split, support: Support, settings: Settings) -> None:
        self.data = data
        self.support, self.settings = support, settings
        self.values = support.gather(dict(model.named_parameters()))
        self.gradient, self.velocity, self.noise = (torch.zeros_like(self.values) for _ in range(3))
        self.counters = [value for name, value in model.named_buffers() if name.endswith("batches_tracked")]
        self.most = max(len(batch) for batch in self._batches(torch.arange(len(data))))
        self.passes = ResNetPasses(model, support, self.values, self.gradient, self.most, data.x.shape[1:])
        self.head_positions = tuple(map(torch.from_numpy, support.rows_and_columns("head.weight")))
        # This compiles or loads the kernels, which would otherwise count as the first epoch's time.
        self.passes.backward(self.passes.forward(self.data.x[:1], training=False))

    def _batches(self, order: Tensor) -> list[Tensor]:
        return batches_of(order, self.settings.batch_size, batch_norm=True)

    @torch.no_grad()
    def run_epoch(self, order: Tensor, epoch: int, noise_seed: int) -> float:
        """One pass over the cases in `order`; returns the mean loss. The caller has seeded torch's noise."""
        total, batches = 0.0, self._batches(order)
        updates = updates_in(self.settings, epoch, len(batches), len(self.data))
        for cases, (carry, push, decay, noise, move) in zip(batches, updates, strict=True):
            total += self.loss_and_gradient(*self.data.batch(cases)) * len(cases)
            self.velocity.mul_(carry).add_(self.gradient.add_(self.values, alpha=decay), alpha=push)
            if noise:
                self.velocity.add_(self.noise.normal_(), alpha=noise)
            self.values.add_(self.velocity, alpha=move)
        for counter in self.counters:
            counter += len(batches)
        return total / len(order)

    def loss_and_gradient(self, x: Tensor, y: Tensor) -> float:
        """The mean loss of a training batch. Its gradient is left in `gradient`."""
        pooled, (weight, bias) = self.passes.forward(x, training=True), self._head()
        logits = linear(pooled, weight, bias)
        errors = logits.softmax(dim=1)
        errors[torch.arange(len(y)), y] -= 1
        errors /= len(y)
        self.gradient[self.support.slices["head.weight"]] = (errors.T @ pooled)[self.head_positions]
        self.gradient[self.support.slices["head.bias"]] = errors.sum(dim=0)
        self.passes.backward(errors @ weight)
        return float(cross_entropy(logits, y))

    def _head(self) -> tuple[Tensor, Tensor]:
        weight = self.values.new_zeros(self.support.shapes["head.weight"])
        weight[self.head_positions] = self.values[self.support.slices["head.weight"]]
        return weight, self.values[self.support.slices["head.bias"]]

    def mean_loss(self, data: Split) -> float:
        pooled = torch.cat([self.passes.forward(x, training=False) for x in data.x.split(self.most)])
        return float(cross_entropy(linear(pooled, *self._head()), data.y))

    def get_state(self) -> tuple[Tensor, Tensor]:
        return self.values.clone(), self.velocity.clone()

    def set_state(self, values: Tensor, momenta: Tensor) -> None:
        self.values.copy_(values)
        self.velocity.copy_(momenta)
