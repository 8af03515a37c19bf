"""What a row of results was made from, as data. `verify` and the explorer's code both come from it."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from typing import Any

import pandas as pd

from ..method.samplers import Sampler, SGDSettings
from ..method.samplers.defaults import PAPERS
from .methods import METHODS
from .planning import SAMPLERS, Planner
from .profiles import DATASETS, PROFILES, Profile, get_profile
from .runs import CONTROL, Run, from_words, stated

Settings = dict[str, Any]


@dataclass(frozen=True)
class Members:
    """Those members of an ensemble that differ only in their seeds."""

    method: str
    sparsity: float
    sgd: Settings  # of the run that trains in the final mask
    is_control: bool
    sampler: str  # empty if the members are not sampled
    chain: Settings
    code: list[str]  # the fingerprints of a reader's own method or sampler
    draws: list[int]
    repeats: list[int]

    def runs(self, study: Planner) -> list[Run]:
        starts = [study.sgd(self.method, self.sparsity, draw=draw) for draw in self.draws]
        starts = [replace(run, settings=sgd_settings(self.sgd), is_control=self.is_control) for run in starts]
        if not self.sampler:
            return starts
        return [
            study.sample(start, SAMPLERS[self.sampler], repeat=repeat, **self.chain)
            for start, repeat in zip(starts, self.repeats, strict=True)
        ]


@dataclass(frozen=True)
class Configuration:
    """Together with a row's `dataset`, `profile`, `seed` and `train_cases`, this says how to train it."""

    pruning: Settings  # SGD's, in the runs that come before the final mask
    fraction: float
    retrain: bool
    precision: str
    held_out_cases: int
    members: list[Members]

    def applied_to(self, profile: Profile) -> Profile:
        return replace(profile, sgd=sgd_settings(self.pruning), fraction=self.fraction, retrain=self.retrain)


def sgd_settings(settings: Settings) -> SGDSettings:
    if settings["milestones"] is not None:  # JSON makes it a list
        settings = settings | {"milestones": tuple(settings["milestones"])}
    return SGDSettings(**settings).filled(**PAPERS)


def as_text(profile: Profile, runs: Sequence[Run], backend: str, held_out_cases: int) -> str:
    """The cell of the column `config`."""
    members = []
    for shared, group in groupby(runs, _without_seeds):
        alike = list(group)
        members.append(Members(**shared, draws=[r.draw for r in alike], repeats=[r.repeat for r in alike]))
    precision = "bfloat16" if backend == "mixed" else "float32"
    pruning = stated(profile.sgd), profile.fraction, profile.retrain
    whole = Configuration(*pruning, precision, held_out_cases, members)
    return json.dumps(asdict(whole), separators=(",", ":"), default=lambda number: number.item())


def _without_seeds(run: Run) -> dict[str, Any]:
    is_sampled = isinstance(run.settings, Sampler)
    return {
        "method": run.method,
        "sparsity": run.sparsity,
        "sgd": stated(run.start.settings),
        "is_control": run.is_control,
        "sampler": run.inference if is_sampled else "",
        "chain": stated(run.settings) if is_sampled else {},
        "code": list(dict.fromkeys(step.code for step in run.lineage() if step.code)),
    }


def configuration_of(row: pd.Series) -> Configuration | None:
    """None unless the row comes from one of our profiles, and from our methods and samplers alone."""
    if row.get("dataset") not in DATASETS or row.get("profile") not in PROFILES:
        return None
    text = row.get("config")
    if not (isinstance(text, str) and text):
        return _of_format_2(row)
    fields = json.loads(text)
    members = [Members(**each) for each in fields["members"]]
    return None if any(each.code for each in members) else Configuration(**fields | {"members": members})


def _of_format_2(row: pd.Series) -> Configuration | None:
    """Before format 3, a row stated its settings only in words."""
    words = str(row.get("settings"))
    settings = from_words(words)
    if "SGD" not in settings or "code(" in words or row["method"] not in METHODS:
        return None
    profile = get_profile(row["profile"], row["dataset"])
    is_control = row["inference"] == CONTROL
    sampler = row["inference"] if row["inference"] in SAMPLERS else ""
    starts = int(row.get("starts", row["chains"]))
    draws, repeats = zip(*(divmod(i, row["chains"] // starts) for i in range(row["chains"])), strict=True)
    sparsity, chain = profile.sparsity_after(row["rounds"]), settings.get(sampler, {})
    members = Members(
        row["method"], sparsity, settings["SGD"], is_control, sampler, chain, [], list(draws), list(repeats)
    )
    held_out = row["hold_out"] if row.get("hold_out", 0) > 0 else 0
    return Configuration(
        pruning=stated(profile.sgd) if is_control else settings["SGD"],
        fraction=profile.fraction,
        retrain=profile.retrain,
        precision="bfloat16" if "bfloat16" in words.split() else "float32",
        held_out_cases=round(row["train_cases"] * held_out / (1 - held_out)),
        members=[members],
    )
