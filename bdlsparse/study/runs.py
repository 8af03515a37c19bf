"""Descriptions of runs. A description holds all that determines the result, and its hash names it."""

import hashlib
import json
import re
from ast import literal_eval
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from numbers import Real
from typing import Any

from ..method.samplers import Sampler, SGDSettings
from ..method.samplers.defaults import OPEN, PAPERS
from .methods import MaskMethod

CONTROL = "OPT-long"  # the inference of a row from `Study.control`

# Raise it when a correction changes what a description computes: older results are then not reused.
ALGORITHM_VERSION = 1


# The settings that a run's name always states. Any other is stated only when it is not at its default, so a
# new option leaves the names of stored runs alone.
_ALWAYS_STATED = {
    "SGD": ("epochs", "lr", "momentum", "weight_decay", "milestones", "batch_size"),
    "SGHMC": (
        "burn_in",
        "samples",
        "lr",
        "friction",
        "prior_precision",
        "temperature",
        "schedule",
        "batch_size",
    ),
}
_IN_WORDS = re.compile(r"\b(SGD|SGHMC|SGLD)(\((?:[^()]|\([^()]*\))*\))?((?: \w+=\S+)*)")


def stated(settings: SGDSettings | Sampler) -> dict[str, Any]:
    """All that tells these settings from any others."""
    names = [
        name for name in _ALWAYS_STATED.get(settings.name, _ALWAYS_STATED["SGHMC"]) if hasattr(settings, name)
    ]
    usual = {f.name: PAPERS.get(f.name) if f.default is OPEN else f.default for f in fields(settings)}
    names += [name for name, value in usual.items() if getattr(settings, name) != value]
    return {name: getattr(settings, name) for name in names}


def in_words(settings: SGDSettings | Sampler) -> str:
    values = stated(settings)
    always = _ALWAYS_STATED.get(settings.name, ())
    listed = tuple(values.pop(name) for name in always) or ""
    return " ".join([f"{settings.name}{listed}", *(f"{name}={value!r}" for name, value in values.items())])


def from_words(text: str) -> dict[str, dict[str, Any]]:
    """For each name in `text`, such as "SGD", the settings that `in_words` wrote there."""
    found = {}
    for name, listed, others in _IN_WORDS.findall(text):
        values = dict(zip(_ALWAYS_STATED[name], literal_eval(listed), strict=True)) if listed else {}
        pairs = (pair.split("=") for pair in others.split())
        found[name] = values | {key: literal_eval(value) for key, value in pairs}
    return found


def hash_of(description: Any) -> str:
    return hashlib.sha256(json.dumps(_canonical(description), sort_keys=True).encode()).hexdigest()[:24]


def _canonical(value: Any) -> Any:
    """1 and 1.0 are the same setting."""
    if isinstance(value, dict):
        return {key: _canonical(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [_canonical(entry) for entry in value]
    if value is None or isinstance(value, str):
        return value
    if not isinstance(value, Real):
        raise TypeError(f"A sampler's settings must be numbers or text to name a run, not {value!r}.")
    return int(value) if value % 1 == 0 else float(value)  # type: ignore[call-overload]


@dataclass(frozen=True)
class Setup:
    """What all runs of a study have in common."""

    data: str  # the fingerprint of the content
    train_cases: int
    architecture: dict[str, Any] = field(hash=False)
    device: str  # "cpu" or "cuda", whose random numbers differ
    backend: str


@dataclass(frozen=True, repr=False)
class Run:
    """One run of SGD or SGHMC, described but not yet computed. A `Study` makes them.

    Its stage says how it starts:

    - "fresh" and "prune": as its mask method says; the second if that prunes `parent`.
    - "continue": from the weights and mask of `parent`.
    """

    setup: Setup
    stage: str
    method: str
    rounds: float  # a fraction only for a mask that needs no pruning
    fraction: float
    settings: SGDSettings | Sampler
    seed: int
    parent: "Run | None" = None
    masker: MaskMethod | None = field(default=None, compare=False)
    code: str = ""  # the fingerprint of a user's own mask method or sampler
    is_control: bool = False  # only a label: its settings tell it apart
    draw: int = field(default=0, compare=False)  # also labels: the seed derives from these two
    repeat: int = field(default=0, compare=False)

    def __repr__(self) -> str:
        level = f" at {self.sparsity:.1%}" if self.rounds else ""
        temperature = f", T={self.settings.temperature:.3g}" if isinstance(self.settings, Sampler) else ""
        return f"Run({self.method}-{self.inference}{level}{temperature}, {self.key[:8]})"

    @property
    def inference(self) -> str:
        if isinstance(self.settings, Sampler):
            return self.settings.name
        return CONTROL if self.is_control else "OPT"

    @property
    def sparsity(self) -> float:
        """The nominal one. Whole weights are pruned, so the true fraction differs in the sixth digit."""
        return 1 - (1 - self.fraction) ** self.rounds

    @property
    def start(self) -> "Run":
        """The SGD run that was the first in this run's mask."""
        return self.parent.start if self.parent and self.stage == "continue" else self

    @property
    def samples(self) -> int:
        return self.settings.samples if isinstance(self.settings, Sampler) else 1

    @property
    def can_go_on(self) -> bool:
        # A user's sampler may look at the length of its run.
        return self.settings.schedule == "constant" and not self.code

    @cached_property
    def key(self) -> str:
        settings = stated(self.settings)
        if self.can_go_on:
            # At a constant learning rate a shorter chain is the start of a longer one, so they share a file.
            settings.pop("samples", None)
        start = [self.stage, self.method, self.rounds, self.fraction, self.parent and self.parent.key]
        if self.settings.name not in _ALWAYS_STATED or self.code:
            start += [self.settings.name, self.code]
        return hash_of([ALGORITHM_VERSION, asdict(self.setup), start, settings, self.seed])

    def lineage(self) -> list["Run"]:
        """All runs that this one needs, in order, and then itself."""
        return [*self.parent.lineage(), self] if self.parent else [self]

    def rough_epoch_seconds(self) -> float:
        """On one ordinary core. It weighs progress bars and orders work, and is never reported."""
        if self.setup.architecture["name"] == "ResNet20":
            sparse = min(1.6e-3, 3e-3 * (1.1 - self.sparsity))
            return self.setup.train_cases * (sparse if self.setup.backend == "sparse" else 4e-3)
        return self.setup.train_cases * 1.8e-5 * (1.04 - self.sparsity) + 2e-3


def with_ancestors(runs: Iterable[Run]) -> dict[str, Run]:
    """Each distinct run once, parents first, and each at the greatest length asked for."""
    longest: dict[str, Run] = {}
    for run in runs:
        for needed in run.lineage():
            if needed.key not in longest or needed.samples > longest[needed.key].samples:
                longest[needed.key] = needed
    return longest
