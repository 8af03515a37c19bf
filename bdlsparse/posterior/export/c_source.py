"""A ReLU MLP's samples as one C file: the tables that `network.c` reads."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from string import Template

import numpy as np

from ...backends.sparse_mlp.prediction import rows_of
from ...backends.sparse_mlp.recognition import Layer, recognise_mlp, useful_units
from ...common.active_weights import Support
from ...data.split import Data, Target
from ...data.user.columns import TableInputs
from ...likelihoods import LOG_NOISE_RANGE
from ..chain import Chain, noise_of
from ..predictive import LARGEST_LOG, LARGEST_LOG_VARIANCE
from .raw_inputs import MISSING, RawInputs

MOST_LANES = 16
CODE_BYTES = 4_000  # more than the functions take on a Cortex-M4, libm aside
ACTIVATION_BYTES = 16_384  # samples are computed together only as far as their units fit in this

# For each kind of input: what x holds, and how input i of the network comes from it.
_AS_GIVEN = "the network's inputs, scaled as in training.", "inputs[i] = x[i];"
_ARRAY = (
    "one raw case of shape $shape, with the last axis running fastest.",
    """const size_t channel = i / $pixels;
        inputs[i] = (x[i] - ${p}_means[channel]) / ${p}_deviations[channel];""",
)
_TABLE = (
    """one for each of ${p}_columns, or NAN where it is missing.
 *        A category is given as its place in that column's ${p}_categories, counted from 0.""",
    """const float *raw = x + ${p}_column_of[i];
        uint32_t bits; /* under -ffast-math, isnan is always false */
        memcpy(&bits, raw, sizeof bits);
        const int is_missing = (bits & 0x7fffffffu) > 0x7f800000u;
        if (${p}_kind_of[i] == 0) inputs[i] = (float)is_missing;
        else if (is_missing) inputs[i] = 0.0f;
        else if (${p}_kind_of[i] > 1) inputs[i] = *raw == (float)(${p}_kind_of[i] - 2); /* a category */
        else inputs[i] = (*raw - ${p}_means[i]) / ${p}_deviations[i];""",
)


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
    raw: RawInputs | None,
    prefix: str,
) -> bytes:
    shapes = chains[0].support.shapes
    inputs, outputs = shapes[layers[0].weight][1], shapes[layers[-1].weight][0]
    arrays, lanes = _network_arrays(chains, layers)
    meaning, standardise = _AS_GIVEN
    if raw:
        arrays |= {"means": raw.means, "deviations": raw.deviations}
        blanks = {"p": prefix, "shape": raw.shape, "pixels": raw.size // raw.shape[0]}
        meaning, standardise = (
            Template(text).substitute(blanks) for text in (_TABLE if raw.columns else _ARRAY)
        )
        if raw.columns:
            arrays |= {"column_of": _narrow(raw.sources), "kind_of": _narrow(raw.categories - MISSING)}
    target = chains[0].target
    if target and (noise := noise_of(chains)) is not None:
        arrays["noises"] = (noise / target.deviation).float().numpy()
    samples = sum(map(len, chains))
    widest = int(arrays["widths"].max())
    fields = dict(  # noqa: C408
        p=prefix,
        P=prefix.upper(),
        samples=samples,
        flash=f"{sum(array.nbytes for array in arrays.values()):,}",
        stack=f"{4 * (inputs + (2 * widest + 1) * lanes + (2 * samples if target else 0)):,}",
        meaning=meaning,
        raw_size=raw.size if raw else inputs,
        outputs=outputs,
        names=_names(
            None if target else classes or list(map(str, range(outputs))), raw.columns if raw else {}, prefix
        ),
        lanes=lanes,
        layers=len(layers),
        inputs=inputs,
        widest=widest,
        arrays="\n".join(_declared(f"{prefix}_{name}", array) for name, array in arrays.items()),
        standardise=standardise,
        each_lane_of_input=_unrolled("sum[#] += value[#] * input;", lanes),
        each_lane_of_unit=_unrolled("sum[#] += value[#] * input[#];", lanes),
    )
    if target:
        fields |= _number_fields(target, prefix, predicts_noise="noises" not in arrays)
    source = _filled(
        "number.c" if target else "classes.c", fields | {"network": _filled("network.c", fields)}
    )
    return source.encode("ascii")


def _number_fields(target: Target, prefix: str, predicts_noise: bool) -> dict[str, object]:
    largest = float(np.finfo(np.float32).max)
    lowest, highest = np.clip(target.bounds, -largest, largest)
    numbers = {
        "target_mean": target.mean,
        "target_deviation": target.deviation,
        "shift": target.shift or 0,
        "lowest": lowest,
        "highest": highest,
        "largest_log": LARGEST_LOG,
        "largest_log_variance": LARGEST_LOG_VARIANCE,
    }
    predicted = "expf(fminf(fmaxf(outputs[1][lane], {}f), {}f))".format(*LOG_NOISE_RANGE)
    return {name: f"{number:.8e}f" for name, number in numbers.items()} | {
        "on_log_scale": int(target.shift is not None),
        "noise": predicted if predicts_noise else f"{prefix}_noises[summary->count]",
    }


def most_flash(widths: Sequence[int], weights: int, chains: int, samples: int, data: Data) -> int:
    """The bytes that a C file cannot exceed, for `chains` in masks of their own with `samples` each."""
    units, index = sum(widths[1:]), np.min_scalar_type(max(widths)).itemsize
    masks = chains * (index * (weights + units + len(widths)) + samples + 8)
    names = list(data.classes)
    if isinstance(data.preprocessing, TableInputs):
        names += [
            text
            for column in data.preprocessing.columns
            for text in (column.title, *(column.categories or ()))
        ]
    texts = sum(len(name.encode(errors="replace")) + 16 for name in names)  # with padding and pointers
    return CODE_BYTES + 4 * chains * samples * (weights + units) + masks + 12 * widths[0] + texts


def _filled(template: str, fields: Mapping[str, object]) -> str:
    return Template(Path(__file__).with_name(template).read_text()).substitute(fields)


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
    indices: dict[str, Sequence[int] | np.ndarray] = {
        "masks": masks,
        "widths": np.ravel(widths),
        "first_rows": np.cumsum([0, *map(len, counts[:-1])]),
        "first_sources": np.cumsum([0, *map(len, sources[:-1])]),
        "counts": np.concatenate(counts),
        "sources": np.concatenate([*sources, [0]]),  # C has no empty array
    }
    return {name: _narrow(each) for name, each in indices.items()} | {"values": np.concatenate(values)}, lanes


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


def _narrow(whole: Sequence[int] | np.ndarray) -> np.ndarray:
    return np.asarray(whole).astype(np.min_scalar_type(int(np.max(whole))))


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
