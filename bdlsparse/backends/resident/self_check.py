"""Before the kernels' first use on a device: one batch through them, and through PyTorch."""

import functools

import torch
from torch import Tensor, nn

from ...common.active_weights import Support
from ...common.devices import convolving_on
from ...common.model_handling import clone
from ...common.seeding import seeded
from ...data.split import Split
from ...models import ResNet20
from ...samplers.update import Update
from ..plain_torch import TorchEngine
from .engine import ResidentEngine

# In the emulator, bfloat16 alone puts the gradient 0.18 off for 2 images, and 0.03 for 128.
TOLERANCES = {"loss in evaluation": 0.03, "loss": 0.01, "gradient": 0.3}
_ONLY_THE_GRADIENT = Update(carry=0, push=1, decay=0, noise=0, move=0)  # leaves it in the momenta


@functools.cache
def check_kernels(device: torch.device, images: int) -> None:
    """The batch is as large as the real ones, since its images meet in BatchNorm's sums."""
    errors = relative_errors(device, images)
    for name, error in errors.items():
        if not error <= TOLERANCES[name]:
            raise RuntimeError(
                f"On this GPU the resident kernels' {name} is {error:.0%} off PyTorch's, so they are not "
                "used. Pass backend='mixed', or precision='bfloat16' to a study."
            )


def relative_errors(device: torch.device, images: int) -> dict[str, float]:
    with seeded(0, "self-check"):
        model = _network().to(device)
        # With classes that differ, a large batch's gradient does not cancel down to its rounding.
        labels = torch.arange(images) % 2
        x = torch.randn(2, 3, 32, 32)[labels] + 0.3 * torch.randn(images, 3, 32, 32)
    data = Split(x.to(device), labels.to(device))
    support = Support.of(model, {})
    ours, exact = (
        _results(kind(clone(model), data, support, [images])) for kind in (ResidentEngine, TorchEngine)
    )
    return {
        name: float(
            torch.stack(
                [(a - b).norm() / b.norm() for a, b in zip(ours[name], exact[name], strict=True)]
            ).max()
        )
        for name in TOLERANCES
    }


def _network() -> nn.Module:
    model = ResNet20(seed=0)
    for norm in model.modules():
        if isinstance(norm, nn.BatchNorm2d):
            nn.init.uniform_(
                norm.bias, 0.5, 1.5
            )  # fewer ReLUs are then near enough to zero for rounding to flip
    return model


def _results(engine: TorchEngine) -> dict[str, list[Tensor]]:
    """The gradient comes layer by layer, so that a small layer's fault does not drown in the rest."""
    with convolving_on(engine.device):
        evaluated = engine.mean_loss(engine.data)
        loss = engine.run_epoch(torch.arange(len(engine.data)), [_ONLY_THE_GRADIENT], noise_seed=0)
    by_layer: dict[str, list[Tensor]] = {}
    for name, gradient in engine.support.scatter(engine.get_state()[1]).items():
        by_layer.setdefault(name.rpartition(".")[0], []).append(gradient.flatten())
    return {
        "loss in evaluation": [torch.tensor(evaluated)],
        "loss": [torch.tensor(loss)],
        "gradient": [torch.cat(parts) for parts in by_layer.values()],
    }
