"""Chains in one safetensors file. The manual's page on formats describes the layout."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from ..backends.select import Backend
from ..common.active_weights import Support
from ..common.model_handling import clone, saved_buffers
from ..data.preprocessing import Preprocessing, build_preprocessing
from ..data.target import Target
from ..models import build_model, describe_model
from . import packing
from .chain import TRACE_COLUMNS, Chain, is_noise
from .features import Features
from .tensor_files import FileFormatError, open_tensors, read_tensor, write_tensors

MAX_LAYERS = 10_000
MAX_WIDTH = 2**24
MAX_DENSE_PARAMETERS = 2**34
_HALVABLE = {str(dtype): dtype for dtype in (torch.float32, torch.float64)}


class Stored(NamedTuple):
    chains: list[Chain]
    extras: dict[str, Tensor]
    classes: tuple[str, ...] | None
    preprocessing: Preprocessing | None


def save_chains(
    path: Path,
    chains: Sequence[Chain],
    kind: str = "ensemble",
    extras: Mapping[str, Tensor] | None = None,
    notes: Mapping[str, Any] | None = None,
    halve: bool = False,
) -> None:
    tensors = {f"extra/{name}": tensor for name, tensor in (extras or {}).items()}
    supports = {chain.support.digest: chain.support for chain in chains}
    for index, support in enumerate(supports.values()):
        for name, positions in support.positions.items():
            tensors[f"mask{index}/{name}/gaps"] = packing.gaps_between(positions)
    if features := chains[0].features:
        tensors |= {f"features/{name}": tensor for name, tensor in features.tensors().items()}
    frozen = Support({name: tuple(p.shape) for name, p in chains[0].frozen.items()}, {})
    entries = []
    for index, chain in enumerate(chains):
        mask = list(supports).index(chain.support.digest)
        entries.append({"mask": mask, "backend": chain.backend, "epochs": chain.sample_epochs})
        if chain.report:
            entries[-1]["report"] = chain.report
        if chain.exponent != 1:
            entries[-1]["exponent"] = chain.exponent
        if chain.target:
            entries[-1]["target"] = asdict(chain.target) | {"predicts_noise": chain.noise is None}
        if chain.noise is not None:
            tensors[f"chain{index}/noise"] = chain.noise
        if halve and str(chain.values.dtype) in _HALVABLE:
            _check_rounding(chain)
            entries[-1]["halved"] = str(chain.values.dtype)
        tensors |= _packed(f"chain{index}", chain.values, chain.support, entries[-1])
        if chain.frozen:
            owner = next(place for place, other in enumerate(chains) if other.frozen is chain.frozen)
            entries[-1]["frozen"] = owner
            if owner == index:
                values = frozen.gather(chain.frozen)[None]
                tensors |= _packed(f"frozen{index}", values, frozen, entries[-1])
        tensors[f"chain{index}/trace"] = torch.tensor(chain.history)
        tensors |= {f"chain{index}/buffer/{name}": buffer for name, buffer in chain.buffers.items()}
    header = {
        "architecture": describe_model(chains[0].architecture),
        "class": type(chains[0].architecture).__name__,
        "shapes": chains[0].support.shapes,
        "frozen": frozen.shapes,
        **({"inputs": features.inputs} if features else {}),
        "masks": [list(support.positions) for support in supports.values()],
        "chains": entries,
        "notes": notes or {},
    }
    write_tensors(path, kind, tensors, header)


def _check_rounding(chain: Chain) -> None:
    """Three digits are too few for an output that is far larger than its noise, as an unscaled target is."""
    if chain.target and chain.noise is not None:
        largest = max(float(tensor.abs().max()) for tensor in (chain.values, *chain.frozen.values()))
        if packing.HALF_ROUNDING * largest > float(chain.noise.min()) / chain.target.deviation / 2:
            raise ValueError(
                f"float16 keeps three digits, so a weight of {largest:g} would move the predictions by much "
                "of their noise. Save with precision='full'."
            )


def _packed(prefix: str, values: Tensor, support: Support, entry: Mapping[str, Any]) -> dict[str, Tensor]:
    if "halved" not in entry:
        return {f"{prefix}/values": values}
    halves, exponents = packing.halved(values, support)
    return {f"{prefix}/values": halves, f"{prefix}/exponents": exponents}


def _unpacked(file: Any, prefix: str, support: Support, entry: Mapping[str, Any]) -> Tensor:
    values = read_tensor(file, f"{prefix}/values")
    _require(values.shape[1:] == (support.size,), f"{prefix} has values for another mask")
    if "halved" in entry:
        exponents = read_tensor(file, f"{prefix}/exponents")
        _require(exponents.shape == (len(support.shapes),), f"{prefix} has exponents for another model")
        values = packing.rescaled(values, exponents, support, _HALVABLE[entry["halved"]])
    _require(values.is_floating_point() and bool(values.isfinite().all()), f"{prefix} has non-finite values")
    return values


def load_chains(path: Path, model: nn.Module | None = None, kind: str = "ensemble") -> Stored:
    """The chains and the extra tensors of a file, after checking all that a kernel would rely on."""
    given = None if model is None else clone(model, weights=False).eval()
    with open_tensors(path, kind) as (file, header):
        architecture = _architecture(path, header) if given is None else given
        shapes = {name: tuple(parameter.shape) for name, parameter in architecture.named_parameters()}
        moving = {name: tuple(shape) for name, shape in header["shapes"].items()}
        frozen = Support({name: tuple(shape) for name, shape in header.get("frozen", {}).items()}, {})
        stored = moving | frozen.shapes
        for differing in (name for name in stored | shapes if stored.get(name) != shapes.get(name)):
            raise FileFormatError(
                f"{path} does not fit the model: the parameters differ in {differing} (stored "
                f"{stored.get(differing)}, model {shapes.get(differing)}). It holds a {header['class']}."
            )
        keys = file.keys()
        by_row = any(key.startswith("mask") and key.endswith("/counts") for key in keys)
        read_positions = _positions_by_row if by_row else _positions
        supports = [  # in the stored order, which need not be the model's
            Support.from_positions(
                moving, {n: read_positions(file, f"mask{index}/{n}", shapes[n]) for n in names}
            )
            for index, names in enumerate(header["masks"])
        ]
        chains = [
            _chain(file, f"chain{index}", architecture, supports[entry["mask"]], entry)
            for index, entry in enumerate(header["chains"])
        ]
        if frozen.shapes:
            chains = _with_frozen(file, chains, frozen, header["chains"])
        if "inputs" in header:
            features = _features(file, header["inputs"])
            _require(len(features) == next(iter(shapes.values()))[1], "its features do not fit its network")
            chains = [replace(chain, features=features) for chain in chains]
        _require(len(chains) > 0 and (kind != "ensemble" or all(map(len, chains))), "it holds no samples")
        names = [name for name in keys if name.startswith("extra/")]
        extras = {name.removeprefix("extra/"): read_tensor(file, name) for name in names}
        classes, inputs = (header["notes"].get(key) for key in ("classes", "preprocessing"))
        _require(
            classes is None or (isinstance(classes, list) and all(isinstance(c, str) for c in classes)),
            "its class names are not a list of text",
        )
        return Stored(chains, extras, classes and tuple(classes), inputs and build_preprocessing(inputs))


def _features(file: Any, inputs: int) -> Features:
    return Features(inputs, *(read_tensor(file, f"features/{name}") for name in Features.TENSORS))


def _with_frozen(
    file: Any, chains: list[Chain], frozen: Support, entries: Sequence[Mapping[str, Any]]
) -> list[Chain]:
    shared = {}
    for owner in {entry["frozen"] for entry in entries}:
        (values,) = _unpacked(file, f"frozen{owner}", frozen, entries[owner])
        shared[owner] = frozen.scatter(values)
    return [
        replace(chain, frozen=shared[entry["frozen"]]) for chain, entry in zip(chains, entries, strict=True)
    ]


def _architecture(path: Path, header: dict[str, Any]) -> nn.Module:
    description = header["architecture"]
    if description is None:
        raise FileFormatError(
            f"{path} holds samples of your own {header['class']}, and a file stores no code. "
            "Pass an instance: Ensemble.load(path, model=...)."
        )
    widths = description.get("widths") or [description["num_classes"]]
    _require(len(widths) <= MAX_LAYERS and max(widths) <= MAX_WIDTH, "its architecture is absurdly large")
    with torch.device("meta"):
        model = build_model(description).eval()
    _require(
        sum(p.numel() for p in model.parameters()) <= MAX_DENSE_PARAMETERS, "its layers are absurdly large"
    )
    return model


def _positions(file: Any, prefix: str, shape: tuple[int, ...]) -> Tensor:
    gaps = read_tensor(file, f"{prefix}/gaps")
    _require(gaps.dtype == torch.uint8 and gaps.ndim == 1, f"{prefix} is not a list of bytes")
    positions = packing.positions_after(gaps)
    _require(bool((positions < math.prod(shape)).all()), f"{prefix} has indices out of range")
    return positions


def _positions_by_row(file: Any, prefix: str, shape: tuple[int, ...]) -> Tensor:
    """The layout of ensembles before version 3, and of the first cache."""
    outputs, inputs = math.prod(shape[:1]), math.prod(shape[1:])
    counts, columns = read_tensor(file, f"{prefix}/counts"), read_tensor(file, f"{prefix}/columns")
    _require(
        not (counts.is_floating_point() or columns.is_floating_point()), f"{prefix} is not whole numbers"
    )
    counts = counts.long()
    columns = columns.long()
    counts_fit = counts.shape == (outputs,) and bool(((counts >= 0) & (counts <= inputs)).all())
    _require(counts_fit and columns.shape == (int(counts.sum()),), f"the counts of {prefix} do not add up")
    _require(bool(((columns >= 0) & (columns < inputs)).all()), f"{prefix} has indices out of range")
    positions = torch.repeat_interleave(counts) * inputs + columns
    _require(bool((positions.diff() > 0).all()), f"{prefix} has repeated or unsorted indices")
    return positions


def _chain(file: Any, prefix: str, architecture: nn.Module, support: Support, entry: dict[str, Any]) -> Chain:
    values = _unpacked(file, prefix, support, entry)
    history = read_tensor(file, f"{prefix}/trace")
    _require(
        history.shape[1:] == (len(TRACE_COLUMNS),) and len(history) >= len(values), "a trace is malformed"
    )
    if all(parameter.dtype == torch.float32 for parameter in architecture.parameters()):
        _require(values.dtype == torch.float32, f"{prefix} holds {values.dtype}, but the model float32")
    buffers = {}
    for name, like in saved_buffers(architecture).items():
        buffers[name] = read_tensor(file, f"{prefix}/buffer/{name}")
        _require(buffers[name].shape == (len(values), *like.shape), f"{name} of {prefix} has the wrong shape")
    _require(len(values) > 0 or not entry.get("epochs"), f"{prefix} holds no samples")
    rows = tuple(range(len(history)).index(epoch - 1) for epoch in entry.get("epochs", ()))
    _require(
        len(rows) in (0, len(values)) and list(rows) == sorted({*rows}), "its samples' epochs are malformed"
    )
    backend = Backend(*entry["backend"])
    trace = history.double().numpy()
    target, noise = None, None
    if "target" in entry:
        fields = dict(entry["target"])
        if not fields.pop("predicts_noise", False):
            noise = read_tensor(file, f"{prefix}/noise").double()
            _require(is_noise(noise, len(values)), f"the noise of {prefix} is malformed")
        target = Target(**fields)
    report = entry.get("report")
    chain = Chain(architecture, support, values, buffers, trace, backend, rows or None, report, target, noise)
    exponent = float(entry.get("exponent", 1))
    _require(0 < exponent < math.inf, f"the exponent of {prefix} is malformed")
    return replace(chain, exponent=exponent)


def _require(condition: bool, problem: str) -> None:
    if not condition:
        raise ValueError(problem)
