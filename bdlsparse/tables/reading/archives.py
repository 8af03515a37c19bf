"""Reading NumPy's .npz and .npy files, with their size checked first and nothing unpickled."""

import math
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd

from ...method.common.checks import check_choice
from ...method.data.formats import Labelled
from ...method.data.ranges import report_far, usual_range
from ...method.data.warnings_and_limits import check_size, notify, some
from ..inputs.settling import FEW
from .labels import AS_A_NUMBER

IN_MEMORY = Path("arrays")  # stands for a file's name in messages
_CHANNEL_COUNTS = (1, 2, 3, 4)
_CLASS_KEYS = ("classes", "class_names", "label_names")


def read_arrays(path: Path, wanted: Sequence[str]) -> tuple[dict[str, np.ndarray], list[str]]:
    """Those of the `wanted` keys that the file has in any case, and its other keys. An .npy has only "x"."""
    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                values = _declared_values(file, "its array")
        else:
            with zipfile.ZipFile(path) as archive:
                members = {name.lower().removesuffix(".npy"): name for name in archive.namelist()}
                values = sum(_declared_values(archive.open(members[k]), k) for k in wanted if k in members)
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise _damaged(path, error) from error
    check_size(path, values, "Save fewer or smaller examples.")
    try:
        stored = np.load(path, allow_pickle=False)
        if isinstance(stored, np.ndarray):
            return {"x": stored}, []
        with stored:
            arrays = {key: stored[members[key]] for key in wanted if key in members}
        return arrays, [key for key in members if key not in wanted]
    except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> ValueError:
    return ValueError(f"{path} cannot be read ({error}). Save arrays of numbers or text with numpy.savez.")


def _declared_values(file: IO[bytes], key: str) -> int:
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise ValueError(f"{key} holds Python objects, and unpickling them could run code")
    return math.prod(shape) * math.ceil(dtype.itemsize / 8)


def labelled_arrays(
    path: Path, channels: str | None, task: str | None = None, given: Labelled | None = None
) -> tuple[Labelled, Labelled | None, list[str] | None]:
    """The training part, the test part if there is one, and the names of the classes if they are given."""
    wanted = ("x_train", "y_train", "x_test", "y_test", "x", "y", *_CLASS_KEYS)
    arrays, others = (dict(zip("xy", given, strict=True)), []) if given else read_arrays(path, wanted)
    names = next((_as_text(arrays.pop(key).ravel()).tolist() for key in _CLASS_KEYS if key in arrays), None)
    if "x_test" in arrays or "y_test" in arrays:
        endings = ["_train", "_test"]
    else:
        endings = ["_train"] if "x_train" in arrays else [""]
    keys = [f"{kind}{ending}" for ending in endings for kind in "xy"]
    if absent := [key for key in keys if key not in arrays]:
        raise ValueError(
            f"{path} lacks {some(absent)}; it has {some([*arrays, *others]) or 'nothing'}. Save x_train and "
            "y_train (or x and y), and if you have them x_test and y_test."
        )
    if others := [*others, *(key for key in arrays if key not in keys)]:
        notify(path, f"the array {some(others)} is left out.")
    parts = []
    for ending in endings:
        x = as_cases(path, f"x{ending}", arrays[f"x{ending}"], channels)
        y = path, f"y{ending}", arrays[f"y{ending}"], len(x)
        parts.append((x, _numbers(*y) if task == "regression" else _labels(*y, names)))
    is_numbered = parts[0][0].ndim == 2 and arrays[keys[1]].dtype.kind in "iuf" and not (task or names)
    if is_numbered and (count := len({*parts[0][1]})) > FEW:
        notify(path, f"each of the {count:,} values of {keys[1]} is taken as a class. {AS_A_NUMBER}.")
    if parts[0][0].shape[1:] != parts[-1][0].shape[1:]:
        shapes = " and ".join(str(x.shape[1:]) for x, _ in parts)
        raise ValueError(
            f"{path}: the examples of x_train and x_test have the shapes {shapes}. Make them alike."
        )
    return parts[0], parts[1] if len(parts) > 1 else None, names


def as_cases(path: Path, key: str, x: np.ndarray, channels: str | None) -> np.ndarray:
    """Rows of features, or images with their channels first."""
    if x.dtype.kind not in "biuf" or not 2 <= x.ndim <= 4 or x.size == 0:
        raise ValueError(
            f"{path}: {key} is {x.dtype} of shape {x.shape}. It must be numbers, shaped (examples, features) "
            "or as images."
        )
    if x.dtype.kind == "f":
        sound = (np.abs(x.reshape(len(x), -1)).max(axis=1).astype(float)) <= np.finfo(np.float32).max
        if not sound.all():
            raise ValueError(
                f"{path}: {key}[{sound.argmin()}] holds NaN or infinity. Fill in or remove the example."
            )
    if x.ndim < 4:
        return x if x.ndim == 2 else x[:, None]
    if channels is None:
        first, last = x.shape[1] in _CHANNEL_COUNTS, x.shape[3] in _CHANNEL_COUNTS
        if first == last:
            raise ValueError(
                f"{path}: in {key}, of shape {x.shape}, the channels could be first or last. Set channels to "
                "'first' or 'last'."
            )
        channels = "first" if first else "last"
    check_choice("place of the channels", channels, ["first", "last"])
    return x if channels == "first" else x.transpose(0, 3, 1, 2)


def _as_text(values: np.ndarray) -> np.ndarray:
    return (np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values.astype(str)).astype(
        object
    )


def _numbers(path: Path, key: str, y: np.ndarray, cases: int) -> np.ndarray:
    if y.dtype.kind not in "biuf" or y.shape not in ((cases,), (cases, 1)):
        raise ValueError(
            f"{path}: {key} is {y.dtype} of shape {y.shape}, but regression needs one number for each of "
            f"{cases} examples."
        )
    if not (sound := np.isfinite(y.ravel())).all():
        raise ValueError(
            f"{path}: {key}[{sound.argmin()}] is NaN or infinity. Fill in or remove the example."
        )
    values = y.ravel().astype(float)
    report_far(path, key, values, pd.RangeIndex(cases), usual_range(values))
    return values


def _labels(path: Path, key: str, y: np.ndarray, cases: int, names: list[str] | None) -> np.ndarray:
    numbers = y.dtype.kind in "biuf"
    if numbers and y.ndim == 2 and y.shape[1] > 1 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all():
        y = y.argmax(axis=1)  # one-hot
    if y.shape not in ((cases,), (cases, 1)):
        raise ValueError(
            f"{path}: {key} has shape {y.shape}, but must hold one label for each of {cases} examples."
        )
    y = y.ravel()
    if not numbers:
        texts = np.where(pd.isna(y), "", _as_text(y))
        if (unnamed := ~np.isin(texts, names) if names else np.isin(texts, ["", "nan"])).any():
            raise ValueError(
                f"{path}: {key}[{unnamed.argmax()}] is {texts[unnamed][0]!r}, which names no class. Mend it."
            )
        return texts
    if not (whole := np.isfinite(y) & (y == np.round(y.astype(float)))).all():
        raise ValueError(
            f"{path}: {key}[{whole.argmin()}] is {y[whole.argmin()]}. A label is a whole number or text. "
            f"{AS_A_NUMBER}."
        )
    y = y.astype(np.int64)
    if names is None:
        return _as_text(y)
    if y.min() < 0 or y.max() >= len(names) or len({*names}) < len(names):
        raise ValueError(
            f"{path}: {key} runs from {y.min()} to {y.max()}, but must number {len(names)} distinct class "
            "names from 0. Renumber it, or leave the names out."
        )
    return np.array(names, dtype=object)[y]
