"""Writing a file so that it is either whole or untouched."""

import errno
import os
import uuid
from pathlib import Path


def write_atomically(path: Path, content: bytes | bytearray) -> None:
    """Replace `path` in one step, so that a crash or a full disk leaves its old content in place."""
    draft = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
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
