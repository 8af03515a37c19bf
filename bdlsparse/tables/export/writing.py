"""Choosing an export's format, and what it needs to know of the inputs."""

import importlib.util
import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ...method.backends.plain_torch import TorchPredictor
from ...method.backends.sparse_mlp.recognition import recognise_mlp
from ...method.common.files import check_replaceable, head_of, write_atomically
from ...method.common.model_handling import first_parameter
from ...method.data.tensors import as_tensor
from ...method.models import ResNet20
from ..prediction import inputs_of
from .c_source import as_c, layers_of
from .raw_inputs import check_precision, raw_inputs_of

if TYPE_CHECKING:
    from ...method.posterior.ensemble import Ensemble

SIGNATURES = {
    ".c": b"written by bdlsparse",
    ".onnx": b"\x12\x09bdlsparse",
}  # the second is ONNX's producer_name


def export(ensemble: "Ensemble", path: Path, example: Tensor | None, prefix: str, level: float) -> None:
    suffix, chains, classes = path.suffix.lower(), ensemble.chains, ensemble.classes
    if suffix not in SIGNATURES:
        raise ValueError(f"The format of an export goes by its name, so end {path.name} in .onnx or .c.")
    if suffix == ".onnx" and not all(map(importlib.util.find_spec, ["onnx", "onnxruntime", "onnxscript"])):
        raise ImportError(
            'Exporting to ONNX needs more packages. In the checkout, run: pip install ".[onnx]"'
        )
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        raise ValueError(f"prefix must be a letter and then letters, digits or underscores, not {prefix!r}.")
    check_replaceable(path, "an export", lambda old: SIGNATURES[suffix] in head_of(old))
    layers = layers_of(chains) if suffix == ".c" else None
    x = _three_cases(ensemble, example)
    features = chains[0].features
    firsts = TorchPredictor([chain.sample(0) for chain in chains])
    expected = firsts.all_samples(features(x) if features else x).float()
    if classes and expected.shape[2] != len(classes):
        raise ValueError(
            f"The model has {expected.shape[2]} outputs, but its data had {len(classes)} classes. "
            "Make the ensemble with the data that it was trained on."
        )
    if target := ensemble.target:
        check_precision(np.array([target.name]), np.array([target.mean]), np.array([target.deviation]))
    raw = raw_inputs_of(inputs_of(ensemble)) if ensemble.preprocessing else None
    if layers:
        content = as_c([chain.unshared() for chain in chains], layers, classes, target, raw, prefix)
    else:
        from .onnx_model import as_onnx

        content = as_onnx(chains, classes, target, raw, x, expected, level)
    write_atomically(path, content)


def _three_cases(ensemble: "Ensemble", example: Tensor | None) -> Tensor:
    first = ensemble.chains[0]
    model, dtype = first.architecture, first_parameter(first.architecture).dtype
    if example is not None:
        x = as_tensor(example).cpu()
        if x.ndim == 0 or not len(x):
            raise ValueError("example needs at least one input, along its first axis. Pass data.test.x.")
        x = x[torch.arange(3) % len(x)]
        return x.to(dtype) if x.is_floating_point() else x
    if ensemble.preprocessing:
        shape = tuple(ensemble.preprocessing.shape)
    elif first.features:
        shape = (first.features.inputs,)
    elif found := recognise_mlp(model, training=False):
        shape = first.whole_support.shapes[found.layers[0].weight][1:]
    elif type(model) is ResNet20:
        shape = (3, 32, 32)
    else:
        raise ValueError("This ensemble does not know the shape of its inputs. Pass example=data.test.x.")
    return torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)).to(dtype)
