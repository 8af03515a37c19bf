"""Safetensors files with a kind, a version and checksums: what every stored chain or cache entry is in."""

import json
import re
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from ..common.files import head_of, write_atomically

FORMAT_VERSIONS = {"ensemble": 6, "run": 3, "prediction": 2, "data": 2}
_FIRST_WITH_CHECKSUMS = {"ensemble": 3, "run": 2, "prediction": 2, "data": 2}
_CHECKSUMS = re.compile(rb'"checksums":"[0-9]+:([0-9a-f]{16})"')
_BLANK = b"0" * 16
_LARGEST_HEAD = 10**8  # that safetensors reads


class FileFormatError(ValueError):
    """A file is damaged, is of another kind, or comes from a newer release."""


class NewerFormatError(FileFormatError):
    """The file is probably sound, but this release cannot read it."""


def write_tensors(path: Path, kind: str, tensors: Mapping[str, Tensor], header: Mapping[str, Any]) -> None:
    version = FORMAT_VERSIONS[kind]
    metadata = {"format": f"bdlsparse-{kind}", "version": str(version), "header": json.dumps(header)}
    metadata["checksums"] = f"{version}:{_BLANK.decode()}"
    # safetensors refuses tensors that share memory, as the same chain passed twice does.
    owned = {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in tensors.items()}
    content = bytearray(safetensors.torch.save(owned, metadata))
    view = memoryview(content)
    end = 8 + int.from_bytes(content[:8], "little")
    field = _CHECKSUMS.search(content, 0, end)
    assert field
    view[field.start(1) : field.end(1)] = b"%08x%08x" % (zlib.crc32(view[:end]), zlib.crc32(view[end:]))
    write_atomically(path, content)


def holds(kind: str, path: Path) -> bool:
    """Whether the file began as one of this kind, even if it is damaged now."""
    size = int.from_bytes(head_of(path, 8), "little")
    head = head_of(path, 8 + min(size, _LARGEST_HEAD))[8:]
    is_cut_short = len(head) < size
    return head.startswith(b'{"__metadata__"') and (is_cut_short or f'"bdlsparse-{kind}"'.encode() in head)


def _check_sums(path: Path, with_tensors: bool) -> None:
    """The first is of the header with both blanked, and the second of all that follows it."""
    with path.open("rb") as file:
        head = file.read(8)
        head += file.read(int.from_bytes(head, "little"))
        field = _CHECKSUMS.search(head)
        if not field:
            raise ValueError("its checksums are missing")
        found = b"%08x" % zlib.crc32(head[: field.start(1)] + _BLANK + head[field.end(1) :])
        if with_tensors:
            crc = 0
            while block := file.read(2**22):
                crc = zlib.crc32(block, crc)
            found += b"%08x" % crc
    if not field[1].startswith(found):
        raise ValueError("its content has changed since it was saved")


@contextmanager
def open_tensors(path: Path, kind: str, *, header_only: bool = False) -> Iterator[tuple[Any, dict[str, Any]]]:
    """Yield the open file and its header. Whatever is amiss in the block becomes a `FileFormatError`.

    The checksums come last, so that a fault that can be named is.
    """
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    try:
        # Only the torch reader knows bfloat16, but opens the path twice; a checkpoint could land between.
        with safetensors.safe_open(path, "pt" if kind == "ensemble" else "np") as file:
            metadata = file.metadata() or {}
            if metadata.get("format") != f"bdlsparse-{kind}":
                raise FileFormatError(f"{path} is a safetensors file, but not a bdlsparse {kind}.")
            version = int(metadata["version"])
            if metadata.get("checksums", str(version)).partition(":")[0] != str(version):
                raise ValueError("it states two versions")
            if version > FORMAT_VERSIONS[kind]:
                raise NewerFormatError(
                    f"{path} has format version {version}, and this release reads up to "
                    f"{FORMAT_VERSIONS[kind]}. Upgrade bdlsparse."
                )
            yield file, json.loads(metadata["header"])
        if version >= _FIRST_WITH_CHECKSUMS[kind]:
            _check_sums(path, with_tensors=not header_only)
    except FileFormatError:
        raise
    except (
        safetensors.SafetensorError,
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RuntimeError,
    ) as error:
        raise FileFormatError(
            f"{path} is truncated, inconsistent or not a bdlsparse {kind} ({error}). Copy or save it again."
        ) from error


def read_tensor(file: Any, name: str) -> Tensor:
    """A copy, since the mapped file may be overwritten while the tensor lives."""
    return torch.as_tensor(file.get_tensor(name)).clone()
