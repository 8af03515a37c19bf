"""The forms in which training takes its data, and the checks that they fit the model."""

import warnings
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import DataLoader, Dataset, IterableDataset

from ..common.model_handling import (
    call_with,
    explaining_misfit,
    first_parameter,
    in_mode,
    probe_outputs,
    uses_other_weights,
)
from ..common.seeding import seeded
from ..data.ranges import are_wild
from ..data.split import Split
from ..data.target import Target
from ..data.tensors import as_tensor, check_finite
from ..data.warnings_and_limits import DataWarning, check_size, some
from ..likelihoods import likelihood_of

Cases = Split | tuple[Tensor, Tensor] | Dataset | DataLoader


def as_split(data: Cases, model: nn.Module) -> Split:
    """The usable examples. Labels with fractions, for a model with one output, are numbers to predict."""
    split = _every_case(data, model)
    is_usable = usable_cases(split)
    return split if is_usable.all() else split.select(is_usable)


def usable_cases(data: Split) -> Tensor:
    """False where the target is wild. One such value would outweigh all the others."""
    if not data.target:
        return torch.ones(len(data), dtype=torch.bool)
    y = data.y.double().cpu().numpy()
    is_wild = are_wild(y)
    if is_wild.any():
        warnings.warn(
            f"The target {data.target.name!r} is {y[is_wild][0]:.10g} in case "
            f"{some(np.flatnonzero(is_wild))} (counted from 0), far beyond its other values of "
            f"{y[~is_wild].min():g} to {y[~is_wild].max():g}. Training leaves that out. Check its unit, and "
            "whether it stands for a missing value.",
            DataWarning,
            stacklevel=4,
        )
    return torch.from_numpy(~is_wild)


def standardised_labels(data: Split, dtype: torch.dtype) -> Tensor:
    y = likelihood_of(data).encode(data.y, dtype)
    if data.target and not y.isfinite().all():
        raise ValueError(
            f"The target {data.target.name!r} is on the log scale, which cannot hold "
            f"{float(data.y.min()):g}. Give the splits Target.of(y, scale='linear')."
        )
    return y


def _every_case(data: Cases, model: nn.Module) -> Split:
    if isinstance(data, Dataset | DataLoader):
        data = _gathered(data)
    if isinstance(data, Split):
        return data
    if not (isinstance(data, tuple | list) and len(data) == 2):
        raise TypeError(
            "Expected a split such as data.train, or a pair (x, y), or a torch Dataset or DataLoader, not "
            f"{type(data).__name__}."
        )
    x, y = map(as_tensor, data)
    if y.is_floating_point() and len(x) and _has_one_output(model, x):
        return Split(x, y, target=Target.of(y))
    return Split(x, y)


def prepared(data: Split, model: nn.Module) -> tuple[Split, int]:
    """The data on the model's device, in its type, with a target standardised; and the model's outputs."""
    like = first_parameter(model)
    likelihood = likelihood_of(data)
    x = data.x.to(like.dtype) if data.x.is_floating_point() else data.x
    check_finite(x)
    with in_mode(model, training=False), seeded(0, device=like.device), explaining_misfit(x):
        outputs = probe_outputs(model, {}, x[:2].to(like.device), one=data.target is not None)
        if uses_other_weights(model, x[:2].to(like.device)):
            warnings.warn(
                "The model uses weights that are not among its parameters(), so they are neither trained "
                "nor sampled. Keep layers in an nn.ModuleList, and call them through self.",
                stacklevel=4,
            )
    likelihood.check(outputs, data.y)
    y = standardised_labels(data, like.dtype)
    return replace(data, x=x.to(like.device), y=y.to(like.device)), outputs.shape[1]


def _has_one_output(model: nn.Module, x: Tensor) -> bool:
    like = first_parameter(model)
    two = x[:2].to(like.device, like.dtype if x.is_floating_point() else x.dtype, copy=True)
    with in_mode(model, training=False), seeded(0, device=like.device), explaining_misfit(x):
        return getattr(call_with(model, {}, two), "shape", ())[1:] == (1,)


def _gathered(source: Dataset | DataLoader) -> tuple[Tensor, Tensor]:
    """One pass, kept in memory: the kernels draw their own batches."""
    loader = source if isinstance(source, DataLoader) else DataLoader(source, batch_size=256)
    dataset, batches, values = loader.dataset, [], 0
    with seeded(0, "one pass"):
        for batch in loader:
            if not (isinstance(batch, tuple | list) and [isinstance(b, Tensor) for b in batch] == [True] * 2):
                raise TypeError("Each example of a Dataset must be a pair: a tensor of inputs, and a number.")
            batches.append(batch)
            values += batch[0].numel()
            check_size(
                type(dataset).__name__, values, "Pass fewer examples, or use bs.SGHMC in your own loop."
            )
        if not batches:
            raise ValueError("There are no examples. Pass at least one.")
        if not isinstance(dataset, IterableDataset) and _is_random(dataset):
            warnings.warn(
                "The Dataset is read once, so each example keeps one draw of its random transform. For fresh "
                "ones in every epoch, use bs.SGHMC in your own loop.",
                DataWarning,
                stacklevel=5,
            )
    x, y = (torch.cat(part) for part in zip(*batches, strict=True))
    if not isinstance(dataset, IterableDataset) and len(x) < len(loader.sampler):  # type: ignore[arg-type]
        raise ValueError(
            "The DataLoader is read once, and would lose its last examples. Set drop_last=False."
        )
    return x, y


def _is_random(dataset: Dataset) -> bool:
    first, *others = (dataset[0][0] for _ in range(12))
    return isinstance(first, Tensor) and not all(map(first.equal, others))
