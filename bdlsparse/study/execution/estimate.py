"""How long the missing runs will take, from a few timed steps on this machine."""

import json
import math
import os
import time
import uuid
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ...method.data.split import Data
from ...method.masks import EmptyLayerWarning, random_global_mask
from ...method.models import build_model
from ...method.samplers import Sampler
from ...method.training.trajectory import Trajectory
from ..runs import Run
from .worker import reproducibly

# `bdlsparse estimate` sets it to a folder: a notebook then reports the cost of its runs there, and stops.
ESTIMATE_VARIABLE = "BDLSPARSE_ESTIMATE"
TRIAL_SECONDS = 0.25


class EstimateGivenError(Exception):
    """It ends a notebook once the cost of its runs is known."""


def core_seconds(epochs_left: Mapping[Run, int], data: Data, device: str) -> dict[Run, float]:
    """Each run's remaining time on one worker."""
    timed: dict[tuple[str, float], float] = {}
    seconds = {}
    for run, epochs in epochs_left.items():
        alike = run.inference, run.rounds if run.setup.backend == "sparse" else 0
        if alike not in timed:
            timed[alike] = _time_an_epoch(run, data, device)
        seconds[run] = epochs * timed[alike]
    return seconds


def _time_an_epoch(run: Run, data: Data, device: str) -> float:
    share = min(1.0, TRIAL_SECONDS / run.rough_epoch_seconds() * (1 if device == "cpu" else 100))
    cases = max(math.ceil(share * len(data.train)), min(len(data.train), 2 * run.settings.batch_size))
    train = replace(data.train, x=data.train.x[:cases], y=data.train.y[:cases])
    tested = math.ceil(len(data.test) * cases / len(data.train))
    monitor = (data.test.x[:tested], data.test.y[:tested]) if isinstance(run.settings, Sampler) else None
    model = build_model(run.setup.architecture, seed=0).to(device)
    settings = replace(run.settings, lr=1e-6)  # only the time matters, and this cannot diverge
    with reproducibly(), warnings.catch_warnings(action="ignore", category=EmptyLayerWarning):
        mask = random_global_mask(model, run.sparsity, seed=0)
        trial = Trajectory(
            model, train, settings, mask=mask, seed=0, backend=run.setup.backend, monitor=monitor
        )
        trial.advance()  # warms up and compiles
        trial.history.clear()
        started = time.perf_counter()
        trial.advance()
    return (time.perf_counter() - started) * len(data.train) / cases


def report_and_stop(seconds: Mapping[Run, float], workers: int) -> None:
    report = {"workers": workers, "seconds": {run.key: value for run, value in seconds.items()}}
    (Path(os.environ[ESTIMATE_VARIABLE]) / f"{uuid.uuid4().hex}.json").write_text(json.dumps(report))
    raise EstimateGivenError
