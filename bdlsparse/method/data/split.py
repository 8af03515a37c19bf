"""Data held as tensors, and augmented by the batch."""

import hashlib
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from ..common.checks import check_count, check_number
from ..common.seeding import seeded
from .preprocessing import Preprocessing
from .target import Target, as_numbers
from .tensors import as_tensor

CROP_PADDING = 4


def check_labels(labels: Tensor, cases: int, classes: int | None = None) -> None:
    """Refuse labels that are not one class index for each example."""
    if labels.shape != (cases,):
        raise ValueError(f"Expected one label for each of {cases} examples, got shape {tuple(labels.shape)}.")
    if labels.is_floating_point():
        raise ValueError(
            f"Labels must be whole class indices, not {labels.dtype}. Convert them with .long(). To predict "
            "a number, give the model one output, or load the data with task='regression'."
        )
    if cases == 0:
        raise ValueError("There are no examples. Pass at least one.")
    lowest, highest = (int(bound) for bound in labels.long().aminmax())
    if lowest < 0 or (classes is not None and highest >= classes):
        allowed = "start at 0" if classes is None else f"lie in 0..{classes - 1} for {classes} classes"
        raise ValueError(f"Labels run from {lowest} to {highest}, but must {allowed}. Renumber them.")


@dataclass(frozen=True, eq=False, repr=False)
class Split:
    """Inputs `x` and class indices `y`, with the examples along the first axis.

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
                f"crop_fill needs images shaped (examples, {len(self.crop_fill)}, height, width), "
                f"got {tuple(x.shape)}."
            )
        object.__setattr__(self, "x", x)
        object.__setattr__(self, "y", as_numbers(y, len(x)) if self.target else y.long())

    def __len__(self) -> int:
        return len(self.y)

    def __repr__(self) -> str:
        return f"Split({len(self):,} examples of shape {tuple(self.x.shape[1:])})"

    def batch(self, cases: Tensor) -> tuple[Tensor, Tensor]:
        """The given examples as a training batch, augmented if this split asks for it."""
        x = self.x.index_select(0, cases)
        return (x if self.crop_fill is None else flip_and_crop(x, self.crop_fill)), self.y[cases]

    def balanced_subset(self, cases: int, *, seed: int = 0) -> "Split":
        """A random subset in which the classes are as even as the data allow."""
        check_count("cases", cases)
        if cases > len(self):
            raise ValueError(f"Asked for {cases:,} examples, but there are only {len(self):,}.")
        with seeded(seed, "subset"):
            shuffled, rank_in_class = _shuffled_ranks(self._strata)
        return self.select(shuffled[rank_in_class.argsort(stable=True)[:cases]].sort().values)

    def hold_out(self, fraction: float, *, seed: int = 0) -> tuple["Split", "Split"]:
        """The rest, and a random `fraction` of each class on which to choose settings."""
        held = stratified_choice(self._strata, fraction, seed)
        return self.select(~held), replace(self.select(held), crop_fill=None)

    def select(self, cases: Tensor) -> "Split":
        """The examples at these indices, or where this is true."""
        return replace(self, x=self.x[cases], y=self.y[cases])

    @property
    def _strata(self) -> Tensor:
        return torch.zeros(len(self), dtype=torch.long) if self.target else self.y


def _shuffled_ranks(labels: Tensor) -> tuple[Tensor, Tensor]:
    """A random order of the examples and, along it, how many of the same class came before."""
    shuffled = torch.randperm(len(labels))
    labels = labels.cpu()[shuffled]
    rank_in_class = torch.empty_like(labels)
    for label in labels.bincount().nonzero():
        members = labels == label
        rank_in_class[members] = torch.arange(int(members.sum()))
    return shuffled, rank_in_class


def stratified_choice(labels: Tensor, fraction: float, seed: int) -> Tensor:
    """True for `fraction` of each class: at least one example, unless that would leave the class none."""
    check_number("The fraction to hold out", fraction, positive=True, at_most=1)
    with seeded(seed, "hold out"):
        shuffled, rank_in_class = _shuffled_ranks(labels)
    sizes = labels.cpu().bincount()
    quotas = (sizes.double() * fraction).round().clamp(min=1).minimum(sizes - 1)
    chosen = torch.empty(len(labels), dtype=torch.bool)
    chosen[shuffled] = rank_in_class < quotas[labels.cpu()[shuffled]]
    if not chosen.any():
        raise ValueError("Every class has a single example, so none can be held out. Add examples.")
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
            f"Data({self.name}: {len(self.train):,} training and {len(self.test):,} test examples "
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
