"""From each sample's outputs to an ONNX graph's answers, as `Uncertainty` and `Predictive` compute them."""

import math
from statistics import NormalDist

import numpy as np
from numpy import float32
from torch import Tensor

from ...data.split import Target
from ...likelihoods import LOG_NOISE_RANGE
from ..predictive import LARGEST_LOG, LARGEST_LOG_VARIANCE
from .onnx_graph import Graph

BISECTIONS = 24  # the digits of float32


def summarise_classes(graph: Graph, logits: list[str]) -> None:
    def entropy(probs: str, name: str = "") -> str:
        logs = graph("Log", graph("Max", probs, np.finfo(np.float32).tiny))
        return graph("Neg", graph("ReduceSum", graph("Mul", probs, logs), [-1], keepdims=0), name=name)

    each = graph(
        "Softmax", graph("Concat", *(graph("Unsqueeze", sample, [0]) for sample in logits), axis=0), axis=2
    )
    total = entropy(graph("ReduceMean", each, [0], keepdims=0, name="probs"), name="total")
    aleatoric = graph("Min", graph("ReduceMean", entropy(each), [0], keepdims=0), total, name="aleatoric")
    graph("Sub", total, aleatoric, name="epistemic")


def summarise_number(
    graph: Graph, outputs: list[str], target: Target, noise: Tensor | None, level: float
) -> None:
    """All is shaped (samples, cases), and standardised until the end."""

    def mean(values: str) -> str:
        return graph("ReduceMean", values, [0], keepdims=0)

    def square(values: str) -> str:
        return graph("Mul", values, values)

    def unscaled(values: str) -> str:
        values = graph("Add", graph("Mul", values, deviation), float32(target.mean))
        return values if target.shift is None else graph("Exp", graph("Min", values, float32(LARGEST_LOG)))

    def answer(values: str, name: str) -> None:
        values = graph("Sub", unscaled(values), float32(target.shift or 0))
        graph("Clip", values, *map(float32, target.bounds), name=name)

    deviation = float32(target.deviation)
    each = graph("Concat", *(graph("Unsqueeze", sample, [0]) for sample in outputs), axis=0)
    centres = graph("Gather", each, 0, axis=2)
    if noise is None:
        noises = graph("Exp", graph("Clip", graph("Gather", each, 1, axis=2), *map(float32, LOG_NOISE_RANGE)))
    else:
        noises = graph("Expand", (noise / target.deviation).float().numpy()[:, None], graph("Shape", centres))
    centre = mean(centres)
    between, within = mean(square(graph("Sub", centres, centre))), mean(square(noises))
    scale: str | float32 = deviation
    if target.shift is not None:
        most = float32(LARGEST_LOG_VARIANCE)
        between = graph("Min", graph("Mul", between, deviation**2), most)
        within = graph("Min", graph("Mul", within, deviation**2), graph("Sub", most, between))
        within = graph("Mul", graph("Exp", between), _expm1(graph, within))
        between = _expm1(graph, between)
        typical_variance = square(graph("Exp", mean(graph("Log", noises))))
        centre = graph("Add", centre, graph("Mul", typical_variance, deviation / 2))
        scale = unscaled(centre)
    answer(centre, "mean")
    variances = {"total": graph("Add", within, between), "aleatoric": within, "epistemic": between}
    for name, variance in variances.items():
        graph("Mul", graph("Sqrt", variance), scale, name=name)
    answer(_quantile(graph, centres, noises, (1 - level) / 2), "low")
    answer(_quantile(graph, centres, noises, (1 + level) / 2), "high")


def _expm1(graph: Graph, x: str) -> str:
    """ONNX has none, and exp(x) − 1 loses the digits of a small x."""
    return graph(
        "Mul", graph("Tanh", graph("Mul", x, float32(0.5))), graph("Add", graph("Exp", x), float32(1))
    )


def _quantile(graph: Graph, centres: str, noises: str, share: float) -> str:
    own = graph("Add", centres, graph("Mul", noises, float32(NormalDist().inv_cdf(share))))
    low, high = (graph(extreme, own, [0], keepdims=0) for extreme in ("ReduceMin", "ReduceMax"))
    widths = graph("Mul", noises, float32(math.sqrt(2)))
    for _ in range(BISECTIONS):
        middle = graph("Mul", graph("Add", low, high), float32(0.5))
        errors = graph("Erf", graph("Div", graph("Sub", middle, centres), widths))
        is_above = graph("Greater", graph("ReduceMean", errors, [0], keepdims=0), float32(2 * share - 1))
        low = graph("Where", is_above, low, middle)
        high = graph("Where", is_above, middle, high)
    return graph("Mul", graph("Add", low, high), float32(0.5))
