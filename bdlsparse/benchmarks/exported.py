"""One prediction outside Python: our exports, and the paper's GSL. Each is a call with its input bound."""

import ctypes
import importlib.util
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from torch import Tensor

from ..method.posterior.ensemble import Ensemble
from .baselines import stacked_csr_layers

Prediction = Callable[[], np.ndarray]


def missing_tools() -> list[str]:
    programs = {"cc": "a C compiler", "gsl-config": "GSL (Debian's libgsl-dev)"}
    missing = [name for program, name in programs.items() if not shutil.which(program)]
    return missing + [name for name in ("onnxruntime", "onnxscript") if not importlib.util.find_spec(name)]


def _compiled(source: Path, *libraries: str) -> ctypes.CDLL:
    """For any processor of this kind, as Debian builds GSL."""
    with tempfile.TemporaryDirectory() as folder:
        library = f"{folder}/{source.stem}.so"
        subprocess.run(
            ["cc", "-O2", "-shared", "-fPIC", source, "-o", library, *libraries, "-lm"], check=True
        )
        return ctypes.CDLL(library)


def _bound(function: Callable[..., object], ensemble: Ensemble, case: Tensor, *first: object) -> Prediction:
    x = case.flatten().numpy().copy()
    probs = np.empty_like(ensemble.predict(case)[0].numpy())
    arguments = (*first, *(array.ctypes.data_as(ctypes.c_void_p) for array in (x, probs)))

    def predict() -> np.ndarray:
        function(*arguments)
        return probs

    return predict


def in_c(ensemble: Ensemble, case: Tensor) -> tuple[Prediction, dict[str, int]]:
    """Also returns the memory that the file says it needs."""
    with tempfile.TemporaryDirectory() as folder:
        ensemble.export(source := Path(folder, "posterior.c"))
        return _bound(_compiled(source).bdlsparse_predict, ensemble, case), stated_memory(source)


def stated_memory(source: Path) -> dict[str, int]:
    found = re.findall(r"([\d,]+) bytes of (flash|stack)", source.read_text().partition("*/")[0])
    return {f"{kind}_bytes": int(count.replace(",", "")) for count, kind in found}


def in_onnxruntime(ensemble: Ensemble, case: Tensor) -> Prediction:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        ensemble.export(path := Path(folder, "posterior.onnx"), example=case)
        session = onnxruntime.InferenceSession(path, options)
        inputs = {"x": case.numpy()}
    return lambda: session.run(["probs"], inputs)[0][0]


class _GSLNetwork(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int) for name in ("by_rows", "layers", "samples")),
        *((name, ctypes.c_void_p) for name in ("widths", "starts", "indices", "values", "biases", "units")),
    )


def in_gsl(ensemble: Ensemble, case: Tensor, layout: str) -> Prediction:
    """With compressed rows ("csr") or columns ("csc")."""
    compressed, biases = zip(*stacked_csr_layers(ensemble), strict=True)
    matrices = [matrix.asformat(layout) for matrix in compressed]
    widths = np.array([case.numel(), *(matrix.shape[0] for matrix in matrices)], np.intc)
    groups: list[Sequence[np.ndarray]] = [
        [matrix.indptr.astype(np.intc) for matrix in matrices],
        [matrix.indices.astype(np.intc) for matrix in matrices],
        [matrix.data.astype(float) for matrix in matrices],
        [bias.flatten().numpy().astype(float) for bias in biases],
        [np.empty(width) for width in widths],
    ]
    tables: list[np.ndarray] = [
        widths,
        *(np.array([array.ctypes.data for array in group], np.uintp) for group in groups),
    ]
    network = _GSLNetwork(layout == "csr", len(matrices), len(ensemble), *(t.ctypes.data for t in tables))
    network.memory = groups, tables  # alive as long as the pointers into it
    flags = subprocess.check_output(["gsl-config", "--cflags", "--libs"], text=True).split()
    library = _compiled(Path(__file__).with_name("gsl_mlp.c"), *flags)
    return _bound(library.predict, ensemble, case, ctypes.pointer(network))
