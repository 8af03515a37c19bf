"""The part of an ONNX graph that leads from raw examples to the inputs of the network."""

import numpy as np
from numpy import float32
from onnx import TensorProto

from ...method.posterior.features import Features
from .onnx_graph import Graph
from .raw_inputs import COSINE, EFFECT, IS_CATEGORY, IS_MISSING, NUMBER, SINE, RawArray, RawInputs, RawTable


def network_inputs(graph: Graph, raw: RawInputs | None, features: Features | None) -> list[str]:
    """One version of the inputs for each stand-in, or else one alone. The samples take them in turn."""
    if raw is None:
        versions = ["x"]
    elif isinstance(raw, RawArray):
        versions = [_standardised(graph, "x", raw)]
    elif raw.stand_ins is None:
        versions = [_of_table(graph, "x", raw)]
    else:
        is_unknown = _is_unknown(graph, raw)
        versions = [_of_table(graph, graph("Where", is_unknown, each, "x"), raw) for each in raw.stand_ins]
    return [_features(graph, version, features) for version in versions] if features else versions


def _standardised(graph: Graph, x: str, raw: RawInputs) -> str:
    along_first = (-1, *[1] * (len(raw.shape) - 1))
    return graph("Div", graph("Sub", x, raw.means.reshape(along_first)), raw.deviations.reshape(along_first))


def _is_category(graph: Graph, x: str, raw: RawTable) -> str:
    """Whether each value is a place in its column's list."""
    is_within = graph(
        "And", graph("GreaterOrEqual", x, float32(0)), graph("Less", x, raw.category_counts.astype(float32))
    )
    return graph("And", is_within, graph("Equal", graph("Floor", x), x))


def _is_unknown(graph: Graph, raw: RawTable) -> str:
    is_missing = graph("IsNaN", "x")
    is_neither = graph("Not", graph("Or", is_missing, _is_category(graph, "x", raw)))
    is_new = graph("And", is_neither, raw.category_counts > 0)
    return graph("Or", is_new, graph("And", is_missing, ~raw.learnt_missing))


def _of_table(graph: Graph, x: str, raw: RawTable) -> str:
    def for_each_input(of_columns: str) -> str:
        return graph("Gather", of_columns, raw.sources, axis=1)

    def as_number(truth: str) -> str:
        return graph("Cast", truth, to=TensorProto.FLOAT)

    def zero_if_missing(numbers: str) -> str:
        return for_each_input(graph("Where", is_missing, float32(0), numbers))

    is_missing, standardised = graph("IsNaN", x), _standardised(graph, x, raw)
    places = graph("Where", _is_category(graph, x, raw), x, raw.category_counts.astype(float32))
    places = for_each_input(graph("Cast", places, to=TensorProto.INT64))
    effects = graph("Where", raw.kinds == EFFECT, graph("Add", places, raw.places), np.int64(0))
    by_kind = {
        NUMBER: zero_if_missing(standardised),
        SINE: zero_if_missing(graph("Sin", standardised)),
        COSINE: zero_if_missing(graph("Cos", standardised)),
        IS_MISSING: for_each_input(as_number(is_missing)),
        IS_CATEGORY: as_number(graph("Equal", places, raw.places)),
        EFFECT: graph("Gather", raw.effects, effects),
    }
    first, *others = np.unique(raw.kinds).tolist()
    inputs = by_kind[first]
    for kind in others:
        inputs = graph("Where", raw.kinds == kind, by_kind[kind], inputs)
    return inputs


def _features(graph: Graph, x: str, features: Features) -> str:
    sources, lows, highs, centres, gains = (tensor.numpy() for tensor in features.tensors().values())
    values = graph("Gather", graph("Flatten", x), sources, axis=1)
    values = graph("Min", graph("Max", values, lows), highs)
    return graph("Mul", graph("Sub", values, centres), gains)
