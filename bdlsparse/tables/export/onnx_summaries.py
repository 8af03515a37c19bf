"""From each sample's outputs to an ONNX graph's answers, as `Uncertainty` and `Predictive` compute them."""

import math
from statistics import NormalDist

import numpy as np
from numpy import float32
from torch import Tensor

from ...method.data.target import Target
from ...method.likelihoods import COMPONENTS, LOG_NOISE_RANGE
from ...method.posterior.predictive import LARGEST_LOG, LARGEST_LOG_VARIANCE
from .onnx_graph import Graph

BISECTIONS = 24  # the digits of float32


def summarise_classes(graph: Graph, logits: list[str], exponent: float) -> None:
    def entropy(probs: str, name: str = "") -> str:
        logs = graph("Log", graph("Max", probs, np.finfo(np.float32).tiny))
        return graph("Neg", graph("ReduceSum", graph("Mul", probs, logs), [-1], keepdims=0), name=name)

    each = graph(
        "Softmax", graph("Concat", *(graph("Unsqueeze", sample, [0]) for sample in logits), axis=0), axis=2
    )
    mean = graph("ReduceMean", each, [0], keepdims=0)
    powers = graph("Pow", mean, float32(exponent))
    graph("Div", powers, graph("ReduceSum", powers, [1], keepdims=1), name="probs")
    total = entropy(mean, name="total")
    aleatoric = graph("Min", graph("ReduceMean", entropy(each), [0], keepdims=0), total, name="aleatoric")
    graph("Sub", total, aleatoric, name="epistemic")


def summarise_number(
    graph: Graph, outputs: list[str], target: Target, noise: Tensor | None, level: float
) -> None:
    """All is standardised until the end."""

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
    weights, centres, noises = _gaussians(graph, each, target, noise)
    own_means = _sum_of_components(graph, graph("Mul", weights, centres))
    squares = graph("Add", square(graph("Sub", centres, graph("Unsqueeze", own_means, [2]))), square(noises))
    own_variances = _sum_of_components(graph, graph("Mul", weights, squares))
    centre = mean(own_means)
    between, within = mean(square(graph("Sub", own_means, centre))), mean(own_variances)
    centre = graph("Add", centre, float32(target.correction / target.deviation))
    scale: str | float32 = deviation
    if target.shift is not None:
        most = float32(LARGEST_LOG_VARIANCE)
        between = graph("Min", graph("Mul", between, deviation**2), most)
        within = graph("Min", graph("Mul", within, deviation**2), graph("Sub", most, between))
        within = graph("Mul", graph("Exp", between), _expm1(graph, within))
        between = _expm1(graph, between)
        typical_variance = graph("Exp", mean(graph("Log", own_variances)))
        centre = graph("Add", centre, graph("Mul", typical_variance, deviation / 2))
        scale = unscaled(centre)
    answer(centre, "mean")
    variances = {"total": graph("Add", within, between), "aleatoric": within, "epistemic": between}
    for name, variance in variances.items():
        graph("Mul", graph("Sqrt", variance), scale, name=name)
    answer(_quantile(graph, weights, centres, noises, (1 - level) / 2), "low")
    answer(_quantile(graph, weights, centres, noises, (1 + level) / 2), "high")


def _gaussians(graph: Graph, outputs: str, target: Target, noise: Tensor | None) -> tuple[str, str, str]:
    """Their weights, centres and deviations, which broadcast to (samples, examples, components)."""
    components = 1 if target.noise_floor is None else COMPONENTS

    def part(index: int) -> str:
        return graph("Slice", outputs, [index * components], [(index + 1) * components], [2])

    if noise is None:
        noises = graph("Exp", graph("Clip", part(1), *map(float32, LOG_NOISE_RANGE)))
        noises = graph("Add", noises, float32(target.noise_floor or 0))
    else:
        noises = graph.constant((noise / target.deviation).float().numpy()[:, None, None])
    weights = graph("Softmax", part(2), axis=2) if components > 1 else graph.constant(float32(1))
    return weights, part(0), noises


def _sum_of_components(graph: Graph, values: str) -> str:
    return graph("ReduceSum", values, [2], keepdims=0)


def _expm1(graph: Graph, x: str) -> str:
    """ONNX has none, and exp(x) − 1 loses the digits of a small x."""
    return graph(
        "Mul", graph("Tanh", graph("Mul", x, float32(0.5))), graph("Add", graph("Exp", x), float32(1))
    )


def _quantile(graph: Graph, weights: str, centres: str, noises: str, share: float) -> str:
    own = graph("Add", centres, graph("Mul", noises, float32(NormalDist().inv_cdf(share))))
    low, high = (graph(extreme, own, [0, 2], keepdims=1) for extreme in ("ReduceMin", "ReduceMax"))
    widths = graph("Mul", noises, float32(math.sqrt(2)))
    for _ in range(BISECTIONS):
        middle = graph("Mul", graph("Add", low, high), float32(0.5))
        errors = graph("Mul", weights, graph("Erf", graph("Div", graph("Sub", middle, centres), widths)))
        mean_error = graph("ReduceMean", graph("ReduceSum", errors, [2], keepdims=1), [0], keepdims=1)
        is_above = graph("Greater", mean_error, float32(2 * share - 1))
        low = graph("Where", is_above, low, middle)
        high = graph("Where", is_above, middle, high)
    return graph("Squeeze", graph("Mul", graph("Add", low, high), float32(0.5)), [0, 2])
