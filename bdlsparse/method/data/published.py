"""Finding, downloading and standardising the paper's data sets."""

import os
import pickle
import re
import shutil
import socket
import tarfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import filelock
import numpy as np
import torch

from ..common.files import default_folder
from . import formats
from .formats import Images
from .split import Data, Split, check_labels
from .standardisation import ArrayInputs

SUBSET_FILE = Path(__file__).with_name("fmnist-subset.npz")
DEBIAN_FMNIST = Path("/usr/share/datasets/fashion-mnist")
DOWNLOAD_TIMEOUT_SECONDS = 120  # of silence; a slow download may take as long as it needs
_FETCH_ERRORS = (OSError, EOFError, RuntimeError, HTTPException, tarfile.TarError, zlib.error)


class _UnreadableError(ValueError):
    """Files that are cut short or missing, rather than whole ones of other data."""


@dataclass(frozen=True)
class _Format:
    name: str
    subfolder: str  # where its archive unpacks to
    is_at: Callable[[Path], bool]
    read: Callable[[Path], Images]


@dataclass(frozen=True)
class _Source:
    torchvision_name: str
    formats: tuple[_Format, ...]  # torchvision downloads the first
    shape: tuple[int, int, int]
    classes: int
    cases: tuple[int, int]
    by_hand: str
    archives: tuple[str, ...] = ()


def _holding(name: str) -> Callable[[Path], bool]:
    return lambda folder: (folder / name).is_file()


def _cifar(classes: int, python: tuple[str, str], binary: tuple[str, str]) -> _Source:
    archives = f"cifar-{classes}-python.tar.gz", f"cifar-{classes}-binary.tar.gz"
    known = (
        _Format("Python files", python[0], _holding(python[1]), formats.read_cifar_batches),
        _Format("binary files", binary[0], _holding(binary[1]), formats.read_cifar_binary),
        _Format(
            "class folders", f"cifar{classes}", lambda at: (at / "train").is_dir(), formats.read_cifar_folders
        ),
        _Format("npz", "", lambda at: at.is_file() and at.suffix.lower() == ".npz", formats.read_cifar_npz),
    )
    by_hand = f"{archives[0]} from https://www.cs.toronto.edu/~kriz/cifar.html"
    return _Source(f"CIFAR{classes}", known, (3, 32, 32), classes, (50_000, 10_000), by_hand, archives)


_IDX = _Format(
    "IDX files",
    "FashionMNIST/raw",
    lambda folder: len(formats.find_idx_files(folder)) == len(formats.FMNIST_FILES),
    formats.read_idx_files,
)
SOURCES = {
    "fmnist": _Source(
        "FashionMNIST",
        (_IDX,),
        (1, 28, 28),
        10,
        (60_000, 10_000),
        ", ".join(f"{name}.gz" for name in formats.FMNIST_FILES)
        + " from https://github.com/zalandoresearch/fashion-mnist"
        " (or install Debian's dataset-fashion-mnist, or load the shipped 'fmnist-subset')",
    ),
    "cifar10": _cifar(
        10, ("cifar-10-batches-py", "batches.meta"), ("cifar-10-batches-bin", "test_batch.bin")
    ),
    "cifar100": _cifar(100, ("cifar-100-python", "meta"), ("cifar-100-binary", "test.bin")),
}
NAMES = (*SOURCES, "fmnist-subset")

Folder = str | os.PathLike[str] | None


def load_published(name: str, data_dir: Folder, download: bool) -> Data:
    if name == "fmnist-subset":
        images, origin = formats.read_npz(SUBSET_FILE), "shipped subset"
    else:
        images, origin = read_images(name, data_dir, download)
    inputs = ArrayInputs.fit(images.x_train)
    black = inputs.encode(np.zeros((1, inputs.shape[0], 1, 1), np.uint8)).flatten().tolist()
    fill = tuple(black) if name.startswith("cifar") else None
    train = Split(inputs.encode(images.x_train), torch.tensor(images.y_train), crop_fill=fill)
    test = Split(inputs.encode(images.x_test), torch.tensor(images.y_test))
    return Data(train, test, images.classes, name, inputs, origin)


def read_images(name: str, data_dir: Folder = None, download: bool = True) -> tuple[Images, str]:
    """The raw bytes of a data set from the first place that has them, and the kind of files they were in."""
    source = SOURCES[name]
    root = Path(data_dir).expanduser() if data_dir else default_folder("data")
    roots = [root, DEBIAN_FMNIST] if name == "fmnist" and not data_dir else [root]
    if not _find(name, roots):
        _fetch(name, root, download)
    found = _find(name, roots)
    if found is None:
        raise FileNotFoundError(
            f"The archive in {root} does not hold {name}. Replace it with {source.by_hand}."
        )
    place, kind = found
    try:
        return _read(name, place, kind), kind.name
    except _UnreadableError:
        # An archive unpacks to this place, and may have been interrupted.
        is_downloaded = download and kind is source.formats[0]
        archives = zip(source.formats, source.archives, strict=False)
        has_archive = any(form is kind and (root / archive).is_file() for form, archive in archives)
        if place == root or place != root / kind.subfolder or not (has_archive or is_downloaded):
            raise
        with suppress(FileNotFoundError):  # then the damage is what to report
            _fetch(name, root, download)
    return _read(name, place, kind), kind.name


def _read(name: str, place: Path, kind: _Format) -> Images:
    source, images = SOURCES[name], None
    try:
        images = kind.read(place)
        if len(images.classes) != source.classes:
            raise ValueError(f"they have {len(images.classes)} classes, not {source.classes}")
        for x, y in ((images.x_train, images.y_train), (images.x_test, images.y_test)):
            if (x.dtype, x.shape[1:]) != (np.uint8, source.shape):
                raise ValueError(f"the images are {x.dtype} {x.shape[1:]}, not uint8 {source.shape}")
            check_labels(torch.tensor(y), len(x), len(images.classes))
    except (OSError, EOFError, ValueError, KeyError, zlib.error, pickle.UnpicklingError) as error:
        raise (_UnreadableError if images is None else ValueError)(
            f"The files at {place} are damaged or not {name} ({error}). Replace them with {source.by_hand}."
        ) from error
    return images


def _find(name: str, roots: list[Path]) -> tuple[Path, _Format] | None:
    for root in roots:
        archives = [path for path in root.glob("*.npz") if re.search(rf"{name}(?!\d)", _squeezed(path.stem))]
        for kind in SOURCES[name].formats:
            places = [
                p for p in (root, *([root / kind.subfolder] if kind.subfolder else archives)) if kind.is_at(p)
            ]
            if kind.name == "npz" and len(places) > 1:
                raise ValueError(f"{root} has several .npz files of {name}. Pass one of them as data_dir.")
            if places:
                return places[0], kind
    return None


def _squeezed(stem: str) -> str:
    return re.sub(r"(?<=cifar)[-_ ]", "", stem.lower())


def _fetch(name: str, root: Path, download: bool) -> None:
    source = SOURCES[name]
    remedy = f"Put these files into {root}, or into a folder that you pass as data_dir: {source.by_hand}."
    packed = next((root / archive for archive in source.archives if (root / archive).is_file()), None)
    if root.suffix.lower() == ".npz" or root.is_file():
        raise FileNotFoundError(f"{root} is neither a folder nor an .npz of {name}. Check data_dir.")
    if not download and not packed:
        raise FileNotFoundError(f"{name} was not found, and downloading is turned off. {remedy}")
    # Files come into `root` only when all are whole, so that an interruption leaves nothing to mistake.
    unfinished = root / f".{name}.part"
    try:
        root.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(root / f".{name}.lock"):
            shutil.rmtree(unfinished, ignore_errors=True)
            _unpack_or_download(source, packed, unfinished, download)
            for file in [path for path in unfinished.rglob("*") if path.is_file()]:
                target = root / file.relative_to(unfinished)
                target.parent.mkdir(parents=True, exist_ok=True)
                file.replace(target)
            shutil.rmtree(unfinished, ignore_errors=True)
    except _FETCH_ERRORS as error:
        cause = " ".join(str(error).split())
        raise FileNotFoundError(
            f"{name} was not found, and fetching it failed. {remedy} ({cause})"
        ) from error


def _unpack_or_download(source: _Source, packed: Path | None, folder: Path, download: bool) -> None:
    import torchvision.datasets

    if packed:
        try:
            torchvision.datasets.utils.extract_archive(packed, folder)
            return
        except _FETCH_ERRORS:
            if not download or packed.name != source.archives[0]:  # only that one can be a download cut short
                raise
            shutil.rmtree(folder, ignore_errors=True)
    # torchvision sets no timeout, and would hang behind a firewall that drops packets.
    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT_SECONDS)
    try:
        getattr(torchvision.datasets, source.torchvision_name)(folder, download=True)
    finally:
        socket.setdefaulttimeout(previous_timeout)
