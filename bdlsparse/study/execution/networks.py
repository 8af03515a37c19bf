"""A folder of runs that outlives a cache, so that a study can go on from it on another machine.

A finished SGD network is a saved ensemble of one sample, which also says what run it is. Any other run is
a copy of the cache's file in the subfolder `checkpoints`, and stays only while some row waits for it.
"""

import warnings
from collections.abc import Sequence
from pathlib import Path
from threading import Event, Lock, Thread
from typing import TYPE_CHECKING

from ...method.common.files import write_atomically
from ...method.data.preprocessing import describe_preprocessing
from ...method.data.split import Data
from ...method.posterior import storage, tensor_files
from ..profiles import whole_percent
from ..runs import Run, with_ancestors
from .cache import Cache

if TYPE_CHECKING:
    from ..study import Study

CHECKPOINTS = "checkpoints"
SECONDS_BETWEEN_COPIES = 5.0


class Keeper:
    """Within its `with` block, copies from the cache to `folder` all the runs that the ensembles need.

    It copies every few seconds and not only at the end, since a machine can vanish without a signal.
    """

    def __init__(
        self, cache: Cache, study: "Study", ensembles: Sequence[Sequence[Run]], folder: Path
    ) -> None:
        self._cache, self._study, self._folder = cache, study, folder
        self._waiting = {tuple(runs) for runs in ensembles}
        self._runs = with_ancestors(run for runs in ensembles for run in runs)
        self._copied_at: dict[str, int] = {}  # for each run, the time stamp of the file that was copied
        self._lock, self._ended = Lock(), Event()
        self._thread = Thread(target=self._watch, daemon=True)

    def __enter__(self) -> "Keeper":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._thread.join()
        self._update()

    def release(self, ensemble: Sequence[Run]) -> None:
        """The ensemble is on record, so the checkpoints that only it needed can go."""
        with self._lock:
            self._waiting.discard(tuple(ensemble))
        self._update()

    def _watch(self) -> None:
        while not self._ended.wait(SECONDS_BETWEEN_COPIES):
            try:
                self._update()
            except OSError as error:  # the runs are safe in the cache, so they go on
                warnings.warn(f"{self._folder} is out of date. {error}", stacklevel=1)

    def _update(self) -> None:
        with self._lock:
            needed = with_ancestors(run for runs in self._waiting for run in runs)
            for run in self._runs.values():
                if run.inference == "OPT" and not self._cache.epochs_left(run):
                    self._keep_network(run)
                elif run.key in needed:
                    self._keep_checkpoint(run)
                else:
                    self._checkpoint_path(run).unlink(missing_ok=True)

    def _keep_network(self, run: Run) -> None:
        name, profile = _name_of(self._study, run), self._study.profile.name
        if (profile, run.setup.backend) != ("short", "sparse") or run.stage == "continue":
            name += f"-{profile}-{run.key[:8]}"  # the plain names are those that the manual shows
        path = self._folder / f"{name}.safetensors"
        if not path.exists():
            save_network(self._cache, run, self._study.data, path)
        self._checkpoint_path(run).unlink(missing_ok=True)

    def _keep_checkpoint(self, run: Run) -> None:
        source = self._cache.path("run", run.key)
        if not source.exists():
            return
        written_at = source.stat().st_mtime_ns
        if written_at != self._copied_at.get(run.key):
            write_atomically(self._checkpoint_path(run), source.read_bytes())
            self._copied_at[run.key] = written_at

    def _checkpoint_path(self, run: Run) -> Path:
        name = f"{_name_of(self._study, run)}-{run.inference}-{run.key}"
        return self._folder / CHECKPOINTS / f"{name}.safetensors"


def _name_of(study: "Study", run: Run) -> str:
    """Such as cifar10-seed0-RLM-F-83-draw1."""
    parts = [study.dataset, f"seed{study.seed}", run.method.replace("(", "-").replace(")", "")]
    if run.rounds:
        parts.append(str(whole_percent(run.sparsity)))
    if run.draw:
        parts.append(f"draw{run.draw}")
    return "-".join(parts)


def save_network(cache: Cache, run: Run, data: Data, path: Path) -> None:
    """Save a finished SGD run as an ensemble.

    No model is built, because that would touch the random state of a run in another thread.
    """
    with tensor_files.open_tensors(cache.path("run", run.key), "run") as (file, header):
        names = [name for name in file.keys() if not name.startswith("extra/")]  # noqa: SIM118 (no dict)
        tensors = {name: tensor_files.read_tensor(file, name) for name in names}
    notes = {
        "classes": data.classes,
        "preprocessing": data.preprocessing and describe_preprocessing(data.preprocessing),
        "run": {"key": run.key, "notes": header["notes"]},
    }
    tensor_files.write_tensors(path, "ensemble", tensors, header | {"notes": notes})


def files_in(folder: Path) -> list[Path]:
    return sorted([*folder.glob("*.safetensors"), *folder.glob(f"{CHECKPOINTS}/*.safetensors")])


def add_to_cache(cache: Cache, folder: Path) -> tuple[int, int]:
    """Returns how many of the folder's runs were ahead of the cache's, and how many were not."""
    paths = files_in(folder)
    if not paths:
        raise FileNotFoundError(f"There are no networks in {folder}. Pass the checkout's folder networks.")
    kinds = {path: "ensemble" if path.parent == folder else "run" for path in paths}
    origins = {path: _origin(path, kind) for path, kind in kinds.items()}
    added = 0
    for path, (key, notes) in origins.items():
        # Look before claiming: another process holds the claim on its run until that run is finished.
        if not _is_ahead(notes, cache.header("run", key)):
            continue
        with cache.claim("run", key):
            if _is_ahead(notes, cache.header("run", key)):
                stored = storage.load_chains(path, kind=kinds[path])
                storage.save_chains(cache.path("run", key), stored.chains, "run", stored.extras, notes)
                added += 1
    return added, len(paths) - added


def _is_ahead(notes: dict, cached_header: dict | None) -> bool:
    """Whether the run with these notes has more epochs than the cache's copy of it."""
    return cached_header is None or len(notes["seconds"]) > len(cached_header["notes"]["seconds"])


def _origin(path: Path, kind: str) -> tuple[str, dict]:
    """The run's name in a cache, and its notes there."""
    with tensor_files.open_tensors(path, kind) as (_, header):
        if kind == "run":
            origin = {"key": path.stem.rpartition("-")[2], "notes": header["notes"]}
        else:
            origin = header["notes"].get("run")
        if not origin or not origin["key"].isalnum():
            raise tensor_files.FileFormatError(
                f"{path} names no run of a study. Move it out of {path.parent}."
            )
        return origin["key"], origin["notes"]
