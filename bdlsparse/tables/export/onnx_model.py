"""Any exportable model's samples as one ONNX graph.

PyTorch exports the model once, with its weights as inputs. The graph has a copy of that for each sample, fed
by the active values, which it scatters into zeros. So the file stays sparse, and a runtime fills in the dense
weights as it loads.
"""

import json
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import onnx
import onnxruntime
import torch
from onnx import TensorProto, helper
from torch import Tensor, nn

from ...method.common.model_handling import call_with, clone
from ...method.data.target import Target
from ...method.posterior.chain import Chain, noise_of
from ...method.posterior.predictive import Predictive
from ...method.posterior.uncertainty import Uncertainty, sharpened
from .onnx_graph import Graph, single
from .onnx_inputs import network_inputs
from .onnx_summaries import summarise_classes, summarise_number
from .raw_inputs import RawInputs, RawTable

OPSET, IR_VERSION = 18, 8  # the oldest IR that has this opset, since older runtimes refuse PyTorch's own
LARGEST_BYTES = 2_000_000_000  # of a protocol buffer
TOLERANCE = 1e-3


def as_onnx(
    chains: Sequence[Chain],
    classes: Sequence[str] | None,
    target: Target | None,
    raw: RawInputs | None,
    x: Tensor,
    expected: Tensor,
    level: float,
) -> bytes:
    """`x` holds three examples, and `expected` what the first sample of each chain gives for them."""
    tensors = [*(chain.values for chain in chains), *chains[0].frozen.values()]
    if sum(4 * tensor.numel() for tensor in tensors) > LARGEST_BYTES:
        raise ValueError("An ONNX file holds 2 GB at most. Export fewer samples, such as chain[::5].")
    x = x.float() if x.is_floating_point() else x
    features = chains[0].features
    exported = _export_network(chains[0], features(x[:2]) if features else x[:2])
    sizes = {"probs": [expected.shape[2]]}
    uncertainties = Uncertainty._fields[1:]
    names = ("mean", *uncertainties, "low", "high") if target else ("probs", *uncertainties)

    def assembled(some: Sequence[Chain], raw: RawInputs | None, target: Target | None) -> onnx.ModelProto:
        graph = Graph()
        turns = cycle(network_inputs(graph, raw, features))
        each = [name for chain in some for name in _add_samples(graph, exported, chain, turns)]
        if target:
            summarise_number(graph, each, target, noise_of(some), level)
        else:
            summarise_classes(graph, each, chains[0].exponent)
        kind = helper.np_dtype_to_tensor_dtype(x.numpy().dtype)
        cases = helper.make_tensor_value_info("x", kind, ["cases", *(raw.shape if raw else x.shape[1:])])
        outputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, ["cases", *sizes.get(name, [])])
            for name in names
        ]
        nodes, constants = graph.needed_for(names)
        whole = helper.make_graph(nodes, "posterior", [cases], outputs, constants)
        return helper.make_model(
            whole, opset_imports=exported.opset_import, functions=exported.functions,
            ir_version=IR_VERSION, producer_name="bdlsparse",
        )  # fmt: skip

    firsts = [chain.sample(0) for chain in chains]
    if target:  # standardised, so that one tolerance suits any unit
        standardised = Target(noise_floor=target.noise_floor)
        means = Predictive.of(expected, noise_of(firsts), standardised).mean
        _check(assembled(firsts, None, standardised), x, means)
    else:
        _check(assembled(firsts, None, None), x, sharpened(expected.mean(dim=0), chains[0].exponent))
    model = assembled(chains, raw, target)
    notes: dict[str, Any] = (
        {"target": target.name, "level": level}
        if target
        else {"classes": list(classes or map(str, range(expected.shape[2])))}
    )
    notes = {**notes, "columns": raw.names if isinstance(raw, RawTable) else None}
    helper.set_model_props(model, {name: json.dumps(value) for name, value in notes.items() if value})
    return bytes(model.SerializeToString())


def _export_network(chain: Chain, x: Tensor) -> onnx.ModelProto:
    """A graph from the examples, the dense parameters and the buffers to the logits."""
    model = clone(chain.architecture, weights=False).eval().float()
    aliases = dict(model.state_dict(keep_vars=True))
    stored = chain.support.scatter(chain.values[0]) | dict(sorted(chain.frozen.items()))
    stored |= {name: each[0] for name, each in chain.buffers.items()}
    places = {id(aliases[name]): place for place, name in enumerate(stored)}

    class Network(nn.Module):
        def forward(self, x: Tensor, tensors: list[Tensor]) -> Tensor:
            state = {
                name: tensors[places[id(tensor)]] for name, tensor in aliases.items() if id(tensor) in places
            }
            return call_with(model, state, x)

    tensors = [single(tensor).clone() for tensor in stored.values()]
    free = ({0: torch.export.Dim.DYNAMIC}, [None] * len(tensors))
    log = logging.getLogger("torch.onnx")
    level = log.level
    log.setLevel(logging.ERROR)  # its notices are about its own internals
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                Network().eval(),
                (x, tensors),
                dynamo=True,
                dynamic_shapes=free,
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ValueError(
            f"PyTorch cannot export this model to ONNX: {cause} Its forward pass must not branch on the "
            "inputs' values or their number."
        ) from error
    finally:
        log.setLevel(level)
    assert program is not None
    network = program.model_proto
    graph = network.graph
    for part in (*graph.node, *graph.initializer, *network.functions):
        del part.metadata_props[:]  # stack traces with local paths, in a field that IR 8 lacks
    return network


def _add_samples(graph: Graph, network: onnx.ModelProto, chain: Chain, turns: Iterator[str]) -> list[str]:
    """Each sample reads the next of `turns`. Returns the name of each one's logits."""
    support = chain.support
    positions = {name: graph.constant(each.numpy()) for name, each in support.positions.items()}

    def dense(name: str, active: np.ndarray) -> str:
        shape = support.shapes[name]
        if len(active) == math.prod(shape):
            return graph.constant(active.reshape(shape))
        zeros = graph("ConstantOfShape", [math.prod(shape)])
        return graph("Reshape", graph("ScatterElements", zeros, positions[name], active), list(shape))

    frozen = [graph.constant(single(chain.frozen[name]).numpy()) for name in sorted(chain.frozen)]
    logits = []
    for sample, values in enumerate(chain.values.float().numpy()):
        given = [next(turns), *(dense(name, values[place]) for name, place in support.slices.items())]
        given += frozen
        given += [graph.constant(single(buffer[sample]).numpy()) for buffer in chain.buffers.values()]
        copy = onnx.compose.add_prefix_graph(network.graph, f"sample{len(graph.nodes)}/")
        for name, wanted in zip(given, copy.input, strict=True):
            graph("Identity", name, name=wanted.name)
        graph.nodes += copy.node
        graph.constants += copy.initializer
        logits.append(copy.output[0].name)
    return logits


def _check(model: onnx.ModelProto, x: Tensor, expected: Tensor) -> None:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(model.SerializeToString(), options)
        first, *_ = session.run(None, {"x": x.numpy()})
    except Exception as error:  # onnxruntime's errors share no other base
        raise ValueError(
            f"onnxruntime cannot run what PyTorch exported, so simplify the model: {error}"
        ) from error
    if not np.allclose(first.reshape(expected.shape), expected.numpy(), rtol=0, atol=TOLERANCE):
        raise ValueError(
            "What PyTorch exported does not predict as the model does. Its forward pass must be in float32, "
            "draw no random numbers, and treat each example alike however many there are."
        )
