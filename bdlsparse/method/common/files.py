"""Writing a file so that it is either whole or untouched."""

import errno
import glob
import os
import shutil
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO


def write_atomically(path: Path, content: bytes | bytearray) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves its old content in place."""
    if path.exists() and not (path.is_file() or path.is_dir()):  # such as /dev/stdout
        path.write_bytes(content)
        return
    target = path.resolve()  # a link stays a link
    draft = target.with_name(f"{target.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        _clear_drafts(target)
        with draft.open("wb") as file:
            _lock(file)
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            cause = f"the disk is full ({len(content):,} bytes needed). Free some space or"
        else:
            cause = f"{error.strerror}. Mend that or"
        message = f"Cannot write {path}: {cause} choose another folder. What was saved before is intact."
        raise OSError(error.errno, message) from error
    finally:
        if draft.exists():
            draft.unlink()


def _clear_drafts(target: Path) -> None:
    """Those of writers that were killed. A living one holds its lock."""
    for draft in target.parent.glob(f"{glob.escape(target.name)}.{'[0-9a-f]' * 8}.part"):
        with suppress(OSError):
            with draft.open("ab") as file:
                is_abandoned = _lock(file)
            if is_abandoned:
                draft.unlink()


def _lock(file: IO[bytes]) -> bool:
    """False if another process has it. Windows needs no lock, since it deletes no open file."""
    if sys.platform != "win32":
        import fcntl

        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError:
            return False
    return True


def check_replaceable(path: Path, kind: str, is_of_kind: Callable[[Path], bool]) -> None:
    """An output may take the place of an earlier one of its kind, and of nothing else."""
    if path.is_file() and path.stat().st_size and not is_of_kind(path):
        raise ValueError(
            f"{path} exists and is not {kind}, so it was left alone. Choose another name, or delete it."
        )


def head_of(path: Path, size: int = 4096) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def check_apart(option: str, output: str | os.PathLike[str], *inputs: str | os.PathLike[str]) -> None:
    """Refuse to write over an input, under whatever name, or over a file in a folder of inputs."""
    target = Path(output).expanduser()
    if not target.exists():
        return
    for source in (Path(each).expanduser() for each in inputs):
        # A folder's own earlier outputs are no inputs: its readers take only images.
        is_inside = (
            target.suffix not in (".csv", ".safetensors") and source.resolve() in target.resolve().parents
        )
        if source.exists() and (is_inside or target.samefile(source)):
            raise ValueError(f"{option} would overwrite {output}, which is being read. Choose another name.")


def default_folder(name: str) -> Path:
    """A subfolder of BDLSPARSE_HOME, which is by default in the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("BDLSPARSE_HOME") or user_cache / "bdlsparse").expanduser() / name
