"""Data held as tensors, and augmented by the batch."""

import hashlib
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.checks import check_choice, check_count, check_number
from ..common.seeding import seeded
from .user.preprocessing import Preprocessing

CROP_PADDING = 4
SKEWED = 0.75  # an exponential distribution has a skewness of 2

Bounds = tuple[float | None, float | None]


def as_tensor(values: Any) -> Tensor:
    """A tensor from a tensor, a list or any NumPy array, reversed or read-only ones included."""
    if isinstance(values, Tensor):
        return values.detach()
    array = np.require(values, requirements=["C", "W"])
    if array.dtype.kind not in "biuf":
        raise ValueError(f"Expected numbers, but got values of type {array.dtype}. Convert them first.")
    return torch.from_numpy(array)


def check_labels(labels: Tensor, cases: int, classes: int | None = None) -> None:
    """Refuse labels that are not one class index for each case."""
    if labels.shape != (cases,):
        raise ValueError(f"Expected one label for each of {cases} cases, got shape {tuple(labels.shape)}.")
    if labels.is_floating_point():
        raise ValueError(
            f"Labels must be whole class indices, not {labels.dtype}. Convert them with .long(). To predict "
            "a number, give the model one output, or load the data with task='regression'."
        )
    if cases == 0:
        raise ValueError("There are no cases. Pass at least one.")
    lowest, highest = (int(bound) for bound in labels.long().aminmax())
    if lowest < 0 or (classes is not None and highest >= classes):
        allowed = "start at 0" if classes is None else f"lie in 0..{classes - 1} for {classes} classes"
        raise ValueError(f"Labels run from {lowest} to {highest}, but must {allowed}. Renumber them.")


def check_finite(x: Tensor) -> None:
    """Refuse inputs with NaN or infinity, naming the first such case."""
    # The sum needs no temporary and is finite whenever all is well; only then look closer.
    if x.is_floating_point() and not x.sum().isfinite():
        bad = (~x.reshape(len(x), -1).isfinite().all(dim=1)).nonzero()
        if len(bad):
            raise ValueError(f"Case {int(bad[0])} holds NaN or infinity. Fill in or remove such values.")


@dataclass(frozen=True)
class Target:
    """A number to predict. The network's first output stands for `(number - mean) / deviation`.

    With a `shift`, it is on the log scale: `log(number + shift)` takes the number's place, and `mean` and
    `deviation` are those of the logarithms. Predictions and intervals stay from `lowest` to `highest`.
    """

    mean: float = 0.0
    deviation: float = 1.0
    name: str = "y"
    shift: float | None = None
    lowest: float | None = None
    highest: float | None = None

    def __post_init__(self) -> None:
        if not (math.isfinite(self.mean) and 0 < self.deviation < math.inf and isinstance(self.name, str)):
            raise ValueError("A target needs a finite mean, a deviation above 0, and a name.")
        if not (math.isfinite(self.shift or 0) and self.bounds[0] < self.bounds[1]):
            raise ValueError("A target needs a finite shift, and a lowest value below its highest.")

    @classmethod
    def of(cls, y: Tensor, name: str = "y", *, scale: str = "auto", bounds: Bounds | None = None) -> "Target":
        """The target that suits these training values.

        Args:
            scale: "linear", "log", or "auto" for the log scale if they are never negative, and skewed.
            bounds: the lowest and the highest possible value, or None for no limit. By default a number that
                is never negative stays so, and a share that comes near 1 stays below it.
        """
        check_choice("scale", scale, ["auto", "linear", "log"])
        y = _as_numbers(y, len(y)).double()
        least, most = map(float, y.aminmax())
        if least == most:
            raise ValueError(f"The target {name!r} is always {least:g}, so there is nothing to learn.")
        if scale == "log" and least < 0:
            raise ValueError(f"The target {name!r} goes down to {least:g}, so it has no log. Use 'linear'.")
        if bounds is None:
            bounds = (0.0, 1.0 if 0.9 <= most <= 1 else None) if least >= 0 else (None, None)
        lowest, highest = (None if bound is None or math.isinf(bound) else float(bound) for bound in bounds)
        shift = None
        if least >= 0 and scale != "linear":
            shift = _shift_for(y)
            logs = (y + shift).log()
            if scale == "log" or _skewness(y) > max(SKEWED, abs(_skewness(logs))):
                y = logs
            else:
                shift = None
        target = cls(float(y.mean()), float(y.std(correction=0)), name, shift, lowest, highest)
        if least < target.bounds[0] or most > target.bounds[1]:
            raise ValueError(
                f"The target {name!r} runs from {least:g} to {most:g}. Widen the bounds to that."
            )
        return target

    @property
    def bounds(self) -> tuple[float, float]:
        """:meta private:"""
        return (
            -math.inf if self.lowest is None else self.lowest,
            math.inf if self.highest is None else self.highest,
        )

    def standardised(self, y: Tensor) -> Tensor:
        """Numbers as the network's first output gives them."""
        return ((y if self.shift is None else (y.double() + self.shift).log()) - self.mean) / self.deviation

    def log_stretch(self, y: Tensor) -> Tensor:
        """What a log density of standardised values loses when it is put in the target's own units.

        :meta private:
        """
        logs = torch.zeros_like(y) if self.shift is None else (y + self.shift).log()
        return logs + math.log(self.deviation)


def _shift_for(y: Tensor) -> float:
    """Zero needs a logarithm too. A count may be 0, even if none in training is."""
    if not (y % 1).any() and y.min() <= 1:
        return max(1.0, float(np.quantile(y[y > 0].cpu(), 0.05)))
    return 0.0 if y.min() > 0 else float(np.quantile(y[y > 0].cpu(), 0.05))


def _skewness(y: Tensor) -> float:
    return float(((y - y.mean()) / y.std(correction=0)).pow(3).mean())


def _as_numbers(y: Tensor, cases: int) -> Tensor:
    if y.shape not in ((cases,), (cases, 1)) or not cases:
        raise ValueError(f"Expected one number for each of {cases} cases, got shape {tuple(y.shape)}.")
    y = y.flatten() if y.is_floating_point() else y.flatten().double()
    check_finite(y)
    return y


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """Inputs `x` and class indices `y`, with the cases along the first axis.

    `crop_fill` turns on the paper's augmentation of training batches: a random flip, and a random crop
    after padding by 4 pixels with this value for each channel. With a `target`, the task is regression, and
    `y` holds numbers in their own units.
    """

    x: Tensor
    y: Tensor
    crop_fill: tuple[float, ...] | None = None
    target: Target | None = None

    def __post_init__(self) -> None:
        x, y = as_tensor(self.x), as_tensor(self.y)
        if not self.target:
            check_labels(y, len(x))
        if self.crop_fill is not None and (x.ndim != 4 or x.shape[1] != len(self.crop_fill)):
            raise ValueError(
                f"crop_fill needs images shaped (cases, {len(self.crop_fill)}, height, width), "
                f"got {tuple(x.shape)}."
            )
        object.__setattr__(self, "x", x)
        object.__setattr__(self, "y", _as_numbers(y, len(x)) if self.target else y.long())

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"Split({len(self):,} cases of shape {tuple(self.x.shape[1:])})"

    def batch(self, cases: Tensor) -> tuple[Tensor, Tensor]:
        """The given cases as a training batch, augmented if this split asks for it."""
        x = self.x.index_select(0, cases)
        return (x if self.crop_fill is None else flip_and_crop(x, self.crop_fill)), self.y[cases]

    def balanced_subset(self, cases: int, *, seed: int = 0) -> "Split":
        """A random subset in which the classes are as even as the data allow."""
        check_count("cases", cases)
        if cases > len(self):
            raise ValueError(f"Asked for {cases:,} cases, but there are only {len(self):,}.")
        with seeded(seed, "subset"):
            shuffled, rank_in_class = _shuffled_ranks(self._strata)
        return self.select(shuffled[rank_in_class.argsort(stable=True)[:cases]].sort().values)

    def hold_out(self, fraction: float, *, seed: int = 0) -> tuple["Split", "Split"]:
        """The rest, and a random `fraction` of each class on which to choose settings."""
        held = stratified_choice(self._strata, fraction, seed)
        return self.select(~held), replace(self.select(held), crop_fill=None)

    def select(self, cases: Tensor) -> "Split":
        """The cases at these indices, or where this is true."""
        return replace(self, x=self.x[cases], y=self.y[cases])

    @property
    def _strata(self) -> Tensor:
        return torch.zeros(len(self), dtype=torch.long) if self.target else self.y


def _shuffled_ranks(labels: Tensor) -> tuple[Tensor, Tensor]:
    """A random order of the cases and, along it, how many of the same class came before."""
    shuffled = torch.randperm(len(labels))
    labels = labels.cpu()[shuffled]
    rank_in_class = torch.empty_like(labels)
    for label in labels.unique():
        members = labels == label
        rank_in_class[members] = torch.arange(int(members.sum()))
    return shuffled, rank_in_class


def stratified_choice(labels: Tensor, fraction: float, seed: int) -> Tensor:
    """True for `fraction` of each class: at least one case, unless that would leave the class none."""
    check_number("The fraction to hold out", fraction, positive=True, at_most=1)
    with seeded(seed, "hold out"):
        shuffled, rank_in_class = _shuffled_ranks(labels)
    sizes = labels.cpu().bincount()
    quotas = (sizes.double() * fraction).round().clamp(min=1).minimum(sizes - 1)
    chosen = torch.empty(len(labels), dtype=torch.bool)
    chosen[shuffled] = rank_in_class < quotas[labels.cpu()[shuffled]]
    if not chosen.any():
        raise ValueError("Every class has a single case, so none can be held out. Add cases.")
    return chosen


@dataclass(frozen=True, eq=False)
class Data:
    """A training and a test `Split`, the names of the classes, and the name of the data set.

    `load_data` adds the `preprocessing` that made the inputs, and the kind of files that were its `source`.
    For regression there are no classes, and the splits have a `target`.
    """

    train: Split
    test: Split
    classes: tuple[str, ...]
    name: str = "custom"
    preprocessing: Preprocessing | None = None
    source: str = "tensors"

    def __repr__(self) -> str:
        labels = f"target {self.train.target.name!r}" if self.train.target else f"{len(self.classes)} classes"
        return (
            f"Data({self.name}: {len(self.train):,} training and {len(self.test):,} test cases "
            f"of shape {tuple(self.train.x.shape[1:])}, {labels})"
        )

    def fingerprint(self) -> str:
        """A hash of the content, which changes with any input, label or augmentation setting."""
        digest = hashlib.sha256()
        for split in (self.train, self.test):
            digest.update(repr((tuple(split.x.shape), split.x.dtype, split.crop_fill)).encode())
            for tensor in (split.x, split.y):
                digest.update(tensor.cpu().contiguous().numpy().data)
        return digest.hexdigest()[:24]


def draw_crops(cases: int, device: torch.device) -> Tensor:
    """For each image: the top and left of its crop in the padded image, and whether it flips."""
    top, left = torch.randint(2 * CROP_PADDING + 1, (2, cases), device=device)
    return torch.stack([top, left, torch.rand(cases, device=device) < 0.5], dim=1)


def flip_and_crop(images: Tensor, fill: tuple[float, ...]) -> Tensor:
    """Flip each image with probability 1/2 and shift it by up to 4 pixels, all in one gather."""
    cases, channels, height, width = images.shape
    pad, device = CROP_PADDING, images.device
    padded = images.new_empty(cases, channels, height + 2 * pad, width + 2 * pad)
    for channel, value in enumerate(fill):
        padded[:, channel] = value
    padded[..., pad:-pad, pad:-pad] = images
    top, left, flips = draw_crops(cases, device).split(1, dim=1)
    rows = top + torch.arange(height, device=device)
    columns = left + torch.arange(width, device=device)
    columns = torch.where(flips.bool(), columns.flip(1), columns)
    pixels = (rows[:, :, None] * padded.shape[3] + columns[:, None, :]).view(cases, 1, -1)
    return padded.flatten(2).gather(2, pixels.expand(-1, channels, -1)).view(images.shape)
