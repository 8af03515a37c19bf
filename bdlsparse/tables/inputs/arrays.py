"""Taking new arrays and images for a model that was trained on such."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...method.data.ranges import is_far, report_far
from ...method.data.standardisation import ArrayInputs
from ...method.data.warnings_and_limits import some
from ..reading import archives, pictures
from ..reading.table_sources import as_pandas
from .pieces import Piece

_BYTE_SCALE = 100  # pixels that reach this are taken to run to 255, not to 1
_BYTE, _DEEP = 255, 1000  # pixels above the second have more than 8 bits


class ArrayReader:
    """It checks that new examples are like those of training, and standardises them as `inputs` does."""

    def __init__(self, inputs: ArrayInputs) -> None:
        self.inputs, self.shape = inputs, inputs.shape

    def read(
        self, path: Path, decimal: str | None, encoding: str | None, rows: int
    ) -> tuple[pd.Index, Iterator[Piece]]:
        """The names of new examples, and their inputs in pieces. The path is an array, image or folder."""
        takes_files = len(self.shape) == 3 and self.shape[0] in (1, 3)
        if path.suffix.lower() in (".npz", ".npy"):
            x = self._read_array(path)
            names = pd.RangeIndex(len(x), name="case")
        elif takes_files and (path.is_dir() or path.suffix.lower() in pictures.SUFFIXES):
            files, folder = (pictures.image_files(path), path) if path.is_dir() else ([path], path.parent)
            x = pictures.decode(path, files, self.shape)
            names = pd.Index([file.relative_to(folder).as_posix() for file in files], name="file")
        else:
            kinds = "an .npz or .npy, an image or a folder of images" if takes_files else "an .npz or .npy"
            raise ValueError(
                f"The model was trained on arrays of shape {tuple(self.shape)}, and {path} is of another "
                f"kind. Pass {kinds}."
            )
        self.check_scale(path, x)
        return names, self._in_pieces(x, rows)

    def take(self, raw: Any, rows: int) -> tuple[pd.Index, Iterator[Piece]]:
        """The same for an array in memory."""
        raw = as_pandas(raw)
        x = self._as_cases(archives.IN_MEMORY, "x", np.asarray(raw))
        self.check_scale(archives.IN_MEMORY, x)
        names = raw.index if isinstance(raw, pd.DataFrame) else pd.RangeIndex(len(x), name="case")
        return names, self._in_pieces(x, rows)

    def _in_pieces(self, x: np.ndarray, rows: int) -> Iterator[Piece]:
        return (Piece(self.inputs.encode(x[first : first + rows])) for first in range(0, len(x), rows))

    def check_range(self, path: Path, x: np.ndarray) -> None:
        """It names the first feature that strays: in flattened images there may be hundreds."""
        for feature, (low, high) in enumerate(self.inputs.ranges or ()):
            if low < high and x.dtype != np.uint8 and is_far(x[:, feature], low, high).any():
                report_far(path, f"feature {feature}", x[:, feature], pd.RangeIndex(len(x)), (low, high))
                return

    def check_scale(self, path: Path, x: np.ndarray) -> None:
        self.check_range(path, x)
        largest, trained_on = float(x.max()), self.inputs.largest
        too_small = trained_on >= _BYTE_SCALE and x.dtype.kind == "f" and 0 < largest <= 1
        too_large = largest >= _BYTE_SCALE and 5 * trained_on < _BYTE_SCALE
        deeper = trained_on <= _BYTE and largest > _DEEP and x.dtype.kind in "iu"
        shallower = trained_on > _DEEP and x.dtype == np.uint8
        if x.ndim == 4 and (too_small or too_large or deeper or shallower):
            raise ValueError(
                f"{path}: the pixels reach {largest:g}, but those in training reached {trained_on:g}. "
                "Scale them alike."
            )

    def _read_array(self, path: Path) -> np.ndarray:
        arrays, others = archives.read_arrays(path, ("x", "x_test", "arr_0"))
        if not arrays:
            raise ValueError(
                f"{path} has no array named x or x_test, only {some(others)}. Save the examples as x."
            )
        return self._as_cases(path, *next(iter(arrays.items())))

    def _as_cases(self, path: Path, key: str, x: np.ndarray) -> np.ndarray:
        cases = archives.as_cases(path, key, x, "first" if x.shape[1:] == tuple(self.shape) else "last")
        if cases.shape[1:] != tuple(self.shape):
            raise ValueError(
                f"{path}: {key} has shape {x.shape}, but the model was trained on examples of shape "
                f"{tuple(self.shape)}. Put the examples along the first axis, and shape them alike."
            )
        return cases
