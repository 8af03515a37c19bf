"""What the chapter on cost times the kernels against: each library used as well as we know how."""

import copy
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import scipy.sparse
import torch
from PIL import Image
from torch import Tensor, nn

from ..method.data.split import Split
from ..method.masks import Mask
from ..method.posterior.ensemble import Ensemble
from ..method.samplers import SGDSettings
from ..method.samplers.defaults import PAPERS
from ..study.profiles import get_profile

Predictor = Callable[[Tensor], Tensor]

CASES_AT_ONCE = 256  # keeps the activations of 50 samples in the last-level cache
IMAGES_AT_ONCE = 32
HMC_BATCH = 2000  # faster than 500, or than all of 6,000 examples at once


def _states(ensemble: Ensemble) -> list[dict[str, Tensor]]:
    return [chain.state_dict(sample) for chain in ensemble.chains for sample in range(len(chain))]


def _stacked_layers(ensemble: Ensemble) -> list[tuple[Tensor, Tensor]]:
    """An MLP's weights as (samples, outputs, inputs) and its biases as (samples, outputs, 1)."""
    states = _states(ensemble)
    stacks = [torch.stack([state[name] for state in states]) for name in states[0]]
    return [(weights, biases[..., None]) for weights, biases in zip(stacks[::2], stacks[1::2], strict=True)]


def _stacked_mlp(matrices: list[Any], biases: list[Any], use_numpy: bool) -> Predictor:
    """All samples in one product a layer. A matrix is dense and batched, or has samples along its rows."""

    def predict_chunk(x: Tensor) -> Tensor:
        columns = x.flatten(1).T.contiguous()
        hidden: Any = columns.numpy() if use_numpy else columns
        for depth, (matrix, bias) in enumerate(zip(matrices, biases, strict=True)):
            if depth > 0:
                hidden = np.maximum(hidden, 0, out=hidden) if use_numpy else hidden.relu_()
            hidden = matrix @ (hidden if matrix.ndim == 3 else hidden.reshape(-1, len(x)))
            hidden = hidden.reshape(len(bias), -1, len(x))
            hidden += bias
        return torch.as_tensor(hidden).softmax(dim=1).mean(dim=0).T

    return lambda x: torch.cat([predict_chunk(chunk) for chunk in x.split(CASES_AT_ONCE)])


def dense_mlp(ensemble: Ensemble, library: str) -> Predictor:
    """Stacked samples in dense "numpy" or "torch"."""
    weights, biases = map(list, zip(*_stacked_layers(ensemble), strict=True))
    weights[0] = weights[0].flatten(0, 1)  # all samples read the same input
    if library == "numpy":
        weights, biases = ([tensor.numpy() for tensor in tensors] for tensors in (weights, biases))
    return _stacked_mlp(weights, biases, library == "numpy")


def stacked_csr_layers(ensemble: Ensemble) -> Iterator[tuple[Any, Tensor]]:
    """Each layer of all samples as one SciPy matrix, with its biases."""
    for depth, (weights, bias) in enumerate(_stacked_layers(ensemble)):
        blocks = [scipy.sparse.csr_array(sample) for sample in weights.numpy()]
        yield (scipy.sparse.block_diag if depth else scipy.sparse.vstack)(blocks, format="csr"), bias


def csr_mlp(ensemble: Ensemble, library: str) -> Predictor:
    """Stacked samples as one CSR matrix a layer, in "scipy" or "torch"."""
    matrices, biases = [], []
    for matrix, bias in stacked_csr_layers(ensemble):
        if library == "torch":
            starts, columns = (torch.from_numpy(part).int() for part in (matrix.indptr, matrix.indices))
            with warnings.catch_warnings(action="ignore", category=UserWarning):  # "CSR support is in beta"
                matrix = torch.sparse_csr_tensor(starts, columns, torch.from_numpy(matrix.data), matrix.shape)
        matrices.append(matrix)
        biases.append(bias if library == "torch" else bias.numpy())
    return _stacked_mlp(matrices, biases, library == "scipy")


def folded_resnet(ensemble: Ensemble) -> Predictor:
    """One channels-last ResNet20 a sample, with BatchNorm folded into the convolutions."""
    networks = []
    for state in _states(ensemble):
        network: Any = copy.deepcopy(ensemble.chains[0].architecture).eval()
        network.load_state_dict(state, assign=True)
        for pair in [module for module in network.modules() if hasattr(module, "norm")]:
            pair.conv = nn.utils.fuse_conv_bn_eval(pair.conv, pair.norm)
            pair.norm = nn.Identity()
        networks.append(network.to(memory_format=torch.channels_last))

    @torch.inference_mode()
    def predict(x: Tensor) -> Tensor:
        chunks = x.contiguous(memory_format=torch.channels_last).split(IMAGES_AT_ONCE)
        return torch.stack(
            [torch.cat([net(chunk) for chunk in chunks]).softmax(dim=1) for net in networks]
        ).mean(dim=0)

    return predict


def posteriors_sghmc(model: nn.Module, data: Split, mask: Mask, epochs: int) -> dict[str, Tensor]:
    """Masked SGHMC with the `posteriors` library, at the paper's settings. Returns the last parameters."""
    with warnings.catch_warnings(action="ignore", category=FutureWarning):  # from its own dependencies
        import posteriors

    settings, cases = get_profile("paper").sghmc, len(data)

    def log_posterior(parameters: dict[str, Tensor], batch: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        loss = nn.functional.cross_entropy(torch.func.functional_call(model, parameters, batch[0]), batch[1])
        squares = sum(parameter.square().sum() for parameter in parameters.values())
        return -loss - settings.prior_precision / (2 * cases) * squares, loss.detach()

    step = settings.lr**0.5  # its step size is the root of our rate, and its momentum ours over that
    sampler = posteriors.sgmcmc.sghmc.build(
        log_posterior, lr=step, alpha=settings.friction / step, temperature=1 / cases, momenta=0.0
    )
    factors = {name: keep.float() for name, keep in mask.items()}
    state = sampler.init({name: p.detach() * factors.get(name, 1) for name, p in model.named_parameters()})
    for _ in range(epochs):
        for batch in torch.randperm(cases).split(settings.batch_size):
            state, _ = sampler.update(state, data.batch(batch), inplace=True)
            for name, factor in factors.items():
                state.params[name].mul_(factor)
    return dict(state.params)


def masked_potential(model: nn.Module, data: Split, mask: Mask) -> Callable[[dict[str, Tensor]], Tensor]:
    """−log p(θ, data) at the paper's prior, as a function of the dense parameters."""
    factors = {name: keep.float() for name, keep in mask.items()}
    batches = list(zip(data.x.split(HMC_BATCH), data.y.split(HMC_BATCH), strict=True))

    def potential(parameters: dict[str, Tensor]) -> Tensor:
        masked = {name: p * factors[name] if name in factors else p for name, p in parameters.items()}
        misfit = sum(
            nn.functional.cross_entropy(torch.func.functional_call(model, masked, x), y, reduction="sum")
            for x, y in batches
        )
        squares = torch.stack([parameter.square().sum() for parameter in masked.values()]).sum()
        return misfit + PAPERS["prior_precision"] / 2 * squares

    return potential


def pyro_hmc(model: nn.Module, data: Split, mask: Mask, steps: int, step_size: float) -> None:
    """One trajectory of Pyro's HMC on the masked dense model."""
    from pyro.infer import HMC

    fixed = {"adapt_step_size": False, "adapt_mass_matrix": False}
    kernel = HMC(
        potential_fn=masked_potential(model, data, mask), step_size=step_size, num_steps=steps, **fixed
    )
    kernel.initial_params = {name: p.detach().clone() for name, p in model.named_parameters()}
    kernel.setup(0)
    kernel.sample(kernel.initial_params)


def autograd_potential(
    widths: Sequence[int], data: Split, loss: Callable[[Tensor, Tensor], Tensor]
) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """MCLMC's potential and its gradient, for a dense MLP with a standard normal prior, by plain PyTorch."""
    shapes = [shape for inputs, outputs in pairwise(widths) for shape in ((outputs, inputs), (outputs,))]

    def potential(position: np.ndarray) -> tuple[float, np.ndarray]:
        flat = torch.from_numpy(position).float().requires_grad_()
        parts = flat.split([math.prod(shape) for shape in shapes])
        x = data.x
        for layer in range(0, len(parts), 2):
            x = nn.functional.linear(
                x.relu() if layer else x, parts[layer].view(shapes[layer]), parts[layer + 1]
            )
        energy = len(data) * loss(x, data.y)
        (gradient,) = torch.autograd.grad(energy, flat)
        return energy.item() + position @ position / 2, gradient.numpy() + position

    return potential


def dataloader_sgd(model: nn.Module, images: np.ndarray, labels: Tensor, epochs: int, workers: int) -> float:
    """SGD as tutorials write it, with torchvision's transforms on each image. Returns the last loss.

    `images` are bytes shaped (examples, 32, 32, 3), as torchvision's CIFAR holds them.
    """
    device = next(model.parameters()).device
    loader = torch.utils.data.DataLoader(
        _Transformed(images, labels.tolist()),
        batch_size=SGDSettings.batch_size,
        shuffle=True,
        num_workers=workers,
        persistent_workers=workers > 0,
        pin_memory=device.type == "cuda",
    )
    optimizer = torch.optim.SGD(model.parameters(), PAPERS["lr"], SGDSettings.momentum, weight_decay=1e-4)
    for _ in range(epochs):
        for x, y in loader:
            optimizer.zero_grad()
            x = x.to(device, non_blocking=True)
            y = y.to(device, non_blocking=True)
            loss = nn.functional.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
    return loss.item()


class _Transformed(torch.utils.data.Dataset):
    def __init__(self, images: np.ndarray, labels: list[int]) -> None:
        from torchvision import transforms

        self.images, self.labels = images, labels
        augment = [transforms.RandomCrop(32, padding=4), transforms.RandomHorizontalFlip()]
        self.transform = transforms.Compose(
            [*augment, transforms.ToTensor(), transforms.Normalize(0.5, 0.25)]
        )

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        return self.transform(Image.fromarray(self.images[index])), self.labels[index]
