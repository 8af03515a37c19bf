"""Readers of the files in which the data sets are published. Each gives uint8 images, channels first."""

import gzip
import pickle
import re
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

Labelled = tuple[np.ndarray, np.ndarray]  # examples, and the name of each one's class

FMNIST_CLASSES = (
    "T-shirt/top", "Trouser", "Pullover", "Dress", "Coat", "Sandal", "Shirt", "Sneaker", "Bag", "Ankle boot",
)  # fmt: skip
FMNIST_FILES = (
    "train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte",
)  # fmt: skip


class Images(NamedTuple):
    x_train: np.ndarray
    y_train: np.ndarray
    x_test: np.ndarray
    y_test: np.ndarray
    classes: tuple[str, ...]


def find_idx_files(folder: Path) -> list[Path]:
    """Those of Fashion-MNIST's four files that `folder` holds, compressed or not."""
    candidates = ([folder / f"{name}.gz", folder / name] for name in FMNIST_FILES)
    found = (next((path for path in paths if path.is_file()), None) for paths in candidates)
    return [path for path in found if path is not None]


def read_idx_files(folder: Path) -> Images:
    x_train, y_train, x_test, y_test = map(_read_idx, find_idx_files(folder))
    return Images(x_train[:, None], y_train, x_test[:, None], y_test, FMNIST_CLASSES)


def _read_idx(path: Path) -> np.ndarray:
    content = path.read_bytes()
    if content.startswith(b"\x1f\x8b"):  # by content, since browsers unpack a file and keep its name
        content = gzip.decompress(content)
    if len(content) < 4 or not content.startswith(b"\0\0\x08"):
        raise ValueError(f"{path.name} is not an IDX file of bytes")
    axes = content[3]
    shape = np.frombuffer(content, ">u4", count=axes, offset=4)
    return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(shape)


def read_npz(path: Path) -> Images:
    """Read the shipped subset."""
    with np.load(path, allow_pickle=False) as arrays:
        x_train, y_train, x_test, y_test = (arrays[key] for key in Images._fields[:4])
    return Images(x_train[:, None], y_train, x_test[:, None], y_test, FMNIST_CLASSES)


class _ArraysOnly(pickle.Unpickler):
    """CIFAR's official files are pickles. Let them build arrays, and call nothing else."""

    def find_class(self, module: str, name: str) -> Any:
        if module.split(".")[0] == "numpy" and name in ("ndarray", "dtype"):
            return getattr(np, name)
        if module.endswith("core.multiarray") and name == "_reconstruct":
            return np.empty(0).__reduce__()[0]
        raise pickle.UnpicklingError(f"it asks to run {module}.{name}, which no CIFAR file does")


def read_cifar_batches(folder: Path) -> Images:
    """Read the unpacked Python version of CIFAR-10 or CIFAR-100."""

    def read(name: str) -> dict[str, Any]:
        with (folder / name).open("rb") as file:
            return _ArraysOnly(file, encoding="latin1").load()

    if (folder / "batches.meta").is_file():
        parts = [f"data_batch_{number}" for number in range(1, 6)], ["test_batch"]
        label_key, classes = "labels", read("batches.meta")["label_names"]
    else:
        parts = ["train"], ["test"]
        label_key, classes = "fine_labels", read("meta")["fine_label_names"]
    arrays = []
    for names in parts:
        batches = [read(name) for name in names]
        arrays.append(np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32))
        arrays.append(np.concatenate([batch[label_key] for batch in batches]))
    x_train, y_train, x_test, y_test = arrays
    return Images(x_train, y_train, x_test, y_test, tuple(classes))


def read_cifar_binary(folder: Path) -> Images:
    """Read the unpacked binary version: each record is its label bytes, the finest last, and its pixels."""
    if (folder / "test_batch.bin").is_file():
        parts = [f"data_batch_{number}.bin" for number in range(1, 6)], ["test_batch.bin"]
        label_bytes, names = 1, "batches.meta.txt"
    else:
        parts = ["train.bin"], ["test.bin"]
        label_bytes, names = 2, "fine_label_names.txt"
    arrays = []
    for files in parts:
        records = np.concatenate(
            [np.fromfile(folder / f, np.uint8).reshape(-1, label_bytes + 3072) for f in files]
        )
        arrays += [records[:, label_bytes:].reshape(-1, 3, 32, 32), records[:, label_bytes - 1]]
    x_train, y_train, x_test, y_test = arrays
    return Images(x_train, y_train, x_test, y_test, tuple((folder / names).read_text("utf-8").split()))


def read_cifar_folders(folder: Path) -> Images:
    """Read train/CLASS and test/CLASS. Images of another size are refused, not resized."""
    from ...tables.reading import pictures

    def decoded(part: Labelled) -> Labelled:
        return pictures.decode(folder, list(part[0]), (3, 32, 32), resizing="refuse"), part[1]

    train, test = pictures.class_folders(folder)
    return _numbered(decoded(train), test and decoded(test), None)


def read_cifar_npz(path: Path) -> Images:
    from ...tables.reading import archives

    return _numbered(*archives.labelled_arrays(path, None))


def _numbered(train: Labelled, test: Labelled | None, names: list[str] | None) -> Images:
    if test is None:
        raise ValueError("there is no test part")
    classes = names or class_order({*train[1], *test[1]})
    y_train, y_test = (pd.Index(classes).get_indexer(labels) for _, labels in (train, test))
    return Images(train[0], y_train, test[0], y_test, tuple(classes))


def class_order(names: set[str]) -> tuple[str, ...]:
    """Alphabetical or, if all are whole numbers, by value."""
    whole_numbers = all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names)
    return tuple(sorted(names, key=lambda name: (int(name) if whole_numbers else 0, name)))
