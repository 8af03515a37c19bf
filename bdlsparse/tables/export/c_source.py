"""A ReLU MLP's samples as one C file: the tables that `network.c` reads."""

import math
import re
from collections.abc import Sequence

import numpy as np

from ...method.backends.sparse_mlp.prediction import rows_of
from ...method.backends.sparse_mlp.recognition import Layer, recognise_mlp, useful_units
from ...method.common.active_weights import Support
from ...method.data.split import Data
from ...method.data.target import Target
from ...method.likelihoods import COMPONENTS, LOG_NOISE_RANGE
from ...method.posterior.chain import Chain, noise_of
from ...method.posterior.features import Features
from ...method.posterior.predictive import LARGEST_LOG, LARGEST_LOG_VARIANCE
from .c_inputs import feature_code, filled, most_input_flash, narrow, standardising_code, text_flash
from .raw_inputs import RawInputs, RawTable, raw_size

MOST_LANES = 16
CODE_BYTES = 5_000  # more than the functions take on a Cortex-M4, libm aside
ACTIVATION_BYTES = 16_384  # samples are computed together only as far as their units fit in this


def layers_of(chains: Sequence[Chain]) -> list[Layer]:
    found = [recognise_mlp(chain.architecture, training=False) for chain in chains]
    if found[0] is None or any(other != found[0] for other in found):
        raise ValueError(
            "Only a plain MLP, of linear layers with a ReLU between each two, can be exported to C. "
            "Export this model to .onnx."
        )
    return found[0].layers


def as_c(
    chains: Sequence[Chain],
    layers: Sequence[Layer],
    classes: Sequence[str] | None,
    target: Target | None,
    raw: RawInputs | None,
    prefix: str,
) -> bytes:
    shapes, features = chains[0].support.shapes, chains[0].features
    inputs, outputs = shapes[layers[0].weight][1], shapes[layers[-1].weight][0]
    standardised = features.inputs if features else inputs
    arrays, lanes = _network_arrays(chains, layers)
    standardising = standardising_code(raw, prefix)
    making_features, feature_arrays = feature_code(features, prefix)
    arrays |= standardising.arrays | feature_arrays
    if target and (noise := noise_of(chains)) is not None:
        arrays["noises"] = (noise / target.deviation).float().numpy()
    samples, widest = sum(map(len, chains)), int(arrays["widths"].max())
    columns = raw.names if isinstance(raw, RawTable) else {}
    floats_on_stack = inputs + (2 * widest + 1) * lanes + len(columns) + (standardised if features else 0)
    if target:
        floats_on_stack += 3 * samples * _components(target)
    fields: dict[str, object] = {
        "p": prefix,
        "P": prefix.upper(),
        "samples": samples,
        "flash": f"{sum(array.nbytes for array in arrays.values()):,}",
        "stack": f"{4 * floats_on_stack:,}",
        "meaning": standardising.meaning,
        "raw_size": raw_size(raw) if raw else standardised,
        "outputs": outputs,
        "names": _names(None if target else classes or list(map(str, range(outputs))), columns, prefix),
        "exponent": f"{chains[0].exponent:.8e}f",
        "lanes": lanes,
        "layers": len(layers),
        "standardised": standardised,
        "inputs": inputs,
        "widest": widest,
        "arrays": "\n".join(_declared(f"{prefix}_{name}", array) for name, array in arrays.items()),
        "standardising": standardising.functions,
        "features": making_features,
        "each_lane_of_input": _unrolled("sum[#] += value[#] * input;", lanes),
        "each_lane_of_unit": _unrolled("sum[#] += value[#] * input[#];", lanes),
    }
    if target:
        fields |= _number_fields(target, prefix, predicts_noise="noises" not in arrays)
    network = filled("network.c", **fields)
    return filled("number.c" if target else "classes.c", **fields, network=network).encode("ascii")


def _components(target: Target) -> int:
    return 1 if target.noise_floor is None else COMPONENTS


def _number_fields(target: Target, prefix: str, predicts_noise: bool) -> dict[str, object]:
    largest = float(np.finfo(np.float32).max)
    lowest, highest = np.clip(target.bounds, -largest, largest)
    numbers = {
        "target_mean": target.mean,
        "target_deviation": target.deviation,
        "shift": target.shift or 0,
        "lowest": lowest,
        "highest": highest,
        "correction": target.correction / target.deviation,
        "largest_log": LARGEST_LOG,
        "largest_log_variance": LARGEST_LOG_VARIANCE,
    }
    components, (least, most) = _components(target), LOG_NOISE_RANGE
    log_noise = f"fminf(fmaxf(outputs[{components} + c][lane], {least}f), {most}f)"
    predicted = f"expf({log_noise}) + {target.noise_floor or 0:.8e}f"
    return {name: f"{number:.8e}f" for name, number in numbers.items()} | {
        "on_log_scale": int(target.shift is not None),
        "components": components,
        "noise": predicted if predicts_noise else f"{prefix}_noises[sample]",
        "logit": f"outputs[{2 * components} + c][lane]" if components > 1 else "0.0f",
    }


def most_flash(
    features: Features, widths: Sequence[int], weights: int, chains: int, samples: int, data: Data
) -> int:
    """The bytes that a C file cannot exceed, for `chains` in masks of their own with `samples` each."""
    units, index = sum(widths[1:]), np.min_scalar_type(max(widths)).itemsize
    masks = chains * (index * (weights + units + len(widths)) + samples + 8)
    values = 4 * chains * samples * (weights + units)
    return (
        CODE_BYTES
        + values
        + masks
        + most_input_flash(data.preprocessing, features)
        + text_flash(list(data.classes))
    )


def _network_arrays(chains: Sequence[Chain], layers: Sequence[Layer]) -> tuple[dict[str, np.ndarray], int]:
    supports = {chain.support.digest: chain.support for chain in chains}
    widths, counts, sources, orders = zip(
        *(_lay_out(each, layers) for each in supports.values()), strict=True
    )
    most = min(MOST_LANES, max(1, ACTIVATION_BYTES // (8 * int(np.max(widths)))))
    lanes = max(count for count in range(1, most + 1) if math.gcd(*map(len, chains)) % count == 0)
    values, masks = [], []
    for chain in chains:
        mask = list(supports).index(chain.support.digest)
        padded = np.pad(chain.values.float().numpy(), ((0, 0), (0, 1)))  # a bias at −1 is none, so zero
        groups = padded[:, orders[mask]].reshape(len(chain) // lanes, lanes, -1)
        values.append(groups.swapaxes(1, 2).ravel())
        masks += [mask] * len(groups)
    indices: dict[str, list[int] | np.ndarray] = {
        "masks": masks,
        "widths": np.ravel(widths),
        "first_rows": np.cumsum([0, *map(len, counts[:-1])]),
        "first_sources": np.cumsum([0, *map(len, sources[:-1])]),
        "counts": np.concatenate(counts),
        "sources": np.concatenate([*sources, [0]]),  # C has no empty array
    }
    return {name: narrow(each) for name, each in indices.items()} | {"values": np.concatenate(values)}, lanes


def _lay_out(
    support: Support, layers: Sequence[Layer]
) -> tuple[list[int], np.ndarray, np.ndarray, np.ndarray]:
    """Of the units that reach the logits: each layer's number, their weights' counts and sources, and where
    each one's bias and weights are in a sample."""
    useful = useful_units(layers, support)
    counts, sources, order = [], [], []
    for index, layer in enumerate(layers):
        rows, columns = support.rows_and_columns(layer.weight)
        columns = columns[useful[index][rows]]
        sources.append(np.cumsum(useful[index - 1])[columns] - 1 if index else columns)
        for start, end, bias in rows_of(support, layer)[useful[index]]:
            counts.append(end - start)
            order += [bias, *range(start, end)]
    return [int(units.sum()) for units in useful], np.array(counts), np.concatenate(sources), np.array(order)


def _declared(name: str, array: np.ndarray) -> str:
    kind, form, each_line = (
        ("float", "{:.8e}f", 8) if array.dtype.kind == "f" else (f"{array.dtype}_t", "{}", 24)
    )
    cells = list(map(form.format, array.tolist()))
    lines = (",".join(cells[first : first + each_line]) for first in range(0, len(cells), each_line))
    return f"static const {kind} {name}[] = {{\n" + ",\n".join(lines) + "};"


def _unrolled(statement: str, lanes: int) -> str:
    """Written out, the sums stay in registers at -O2 and -Os too."""
    return f"\n{' ' * 24}".join(statement.replace("#", str(lane)) for lane in range(lanes))


def _names(classes: Sequence[str] | None, columns: dict[str, list[str] | None], prefix: str) -> str:
    def listed(texts: Sequence[str]) -> str:
        return "{" + ", ".join([*map(_literal, texts), "NULL"]) + "}"

    lines = ["/* Lists of UTF-8 text, each ended by NULL. */"]
    if classes:
        lines.append(f"const char *const {prefix}_classes[] = {listed(classes)};")
    if columns:
        lists = (
            "NULL" if categories is None else f"(const char *const[]){listed(categories)}"
            for categories in columns.values()
        )
        lines.append(f"const char *const {prefix}_columns[] = {listed(list(columns))};")
        lines.append(f"const char *const *const {prefix}_categories[] = {{{', '.join(lists)}}};")
    return "\n".join(lines)


def _literal(text: str) -> str:
    """Octal escapes leave no quote, backslash, trigraph or line break for the compiler to read."""
    plain = re.sub(rb"[^\w .,:()+-]", lambda byte: b"\\%03o" % byte[0][0], text.encode(errors="replace"))
    return f'"{plain.decode()}"'
