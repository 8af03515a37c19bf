"""Finding and decoding image files."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Literal
from unicodedata import normalize

import numpy as np
from PIL import Image, ImageOps

from ...common.progress import progress_bar
from .warnings_and_limits import check_size, notify, some

MAX_DEFAULT_SIDE = 64
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")  # Pillow's others may call programs
_SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini")
_TRAIN_FOLDERS = ("train", "training")
_TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")
_EXIF_ORIENTATION = 0x0112  # from 5 on, the picture lies on its side

Labelled = tuple[np.ndarray, np.ndarray]  # cases, and the name of each one's class


def _entries(folder: Path) -> list[Path]:
    paths = sorted(folder.iterdir())
    return [
        path for path in paths if not path.name.startswith(".") and path.name.lower() not in _SYSTEM_FILES
    ]


def _files_below(folder: Path) -> Iterator[Path]:
    for path in _entries(folder):
        yield from _files_below(path) if path.is_dir() else [path]


def image_files(folder: Path) -> list[Path]:
    """The images in and below `folder`. Hidden files are passed over, and any others reported."""
    files = list(_files_below(folder))
    if others := [path.name for path in files if path.suffix.lower() not in SUFFIXES]:
        notify(folder, f"{some(others)} left out, as not of an image type that can be read.")
    if len(others) == len(files):
        raise ValueError(f"{folder} holds no image ({', '.join(SUFFIXES)}). Add some, or remove the folder.")
    return [path for path in files if path.suffix.lower() in SUFFIXES]


def class_folders(root: Path) -> tuple[Labelled, Labelled | None]:
    """The training files and any test files, of root/CLASS or of root/train/CLASS and root/test/CLASS."""
    folders = {path.name.lower(): path for path in _entries(root) if path.is_dir()}
    train, test = (
        next((folders[name] for name in names if name in folders and _has_folders(folders[name])), None)
        for names in (_TRAIN_FOLDERS, _TEST_FOLDERS)
    )
    if train is None:  # "train" may be a class
        if folders and {*folders} <= {*_TRAIN_FOLDERS, *_TEST_FOLDERS}:
            raise ValueError(
                f"{root} has parts, but no train/CLASS. Put each class's images into a folder there."
            )
        return _labelled_files(root), None
    if others := [path.name for path in folders.values() if path not in (train, test)]:
        notify(
            root, f"the folder {some(others)} is left out, as not a training or test part with class folders."
        )
    return _labelled_files(train), _labelled_files(test) if test else None


def _has_folders(folder: Path) -> bool:
    return any(path.is_dir() for path in _entries(folder))


def _labelled_files(folder: Path) -> Labelled:
    entries = _entries(folder)
    pairs = [
        (file, normalize("NFC", path.name)) for path in entries if path.is_dir() for file in image_files(path)
    ]
    if not pairs:
        raise ValueError(
            f"{folder} has no class folders. Put each class's images into a folder named for it."
        )
    if loose := [path.name for path in entries if path.is_file() and path.suffix.lower() in SUFFIXES]:
        notify(folder, f"{some(loose)} left out, as in no class's folder.")
    if nested := sorted({label for file, label in pairs if file.parent.parent != folder}):
        notify(folder, f"{some(nested)} has subfolders, whose images are all taken to be of that one class.")
    files, labels = zip(*pairs, strict=True)
    return np.array(files, dtype=object), np.array(labels, dtype=object)


@contextmanager
def _opened(path: Path) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=_DECODERS) as image:
            yield image
    except (OSError, SyntaxError, ValueError, EOFError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} cannot be read as an image ({error}). Replace or remove it.") from error


def common_shape(files: Sequence[Path], side: int | None) -> tuple[int, int, int]:
    """Grey only if all images are. Without `side`, the most common size, shrunk to at most 64 pixels."""
    sizes: Counter[tuple[int, int]] = Counter()
    grey = True
    for path in files:
        with _opened(path) as image:
            on_its_side = "exif" in image.info and image.getexif().get(_EXIF_ORIENTATION, 1) >= 5
            sizes[image.size if on_its_side else (image.height, image.width)] += 1
            grey = grey and image.getbands()[0] in ("1", "L", "I")
    (height, width), _ = sizes.most_common(1)[0]
    shrink = min(1, MAX_DEFAULT_SIDE / max(height, width))
    return 1 if grey else 3, side or max(1, round(height * shrink)), side or max(1, round(width * shrink))


def decode(
    source: Path,
    files: Sequence[Path],
    shape: Sequence[int],
    *,
    resizing: Literal["asked", "report", "refuse"] = "report",
) -> np.ndarray:
    """Bytes shaped (cases, *shape): upright, on white where transparent, and resized."""
    channels, height, width = shape
    check_size(
        source, len(files) * channels * height * width, "Set a smaller image_size, or use fewer images."
    )
    images, resized, deep = np.empty((len(files), height, width, channels), np.uint8), 0, []
    with progress_bar("Images", len(files), unit="image") as bar:
        for index, path in enumerate(files):
            with _opened(path) as opened:
                image = _as_bytes(ImageOps.exif_transpose(opened)).convert("L" if channels == 1 else "RGB")
            if opened.mode.startswith("I"):
                deep.append(index)
            if resizing == "refuse" and image.size != (width, height):
                raise ValueError(f"{path} is {image.height} × {image.width}, not {height} × {width}")
            resized += image.size != (width, height)
            image = image.resize((width, height), Image.Resampling.BILINEAR)
            images[index] = np.asarray(image).reshape(height, width, channels)
            bar.update()
    if deep and images[deep].max() <= 16:
        notify(
            source,
            "the 16-bit images use at most 12 bits, so few of their levels survive as bytes. Stretch them to "
            "the whole range, or save them in an .npz.",
        )
    if resized and resizing == "report":
        notify(source, f"{resized:,} of {len(files):,} images were resized to {height} × {width}.")
    return images.transpose(0, 3, 1, 2)


def _as_bytes(image: Image.Image) -> Image.Image:
    if image.mode == "F":
        raise ValueError("its pixels are floats of unknown range; save it with 8 or 16 bits")
    if image.mode.startswith("I"):  # 16 bits, which converting would clip instead of scale
        pixels = np.asarray(image)
        if pixels.min() < 0 or pixels.max() > 65_535:
            raise ValueError("its pixels are signed or have more than 16 bits; save it with 8 or 16")
        return Image.fromarray((pixels / 257).round().astype(np.uint8))
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image
