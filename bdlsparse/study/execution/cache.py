"""The folder that keeps a study's runs. Any number of processes can share it."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import filelock
import torch
from torch import Tensor

from ...method.data.split import Data, Split
from ...method.posterior import storage, tensor_files
from ...method.posterior.chain import Chain
from ...method.posterior.tensor_files import FileFormatError, NewerFormatError
from ..provenance import code_version, hardware
from ..runs import Run

Content = TypeVar("Content")

KINDS = ("run", "prediction", "data")


class DamagedCacheWarning(UserWarning):
    """A file in the cache could not be read, and is computed again."""


@dataclass(frozen=True)
class Cache:
    """Files appear whole or not at all, so reading needs no lock. A lock keeps work from being done twice."""

    folder: Path

    def path(self, kind: str, key: str) -> Path:
        return self.folder / kind / f"{key}.safetensors"

    @contextmanager
    def claim(self, kind: str, key: str) -> Iterator[None]:
        """Wait to be the only writer of a file. The system frees the lock if its holder is killed."""
        lock = filelock.FileLock(self.folder / "locks" / f"{key}.lock")
        try:
            (self.folder / "locks").mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except OSError as error:
            cause = f"Cannot write to the cache {self.folder}: {error.strerror}."
            raise OSError(error.errno, f"{cause} Mend that or pass another cache_dir.") from error
        try:
            yield
        finally:
            lock.release()

    def _read(self, kind: str, key: str, read: Callable[[Path], Content]) -> Content | None:
        path = self.path(kind, key)
        try:
            return read(path)
        except FileNotFoundError:
            return None
        except NewerFormatError:
            raise
        except FileFormatError:
            aside = self.folder / "damaged" / path.name
            aside.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # another process noticed first
                path.replace(aside)
            message = f"The cached {kind} {key} is damaged. It was moved to {aside}, and is computed again."
            warnings.warn(message, DamagedCacheWarning, stacklevel=2)
            return None

    def header(self, kind: str, key: str, *, header_only: bool = True) -> dict[str, Any] | None:
        """A file's header, if the file is there, has its full length, and is sound as far as it is read."""

        def read(path: Path) -> dict[str, Any]:
            with tensor_files.open_tensors(path, kind, header_only=header_only) as (_, header):
                return header

        return self._read(kind, key, read)

    def notes(self, run: Run) -> dict[str, Any]:
        """Each finished epoch's `seconds`, and the run's `sparsity`, `hardware` and code `version`."""
        header = self.header("run", run.key)
        return header["notes"] if header else {"seconds": []}

    def epochs_left(self, run: Run) -> int:
        return max(0, run.settings.epochs - len(self.notes(run)["seconds"]))

    def read_run(self, run: Run) -> storage.Stored | None:
        return self._read("run", run.key, lambda path: storage.load_chains(path, kind="run"))

    def write_run(
        self, run: Run, chain: Chain, moving_state: Mapping[str, Tensor], device: str, mask_seconds: float = 0
    ) -> None:
        notes = {
            "run": repr(run),
            "seconds": chain.trace["seconds"].round(6).tolist(),
            "mask_seconds": mask_seconds,
            "sparsity": chain.sparsity,
            "hardware": hardware(device),
            "version": code_version(),
        }
        storage.save_chains(self.path("run", run.key), [chain], "run", moving_state, notes)

    def read_prediction(self, key: str) -> tuple[Tensor, dict[str, Any]] | None:
        def read(path: Path) -> tuple[Tensor, dict[str, Any]]:
            with tensor_files.open_tensors(path, "prediction") as (file, sizes):
                return tensor_files.read_tensor(file, "probabilities"), sizes

        return self._read("prediction", key, read)

    def write_prediction(self, key: str, probabilities: Tensor, sizes: Mapping[str, float]) -> None:
        tensor_files.write_tensors(
            self.path("prediction", key), "prediction", {"probabilities": probabilities}, sizes
        )

    def share_data(self, key: str, data: Data) -> None:
        """Leave the data for the workers, which then need nothing but this folder."""
        with self.claim("data", key):
            if self.header("data", key, header_only=False) is None:
                tensors = {
                    "x_train": data.train.x,
                    "y_train": data.train.y,
                    "x_test": data.test.x,
                    "y_test": data.test.y,
                }
                header = {"classes": data.classes, "name": data.name, "crop_fill": data.train.crop_fill}
                tensor_files.write_tensors(self.path("data", key), "data", tensors, header)

    def read_data(self, key: str) -> Data:
        def read(path: Path) -> Data:
            with tensor_files.open_tensors(path, "data") as (file, header):
                # NumPy's copy gets huge pages, which makes gathering random examples faster.
                x, y, x_test, y_test = (
                    torch.from_numpy(file.get_tensor(name).copy())
                    for name in ("x_train", "y_train", "x_test", "y_test")
                )
                fill = header["crop_fill"] and tuple(header["crop_fill"])
                data = Data(
                    Split(x, y, fill), Split(x_test, y_test), tuple(header["classes"]), header["name"]
                )
                if data.fingerprint() != key:
                    raise ValueError("its content has changed")
                return data

        data = self._read("data", key, read)
        if data is None:
            raise FileNotFoundError(
                f"A worker finds no sound copy of the data in {self.folder}. Every worker must see the cache "
                "folder at that path: put cache_dir on a shared file system, and run again."
            )
        return data

    def sizes(self) -> dict[str, tuple[int, int]]:
        """The number of files of each kind, and their bytes."""
        files = {kind: list((self.folder / kind).glob("*.safetensors")) for kind in (*KINDS, "damaged")}
        return {
            kind: (len(paths), sum(path.stat().st_size for path in paths)) for kind, paths in files.items()
        }
