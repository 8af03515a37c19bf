"""Trained networks that outlive a cache: saved ensembles of one sample, which also say what run they are."""

from collections.abc import Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING

from ...data import Data
from ...data.user.preprocessing import describe_preprocessing
from ...posterior import storage, tensor_files
from ..runs import Run, with_ancestors
from .cache import Cache

if TYPE_CHECKING:
    from ..study import Study


def keep_all(cache: Cache, study: "Study", pools: Sequence[Sequence[Run]], folder: Path) -> None:
    """Save the finished SGD runs that the pools need, with all rounds of pruning: rows count their cost."""
    for run in with_ancestors(run for pool in pools for run in pool).values():
        if run.inference == "OPT" and not (path := folder / _file_name(study, run)).exists():
            keep(cache, run, study.data, path)


def _file_name(study: "Study", run: Run) -> str:
    first = run.parent if run.parent and run.stage == "continue" else run
    draw = next(draw for draw in count() if study.sgd(run.method, run.rounds, draw=draw) == first)
    parts = [study.dataset, f"seed{study.seed}", run.method.replace("(", "-").replace(")", "")]
    if run.rounds:
        parts.append(str(int(100 * run.sparsity)))
    if draw:
        parts.append(f"draw{draw}")
    if (study.profile.name, run.setup.backend, run.stage == "continue") != ("short", "sparse", False):
        parts += [study.profile.name, run.key[:8]]  # only the networks that ship go by the plain name
    return "-".join(parts) + ".safetensors"


def keep(cache: Cache, run: Run, data: Data, path: Path) -> bool:
    """Save an SGD run, if the cache has it whole."""
    stored = None if cache.epochs_left(run) else cache.read_run(run)
    if stored:
        inputs = data.preprocessing and describe_preprocessing(data.preprocessing)
        origin = {"key": run.key, "notes": cache.notes(run)}
        notes = {"classes": data.classes, "preprocessing": inputs, "run": origin}
        storage.save_chains(path, stored.chains, notes=notes)
    return stored is not None


def add_to_cache(cache: Cache, folder: Path) -> tuple[int, int]:
    """Returns how many of the folder's networks were new to the cache, and how many it had."""
    paths = sorted(folder.glob("*.safetensors"))
    if not paths:
        raise FileNotFoundError(f"There are no networks in {folder}. Pass the checkout's folder networks.")
    origins = {path: _origin(path) for path in paths}
    added = 0
    for path, origin in origins.items():
        with cache.claim("run", origin["key"]):
            header = cache.header("run", origin["key"])
            if header is None or len(header["notes"]["seconds"]) < len(origin["notes"]["seconds"]):
                chains = storage.load_chains(path).chains
                storage.save_chains(cache.path("run", origin["key"]), chains, "run", notes=origin["notes"])
                added += 1
    return added, len(paths) - added


def _origin(path: Path) -> dict:
    with tensor_files.open_tensors(path, "ensemble") as (_, header):
        origin = header["notes"].get("run")
        if not origin or not origin["key"].isalnum():
            raise tensor_files.FileFormatError(
                f"{path} is an ensemble, but names no run of a study. Move it out of {path.parent}."
            )
        return origin
