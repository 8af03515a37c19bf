"""Finding, downloading and standardising the paper's data sets."""

import os
import pickle
import socket
import tarfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from http.client import HTTPException
from pathlib import Path

import numpy as np
import torch

from ..checks import check_choice
from ..files import default_folder
from . import formats
from .formats import Images
from .split import Data, Split, check_labels

SUBSET_FILE = Path(__file__).with_name("fmnist-subset.npz")
DEBIAN_FMNIST = Path("/usr/share/datasets/fashion-mnist")
DOWNLOAD_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class _Source:
    torchvision_name: str
    subfolder: str  # where torchvision puts the files
    is_in: Callable[[Path], bool]
    read: Callable[[Path], Images]
    by_hand: str
    archive: str | None = None


def _cifar(classes: int, subfolder: str, marker: str) -> _Source:
    archive = f"cifar-{classes}-python.tar.gz"
    return _Source(
        f"CIFAR{classes}",
        subfolder,
        lambda folder: (folder / marker).is_file(),
        formats.read_cifar_batches,
        f"{archive} from https://www.cs.toronto.edu/~kriz/cifar.html",
        archive,
    )


SOURCES = {
    "fmnist": _Source(
        "FashionMNIST",
        "FashionMNIST/raw",
        lambda folder: len(formats.find_idx_files(folder)) == len(formats.FMNIST_FILES),
        formats.read_idx_files,
        ", ".join(f"{name}.gz" for name in formats.FMNIST_FILES)
        + " from https://github.com/zalandoresearch/fashion-mnist"
        " (or install Debian's dataset-fashion-mnist, or load the shipped 'fmnist-subset')",
    ),
    "cifar10": _cifar(10, "cifar-10-batches-py", "batches.meta"),
    "cifar100": _cifar(100, "cifar-100-python", "meta"),
}


def load_data(name: str, data_dir: str | os.PathLike[str] | None = None, *, download: bool = True) -> Data:
    """Load "fmnist", "cifar10", "cifar100", or the shipped "fmnist-subset" (6,000 + 1,000 images).

    The files are looked for in `data_dir`, and downloaded there by torchvision if they are missing.
    Without a `data_dir`, Debian's copy of Fashion-MNIST is used if it is installed. Images come
    channels first, standardised by the training set's mean and deviation for each channel. CIFAR's
    training batches are flipped and cropped at random; test images never are.
    """
    check_choice("data set", name, [*SOURCES, "fmnist-subset"])
    images = (
        formats.read_npz(SUBSET_FILE) if name == "fmnist-subset" else read_images(name, data_dir, download)
    )
    mean, deviation = _channel_moments(images.x_train)

    def standardise(x: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(x.astype(np.float32)).sub_(mean[:, None, None]).div_(deviation[:, None, None])

    black = tuple((-mean / deviation).tolist()) if name.startswith("cifar") else None
    train = Split(standardise(images.x_train), torch.tensor(images.y_train), crop_fill=black)
    return Data(train, Split(standardise(images.x_test), torch.tensor(images.y_test)), images.classes, name)


def read_images(name: str, data_dir: str | os.PathLike[str] | None = None, download: bool = True) -> Images:
    """The raw bytes of a data set, from the first place that has them."""
    source = SOURCES[name]
    root = Path(data_dir).expanduser() if data_dir else default_folder("data")
    places = [root, root / source.subfolder]
    if name == "fmnist" and not data_dir:
        places.append(DEBIAN_FMNIST)
    folder = next((place for place in places if source.is_in(place)), None)
    if folder is None:
        _fetch(name, root, download)
        folder = root / source.subfolder
    try:
        images = source.read(folder)
        for x, y in ((images.x_train, images.y_train), (images.x_test, images.y_test)):
            check_labels(torch.tensor(y), len(x), len(images.classes))
    except (OSError, EOFError, ValueError, KeyError, zlib.error, pickle.UnpicklingError) as error:
        raise ValueError(
            f"The {name} files in {folder} are damaged ({error}). Replace them with {source.by_hand}."
        ) from error
    return images


def _fetch(name: str, root: Path, download: bool) -> None:
    source = SOURCES[name]
    remedy = f"Put these files into {root}, or into a folder that you pass as data_dir: {source.by_hand}."
    if not download and not (source.archive and (root / source.archive).is_file()):
        raise FileNotFoundError(f"{name} was not found, and downloading is turned off. {remedy}")
    import torchvision.datasets

    # torchvision sets no timeout, and would hang behind a firewall that drops packets.
    previous_timeout = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT_SECONDS)
    try:
        if download:
            getattr(torchvision.datasets, source.torchvision_name)(root, download=True)
        else:
            torchvision.datasets.utils.extract_archive(root / str(source.archive))
    except (OSError, EOFError, RuntimeError, HTTPException, tarfile.TarError) as error:
        cause = " ".join(str(error).split())
        raise FileNotFoundError(
            f"{name} was not found, and fetching it failed. {remedy} ({cause})"
        ) from error
    finally:
        socket.setdefaulttimeout(previous_timeout)


def _channel_moments(images: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
    # Sums of whole numbers are exact, so every machine gets the same data and the same fingerprint.
    means, deviations = [], []
    for channel in images.transpose(1, 0, 2, 3):
        total = int(channel.sum(dtype=np.int64))
        squares = int(np.square(channel, dtype=np.uint16).sum(dtype=np.int64))
        means.append(total / channel.size)
        deviations.append(np.sqrt((squares * channel.size - total * total) / channel.size**2) or 1.0)
    return torch.tensor(means, dtype=torch.float32), torch.tensor(deviations, dtype=torch.float32)
