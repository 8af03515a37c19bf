"""The playground: its problems and presets. The sampling is in static/sampler.js."""

import math
import warnings
from typing import Any

import torch
import traitlets

from ..method.masks import EmptyLayerWarning, erdos_renyi_mask
from ..method.models import MLP
from .widget import Explorer, joined

SIZES = [2, 32, 32, 2]
SPARSITIES = [0, 50, 70, 80, 85, 90, 93, 95, 97]
REACH = 3.5  # of the map, from its centre
PROBLEMS = ("moons", "rings", "spirals")

_USUAL = {"temperature": 1, "prior_precision": 0.3, "mask": "random", "problem": "moons"}
PRESETS: list[dict[str, Any]] = [
    {
        "name": "Several masks",
        "settings": _USUAL | {"sparsity": 80, "chains": 6},
        "advice": "Near the dots, the samples agree. Far away they disagree, so their mean is unsure.",
    },
    {
        "name": "One network",
        "settings": _USUAL | {"sparsity": 0, "chains": 1, "temperature": 0},
        "advice": "One dense network, trained as usual, is sure almost everywhere, even far from any dot.",
    },
    {
        "name": "Too sparse",
        "settings": _USUAL | {"sparsity": 97, "chains": 6},
        "advice": "Few paths still lead from input to output, so the samples cannot follow the curve.",
    },
]


def points_of(problem: str, count: int, seed: int) -> list[list[float]]:
    """Rows of x, y and the class."""
    generator = torch.Generator().manual_seed(seed)
    label = torch.arange(count) % 2
    side = 2.0 * label - 1
    along = torch.rand(count, generator=generator)
    if problem == "moons":
        place = side * (torch.polar(torch.tensor(1.2), math.pi * along) - (0.6 + 0.3j))
    elif problem == "rings":
        place = torch.polar(0.6 + 1.1 * label, 2 * math.pi * along)
    else:
        place = side * torch.polar(0.3 + 2 * along, 1.6 * math.pi * along)
    xy = torch.view_as_real(place) + 0.22 * torch.randn(count, 2, generator=generator)
    return torch.column_stack([xy.double().round(decimals=2), label]).tolist()


def _kept(level: int) -> list[int]:
    with warnings.catch_warnings(action="ignore", category=EmptyLayerWarning):  # only the counts are used
        mask = erdos_renyi_mask(MLP(SIZES, seed=0), level / 100, seed=0)
    return [int(keep.sum()) for keep in mask.values()]


class Playground(Explorer):
    """A small sparse network on a problem in two dimensions, sampled by SGHMC in the browser."""

    _esm = joined("controls.js", "sampler.js", "playground.js")
    sparsity = traitlets.Enum(SPARSITIES, help="in percent").tag(sync=True)
    chains = traitlets.Int(1, min=1, max=10).tag(sync=True)
    temperature = traitlets.Enum([0, 0.01, 0.1, 0.3, 1]).tag(sync=True)
    prior_precision = traitlets.Enum([0.3, 1, 3, 10]).tag(sync=True)
    mask = traitlets.Enum(["random", "pruned"], help="random or pruned").tag(sync=True)
    problem = traitlets.Enum(PROBLEMS, help="moons, rings or spirals").tag(sync=True)

    def __init__(self, **settings: Any) -> None:
        traits = self.class_own_traits()
        data = {
            "sizes": SIZES,
            "reach": REACH,
            "presets": PRESETS,
            "options": {name: traits[name].values for name in ("temperature", "prior_precision", "mask")},
            "levels": [{"level": level, "kept": _kept(level)} for level in SPARSITIES],
            "problems": {
                name: {"train": points_of(name, 80, seed=0), "test": points_of(name, 400, seed=1)}
                for name in PROBLEMS
            },
        }
        super().__init__(data, PRESETS[0]["settings"], settings)
