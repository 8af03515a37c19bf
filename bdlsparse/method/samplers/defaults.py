"""How the settings that a user leaves open follow the model, its mask and the size of the data.

`scripts/check_defaults.py` tries them on data sets from 40 rows to 60,000.
"""

import statistics
from collections.abc import Mapping
from typing import Any

from torch import Tensor

OPEN: Any = None  # a setting's default, until the model and the data are known

# The paper's values for MLP200, with which a study's profile fills its gaps. The paper has no regression.
PAPERS: dict[str, Any] = {
    "lr": 0.01,
    "epochs": 60,
    "burn_in": 50,
    "thin": 1,
    "prior_precision": 60.0,
    "batch_norm": "running",
    "noise_prior": 1e-4,
}
LEAST_SGD_STEPS = 1_200
LEAST_STEPS_APART = 30  # between samples; burn-in takes fifty times as many
# Where BatchNorm sets every layer's scale, the prior acts on its gains, which must be free to stay near 1.
PRIOR_WITH_BATCH_NORM = 1.0
RATES = (0.01, 0.003, 0.001, 0.0003, 0.0001)  # each is tried if the one before diverges


def prior_precision_for(
    parameters: Mapping[str, Tensor], mask: Mapping[str, Tensor], is_regression: bool = False
) -> float:
    """It follows the active weights that feed a unit: with few of them, a signal needs large ones to pass.

    A ReLU layer keeps its input's variance at a precision of half its fan-in, and a stack of them does at
    half the geometric mean. That suits a standardised target. Logits must be able to grow far larger.
    """
    weights = {name: p for name, p in parameters.items() if p.ndim > 1 and p.requires_grad}
    fan_ins = [(int(mask[name].sum()) if name in mask else p.numel()) / len(p) for name, p in weights.items()]
    fan_in = statistics.geometric_mean([max(each, 1) for each in fan_ins] or [1])
    return min(PAPERS["prior_precision"], fan_in / (2 if is_regression else 8))


def noise_prior_for(cases: int) -> float:
    """A network can pass through a few examples exactly. It must not conclude that there is no noise."""
    return max(PAPERS["noise_prior"], 20 / cases)
