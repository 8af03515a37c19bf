"""The only place that chooses among the compiled kernels, the fused path and plain PyTorch."""

import importlib.util
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from ..common.active_weights import Support
from ..common.checks import check_choice
from ..common.model_handling import clone, frozen_modules
from ..data.split import Split
from ..likelihoods import Likelihood
from ..masks import maskable_weights
from ..models import ResNet20, describe_model
from ..samplers.update import Update
from .fused import FusedEngine
from .plain_torch import TorchEngine, TorchPredictor
from .samples import Samples
from .sparse_mlp.recognition import Layers, recognise_mlp

BACKENDS = ("auto", "sparse", "torch")
FUSED_BACKENDS = ("fused", "mixed")  # for training only

# Above this share of active parameters, a good BLAS may beat the kernels.
MAX_DENSITY = 0.5
TINY = 5_000  # parameters, up to which PyTorch's overhead outweighs its BLAS on a full batch
TINY_IN_PREDICTION = 20_000  # there PyTorch also has an overhead for each sample
MAX_UNITS = 2**25  # offsets into a tile are 32-bit


class Backend(NamedTuple):
    """Which path did the work, such as "sparse" or "torch", and why."""

    name: str
    reason: str

    def __str__(self) -> str:
        return f"{self.name} ({self.reason})"


class Engine(Protocol):
    """A backend at training. Its state is the active values and their momenta."""

    model: nn.Module  # whose buffers are current

    def run_epoch(self, order: Tensor, updates: list[Update], noise_seed: int) -> float:
        """One step for each batch of `order`; returns the mean loss. The caller has seeded torch's noise."""

    def mean_loss(self, data: Split) -> float: ...
    def get_state(self) -> tuple[Tensor, Tensor]: ...
    def set_state(self, values: Tensor, momenta: Tensor) -> None: ...


class ExactEngine(Engine, Protocol):
    """What a task that `is_exact` gets."""

    def loss_and_gradient(self, values: np.ndarray) -> tuple[float, np.ndarray]:
        """The mean loss of all examples at these active values, and its gradient. It spoils the state."""


@dataclass(frozen=True)
class Task:
    """What a backend is wanted for: training one model in batches of `batch_size`, or else predicting."""

    models: Sequence[nn.Module]
    support: Support  # the largest
    density: float
    device: torch.device
    inputs: Sequence[Tensor] = ()  # only their dtype and the shape of an example matter
    batch_size: int | None = None
    augments: bool = False
    is_exact: bool = False  # gradients are of the model in evaluation mode
    is_regression: bool = False

    @cached_property
    def mlp(self) -> Layers | None:
        first, *others = (recognise_mlp(model, training=bool(self.batch_size)) for model in self.models)
        return first if all(other == first for other in others) else None

    @cached_property
    def is_resnet(self) -> bool:
        return all(type(model) is ResNet20 and describe_model(model) for model in self.models)


def choose_backend(requested: str, task: Task) -> Backend:
    """The path to take and the reason, or an error if the one that is asked for cannot serve."""
    check_choice("backend", requested, BACKENDS + FUSED_BACKENDS if task.batch_size else BACKENDS)
    if requested != "auto":
        if requested != "torch" and (obstacle := _obstacle(requested, task)):
            raise ValueError(
                f"backend={requested!r} is not possible: {obstacle}. Use backend='auto' or 'torch'."
            )
        return Backend(requested, "asked for")
    fallback, limit = "torch", MAX_DENSITY
    if task.batch_size and not _obstacle("fused", task):
        # The kernels train on one core, where PyTorch's convolutions use all of its threads.
        fallback, limit = "fused", 2 * MAX_DENSITY / torch.get_num_threads()
    elif task.batch_size:
        limit *= min(
            1, max(task.batch_size, 32) / 64
        )  # a batch below the tile of 64 examples leaves lanes idle
    if obstacle := _obstacle("sparse", task):
        return Backend(fallback, obstacle)
    is_tiny = task.support.size <= (TINY if task.batch_size else TINY_IN_PREDICTION)
    if task.density > limit and is_tiny and (task.is_exact or not task.batch_size):
        return Backend("sparse", f"the model has only {task.support.size:,} active parameters")
    name = "sparse" if task.density <= limit else fallback
    return Backend(name, f"{task.density:.1%} of the parameters are active")


def _obstacle(backend: str, task: Task) -> str | None:
    parameters = list(task.models[0].parameters())
    if any(parameter.dtype != torch.float32 for parameter in parameters):
        return "the kernels need float32 parameters"
    if task.batch_size and not all(parameter.requires_grad for parameter in parameters):
        return "some parameters are frozen"
    if task.batch_size and task.is_resnet and (task.is_exact or frozen_modules(task.models[0])):
        return "some of its layers are in evaluation mode"
    if backend == "sparse":
        return _kernels_obstacle(task)
    # A graph replays kernels and skips Python, so it is safe only for a forward pass that we know.
    if not task.is_resnet:
        return "it takes only an unaltered ResNet20"
    if (
        backend == "mixed"
        and task.device.type == "cuda"
        and torch.cuda.get_device_capability(task.device) < (8, 0)
    ):
        return "this GPU has no bfloat16, which came with the A100"
    return None


def _kernels_obstacle(task: Task) -> str | None:
    support = task.support
    if task.device.type != "cpu":
        return f"the kernels run on the CPU, not on {task.device}"
    if support.size >= 2**31 or sum(sum(shape) for shape in support.shapes.values()) >= MAX_UNITS:
        return "the model is too large for the kernels' 32-bit indices"
    if not importlib.util.find_spec("numba"):
        return "numba is not installed"
    last = "head.weight" if task.is_resnet else task.mlp and task.mlp.layers[-1].weight
    if last and task.is_regression and task.batch_size and support.shapes[last][0] > 2:
        return "it has more than two outputs"
    if last and not task.is_regression and support.shapes[last][0] == 1:
        return "the model returns only one logit"
    if task.is_resnet and task.is_regression:
        return "ResNet20's kernels only classify"
    if task.is_resnet:
        if task.batch_size and not support.positions.keys() <= maskable_weights(task.models[0]).keys():
            return "the mask covers biases or BatchNorm"
        expected, misfits = "3 × 32 × 32", [x for x in task.inputs if x.shape[1:] != (3, 32, 32)]
    elif not task.mlp:
        return "the kernels are only for plain ReLU MLPs, and for ResNet20 unaltered"
    elif task.augments:
        return "the kernels do not augment images"
    else:
        features, flattens = support.shapes[task.mlp.layers[0].weight][1], task.mlp.flattens
        misfits = [x for x in task.inputs if math.prod(x.shape[1:]) != features or x.ndim < 2]
        expected, misfits = (
            f"{features} values",
            misfits + [x for x in task.inputs if x.ndim > 2 and not flattens],
        )
    for x in misfits + [x for x in task.inputs if x.dtype != torch.float32]:
        return f"the kernels need floating-point examples of {expected}, not {x.dtype} {tuple(x.shape)}"
    return None


def make_engine(
    backend: Backend, task: Task, data: Split, sizes: list[int], likelihood: Likelihood
) -> Engine:
    """`sizes` are those of an epoch's batches. The engine may change the task's model."""
    model, support = task.models[0], task.support
    if backend.name in FUSED_BACKENDS:  # it takes over the parameters' memory, so it gets a copy
        return FusedEngine(clone(model), data, support, sizes, likelihood, mixed=backend.name == "mixed")
    if backend.name == "torch":
        return TorchEngine(model, data, support, sizes, likelihood, training=not task.is_exact)
    if task.is_resnet:
        from .sparse_resnet.training import SparseResNetEngine  # numba is slow to import

        return SparseResNetEngine(model, data, support, sizes)
    from .sparse_mlp.training import SparseEngine

    assert task.mlp
    return SparseEngine(model, task.mlp.layers, data, support, sizes[0], likelihood)


def make_predictor(backend: Backend, task: Task, chains: Sequence[Samples]) -> Any:
    """Calling it gives the mean probabilities, and its `each_sample` and `all_samples` each sample's own."""
    if backend.name == "torch":
        return TorchPredictor(chains, is_resnet=task.is_resnet)
    chains = [chain.unshared() for chain in chains]
    from .sparse_prediction import SparsePredictor

    return SparsePredictor(chains, None if task.is_resnet or not task.mlp else task.mlp.layers)
