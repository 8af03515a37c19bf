"""Epochs of SGD or SGHMC on the active weights of ResNet20."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear

from ...common.active_weights import Support
from ...data.split import Split
from ...samplers.update import Update
from .passes import ResNetPasses


class SparseResNetEngine:
    """Of `model` it changes only BatchNorm's statistics."""

    def __init__(self, model: nn.Module, data: Split, support: Support, sizes: list[int]) -> None:
        self.model, self.data, self.support, self.sizes = model, data, support, sizes
        self.values = support.gather(dict(model.named_parameters()))
        self.gradient, self.velocity, self.noise = (torch.zeros_like(self.values) for _ in range(3))
        self.counters = [value for name, value in model.named_buffers() if name.endswith("batches_tracked")]
        self.passes = ResNetPasses(
            model, support, self.values, self.gradient, max(self.sizes), data.x.shape[1:]
        )
        self.head_positions = tuple(map(torch.from_numpy, support.rows_and_columns("head.weight")))
        # This compiles or loads the kernels, which would otherwise count as the first epoch's time.
        self.passes.backward(self.passes.forward(self.data.x[:1], training=False))

    @torch.no_grad()
    def run_epoch(self, order: Tensor, updates: list[Update], noise_seed: int) -> float:
        total = 0.0
        for cases, update in zip(order.split(self.sizes), updates, strict=True):
            total += self.loss_and_gradient(*self.data.batch(cases)) * len(cases)
            update.apply(
                self.values, self.velocity, self.gradient, self.noise.normal_() if update.noise else None
            )
        for counter in self.counters:
            counter += len(updates)
        return total / len(order)

    def loss_and_gradient(self, x: Tensor, y: Tensor) -> float:
        """The mean loss of a training batch. Its gradient is left in `gradient`."""
        pooled = self.passes.forward(x, training=True)
        (weight, bias) = self._head()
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
        pooled = torch.cat([self.passes.forward(x, training=False) for x in data.x.split(max(self.sizes))])
        return float(cross_entropy(linear(pooled, *self._head()), data.y))

    def get_state(self) -> tuple[Tensor, Tensor]:
        return self.values.clone(), self.velocity.clone()

    def set_state(self, values: Tensor, momenta: Tensor) -> None:
        self.values.copy_(values)
        self.velocity.copy_(momenta)
