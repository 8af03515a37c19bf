"""Mask methods: what tells one kind of sparse network from another."""

import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from torch import Tensor, nn

from ..method import masks
from ..method.common.checks import check_choice
from ..method.data.split import Split
from ..method.masks import Mask
from ..method.models import MLP
from ..method.posterior.chain import Chain
from ..method.pruning import prune
from ..method.regrowth import RULES, Regrowth
from ..method.training.trajectory import Rewire


@dataclass(frozen=True)
class MaskMethod:
    """A way to find a mask, which `Study.sgd` takes in place of a method's name.

    Args:
        name: its label in tables and figures.
        find: `find(model, train, sparsity, seed)` returns a dict from parameter names to boolean tensors,
            True where a weight is kept. It gets a fresh model, and SGD starts from what it leaves there.
        after: `after(study, rounds, draw)` describes an SGD run that must come first. `find` then also gets
            `parent`, with that run's `trained` chain and the `initial` state of the first run in its line.
        prunes: whether that run is the same network at a lower sparsity.
        resize: `resize(model, sparsity, seed)` returns a smaller dense model to take the model's place.
        rewire: changes the mask between SGD's epochs, as `train_sgd` describes.
    """

    name: str
    find: Callable[..., Mapping[str, Tensor]]
    after: Callable[[Any, int, int], Any] | None = field(default=None, kw_only=True)
    prunes: bool = field(default=False, kw_only=True)
    resize: Callable[[Any, float, int], nn.Module] | None = field(default=None, kw_only=True)
    rewire: Rewire | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip() and callable(self.find)):
            raise TypeError('A MaskMethod takes a name and a function, as in MaskMethod("SNIP", find).')


class Parent(NamedTuple):
    trained: Chain
    initial: Mapping[str, Tensor]


def _drawn_by(draw: Callable[..., Mask]) -> Callable[..., Mask]:
    return lambda model, train, sparsity, seed: draw(model, sparsity, seed=seed)


def _pruned(
    model: nn.Module, train: Split, sparsity: float, seed: int, parent: Parent, rewind: bool = False
) -> Mask:
    fraction = 1 - (1 - sparsity) / (1 - parent.trained.sparsity)
    return prune(model, parent.trained, fraction, rewind_to=parent.initial if rewind else None)


def _with_parents_layer_sparsities(
    model: nn.Module, train: Split, sparsity: float, seed: int, parent: Parent
) -> Mask:
    return masks.random_layerwise_mask(model, masks.layer_sparsities(parent.trained.mask), seed=seed)


def _last_round_of(name: str) -> Callable[[Any, int, int], Any]:
    return lambda study, rounds, draw: study.sgd(name, rounds - 1, draw=draw)


def _random_then_pruned(study: Any, rounds: int, draw: int) -> Any:
    if rounds <= study.profile.rounds[0]:
        return study.sgd("RLM(F)", rounds, draw=draw)
    return study.sgd("RLM+IP", rounds - 1, draw=draw)


def narrowed(model: MLP, sparsity: float, seed: int) -> MLP:
    """The MLP of the same depth and equal hidden widths that comes closest to the masked one's size."""
    inputs, *hidden, classes = model.widths
    weights = sum(weight.numel() for weight in masks.maskable_weights(model).values())
    parameters = sum(parameter.numel() for parameter in model.parameters()) - round(sparsity * weights)

    def excess(width: int) -> int:
        count = (inputs + 1) * width + (len(hidden) - 1) * (width + 1) * width + (width + 1) * classes
        return abs(count - parameters)

    return MLP([inputs, *[min(range(1, max(hidden) + 1), key=excess)] * len(hidden), classes], seed=seed)


_ALL = (
    MaskMethod("Full", lambda *_: {}),
    MaskMethod("IP", _pruned, after=_last_round_of("IP"), prunes=True),
    MaskMethod("IPR", partial(_pruned, rewind=True), after=_last_round_of("IPR"), prunes=True),
    MaskMethod(
        "RLM(IP)", _with_parents_layer_sparsities, after=lambda study, rounds, _: study.sgd("IP", rounds)
    ),
    MaskMethod(
        "RLM(IPR)", _with_parents_layer_sparsities, after=lambda study, rounds, _: study.sgd("IPR", rounds)
    ),
    MaskMethod("RLM(F)", _drawn_by(masks.random_layerwise_mask)),
    MaskMethod("RGM", _drawn_by(masks.random_global_mask)),
    # The rest are not in the paper.
    MaskMethod("Narrow", lambda *_: {}, resize=narrowed),
    MaskMethod("ER", _drawn_by(masks.erdos_renyi_mask)),
    MaskMethod("One-shot", _pruned, after=lambda study, _, draw: study.sgd("Full", draw=draw), prunes=True),
    MaskMethod("RLM+IP", _pruned, after=_random_then_pruned, prunes=True),
    *(MaskMethod(rule, _drawn_by(masks.erdos_renyi_mask), rewire=Regrowth(rule)) for rule in RULES),
)
PAPERS_METHODS = tuple(method.name for method in _ALL[:7])
RANDOM = ("RLM(IPR)", "RLM(F)", "RGM")  # those of the paper's Figure 2, the strongest first
METHODS = {method.name: method for method in _ALL}


def find_method(method: str | MaskMethod) -> MaskMethod:
    """One of the book's by its name, or a reader's: itself, or its import path, such as "mine:SNIP"."""
    if isinstance(method, str) and ":" in method:
        method = _imported(method)
    if not isinstance(method, MaskMethod):
        check_choice("method", method, METHODS)
        return METHODS[method]
    if METHODS.get(method.name, method) is not method:
        raise ValueError(f"{method.name} is one of the book's methods. Give yours another name.")
    return method


def _imported(path: str) -> MaskMethod:
    module, _, name = path.partition(":")
    if str(Path.cwd()) not in sys.path:  # a command does not look there, and a worker needs it spelt out
        sys.path.append(str(Path.cwd()))
    try:
        found = pkgutil.resolve_name(path)
    except (ImportError, AttributeError) as error:
        raise ValueError(
            f"The method {path} cannot be imported ({error}). Define {name} in the module {module}, in a "
            "file in the current folder or in an installed package."
        ) from error
    if not isinstance(found, MaskMethod):
        raise ValueError(f'{path} is no MaskMethod. Define it as in {name} = MaskMethod("{name}", function).')
    return found
