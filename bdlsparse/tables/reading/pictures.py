"""Finding and decoding image files."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal
from unicodedata import normalize

import numpy as np
from PIL import Image, ImageOps

from ...method.common.progress import progress_bar
from ...method.data.formats import Labelled
from ...method.data.warnings_and_limits import check_size, notify, some

MAX_DEFAULT_SIDE = 64
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".ppm", ".pgm", ".tif", ".tiff", ".webp")
_DECODERS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP")  # Pillow's others may call programs
_SYSTEM_FILES = ("__macosx", "thumbs.db", "desktop.ini")
_TRAIN_FOLDERS = ("train", "training")
_TEST_FOLDERS = ("test", "testing", "val", "valid", "validation")
_LUMA = np.array([0.299, 0.587, 0.114])  # as Pillow turns colour to grey
_EXIF_ORIENTATION = 0x0112  # from 5 on, the picture lies on its side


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
    """Pixels from 0 to 255, shaped (examples, *shape): upright, on white where transparent, and resized.

    They are bytes, unless an image has 16 bits: a sensor may use only the lowest of those.
    """
    channels, height, width = shape
    check_size(
        source, len(files) * channels * height * width, "Set a smaller image_size, or use fewer images."
    )
    images: np.ndarray = np.empty((len(files), channels, height, width), np.uint8)
    resized = 0
    with progress_bar("Images", len(files), unit="image") as bar:
        for index, path in enumerate(files):
            planes = _planes(path, channels)
            if planes[0].size != (width, height):
                if resizing == "refuse":
                    raise ValueError(
                        f"{path} is {planes[0].height} × {planes[0].width}, not {height} × {width}"
                    )
                resized += 1
            if planes[0].mode == "F":
                images = images.astype(np.float32, copy=False)
            images[index] = [plane.resize((width, height), Image.Resampling.BILINEAR) for plane in planes]
            bar.update()
    if resized and resizing == "report":
        notify(source, f"{resized:,} of {len(files):,} images were resized to {height} × {width}.")
    return images


def _planes(path: Path, channels: int) -> Sequence[Image.Image]:
    with _opened(path) as opened:
        is_deep_colour = _switch_to_low_bytes(opened)
        image = ImageOps.exif_transpose(opened)
        if image.mode == "F":
            raise ValueError("its pixels are floats of unknown range; save it with 8 or 16 bits")
        if image.mode.startswith("I"):
            pixels = np.asarray(image)
            if pixels.min() < 0 or pixels.max() > 65_535:
                raise ValueError("its pixels are signed or have more than 16 bits; save it with 8 or 16")
            return [Image.fromarray(np.float32(pixels / 257))] * channels
        if not is_deep_colour:
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return image.convert("L" if channels == 1 else "RGB").split()
    with _opened(path) as opened:
        pixels = (256.0 * np.asarray(ImageOps.exif_transpose(opened)) + np.asarray(image)) / 257
    opacity = pixels[..., 3:] / 255 if image.mode == "RGBA" else 1
    pixels = opacity * pixels[..., :3] + (1 - opacity) * 255
    planes = [pixels @ _LUMA] if channels == 1 else pixels.transpose(2, 0, 1)
    return [Image.fromarray(plane.astype(np.float32)) for plane in planes]


def _switch_to_low_bytes(image: Any) -> bool:
    """Of 16-bit colour, Pillow keeps the high bytes. Told the other byte order, it gives the low ones."""
    for place, (codec, extents, offset, arguments) in enumerate(image.tile):
        layout, *rest = arguments if isinstance(arguments, tuple) else [arguments]
        if not re.fullmatch(r"RGB[AX]?;16[BLN]", str(layout)):
            return False
        other = layout[:-1] + ("L" if layout.endswith("B") else "B")
        tile = codec, extents, offset, (other, *rest) if rest else other
        image.tile[place] = getattr(image.tile[place], "_make", tuple)(tile)
    return bool(image.tile)
