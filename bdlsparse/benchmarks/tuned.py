"""The protocol of the tuned comparison: tune a method on held-out images, and only then test it."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pandas as pd

from ..method.common.checks import check_choice, check_count
from ..method.common.seeding import derive_seed
from ..method.metrics import nll
from ..method.posterior.chain import Chain
from ..method.posterior.ensemble import Ensemble
from ..method.samplers import SGDSettings
from ..method.training.trajectory import DivergenceError
from ..study import MaskMethod, Run, Study, as_list, get_profile, search
from ..study.parameters import check_sparsity
from .approximations import ivon, laplace, subspace, swag

Hyperparameters = dict[str, float]

INFERENCES = ("OPT", "SGHMC", "SWAG", "subspace", "Laplace", "IVON")
SAMPLES = 50  # which the chains of an ensemble share, as in the paper
JUDGED_MEMBERS = 5
PRUNED_EACH_ROUND = 0.36
EPOCHS_PER_ROUND = 1 / 15  # as a share of a member's epochs
PRUNING = {"lr": 0.1, "weight_decay": 5e-4}
# For each profile: a member's epochs, and a search's trials for each of its hyperparameters.
SCALES = {"smoke": (12, 1), "quick": (20, 2), "paper": (60, 5)}


class Tuned(NamedTuple):
    """What `tune` returns.

    Attributes:
        rows: a row of test scores for each seed, like those of the recorded table "frontier".
        trials: a row for each trial of the searches, like those of the recorded table "trials".
        ensembles: for each seed's study, what it scored.
    """

    rows: pd.DataFrame
    trials: pd.DataFrame
    ensembles: dict[Study, Ensemble]


def tune(
    method: str | MaskMethod,
    sparsity: float = 0,
    inference: str = "OPT",
    members: int = 1,
    *,
    profile: str = "quick",
    seeds: Iterable[int] = (0,),
    epochs: int | None = None,
    trials: int | None = None,
    images: int | None = None,
    data_dir: str | None = None,
    **options: Any,
) -> Tuned:
    """Tune an ensemble of MLP200 on Fashion-MNIST, as the book tunes its own, and score it for each seed.

    One `search` chooses SGD's weight decay and learning rate. Any `inference` but "OPT" then gets a second
    search, for its own hyperparameters. Both use seed 0, and judge by the NLL on held-out training images.

    >>> rows = tune("RLM(F)", 0.83, "SGHMC", members=2, profile="smoke", seeds=[0, 1]).rows
    >>> rows[["seed", "chains", "train_epochs"]].to_numpy().tolist()
    [[0, 2, 24], [1, 2, 24]]

    Args:
        method, sparsity: as in `Study.sgd`, so the method may be your own.
        inference: "OPT" for SGD alone, or "SGHMC", "SWAG", "subspace", "Laplace" or "IVON".
        members: how many networks or chains, each in a mask of its own. Chains share 50 samples.
        profile: "smoke", "quick" or "paper". It chooses the images, and the defaults below.
        epochs: all that one member trains for, pruning and sampling included; at "paper", 60.
        trials: of each search; at "paper", five for each of its hyperparameters.
        images: how many to train on; by default all but the tenth that is held out.
        **options: for each `Study`, such as `cache_dir` and `workers`.
    """
    check_choice("inference", inference, INFERENCES)
    check_choice("profile", profile, SCALES)
    check_sparsity(sparsity)
    epochs = SCALES[profile][0] if epochs is None else epochs
    check_count("epochs", epochs)
    check_count("members", members)

    pruning = _one_cycle(max(1, int(EPOCHS_PER_ROUND * epochs)), **PRUNING)
    scale = replace(get_profile(profile), sgd=pruning, fraction=PRUNED_EACH_ROUND, retrain=False)
    data = scale.load("fmnist", data_dir)
    held_out = len(data.train) // 10
    if images is not None:
        data = replace(data, train=data.train.balanced_subset(images + held_out))
    options |= {"data": data, "hold_out": held_out / len(data.train)}
    tuning = Study("fmnist", scale, 0, **options)

    entry = _Entry(method, 0 if method == "Full" else sparsity, inference, members, epochs)
    chosen: Hyperparameters = {}
    logs = []
    for stage in dict.fromkeys(["OPT", inference]):
        chosen, log = replace(entry, inference=stage).search(tuning, chosen, trials)
        logs.append(log)

    studies = [Study("fmnist", scale, seed, **options) for seed in as_list(seeds)]
    ensembles = {study: Ensemble(entry.chains(study, chosen, members), data=data) for study in studies}
    rows = [entry.row(study, chosen, ensemble) for study, ensemble in ensembles.items()]
    return Tuned(pd.concat(rows, ignore_index=True), pd.concat(logs, ignore_index=True), ensembles)


def _one_cycle(epochs: int, lr: float, weight_decay: float) -> SGDSettings:
    return SGDSettings(epochs=epochs, lr=lr, weight_decay=weight_decay, schedule="one-cycle")


@dataclass(frozen=True)
class _Entry:
    method: str | MaskMethod
    sparsity: float
    inference: str
    members: int
    epochs: int

    def first_values(self, images: int, sgd: Hyperparameters) -> dict[str, tuple[float, float]]:
        """Where the search begins, and the factors by which it steps."""
        if self.inference == "OPT":
            # An ensemble averages out its members' overfitting, so it does best with less weight decay.
            decay = (0.15 if self.members == 1 else 0.03) / math.sqrt(images)
            return {"weight_decay": (decay, 3), "sgd_lr": (0.1, 2)}
        prior = {"prior_precision": (sgd["weight_decay"] * images, 3)}
        lr = {"lr": (sgd["sgd_lr"] / 2, 2)}
        searches: dict[str, dict[str, tuple[float, float]]] = {
            "SGHMC": {**prior, "temperature": (0.05, 4), **lr},
            "SWAG": {**prior, "temperature": (0.5, 4), **lr},
            "subspace": {**lr, "prior_scale": (1, 3), "temperature": (1_000, 10)},
            "IVON": {**prior, "temperature": (0.25, 4), "lr": (0.02, 3)},
            "Laplace": {"prior_precision": (100, 10), "temperature": (1, 4)},
        }
        return searches[self.inference]

    def search(
        self, study: Study, sgd: Hyperparameters, trials: int | None
    ) -> tuple[Hyperparameters, pd.DataFrame]:
        """The best hyperparameters, with those of `sgd`; and the trials as rows."""
        first = self.first_values(len(study.data.train), sgd)
        trials = SCALES[study.profile.name][1] * len(first) if trials is None else trials
        tried = search(lambda each: self.held_out_nll(study, sgd | each), first, trials)
        origin = study.describe(study.sgd(self.method, self.sparsity)) | {
            "inference": self.inference,
            "chains": self.members,
            "epochs": self.epochs,
            "lr": math.nan,
            "settings": f"epochs={self.epochs}",
            "config": "",
        }
        log = tried.assign(**sgd, won=tried.index == 0).astype({"won": int, "at_edge": int})
        best = sgd | tried.loc[0, list(first)].to_dict()
        return best, pd.DataFrame(origin | row for row in log.to_dict("records"))

    def held_out_nll(self, study: Study, values: Hyperparameters) -> float:
        """Of a large ensemble, a forecast from five members: the NLL of M members is close to a + b / M."""
        judged = min(self.members, JUDGED_MEMBERS)
        try:
            chains = self.chains(study, values, judged)
        except DivergenceError:
            return math.inf
        if len(chains) < judged:
            return math.inf
        assert study.held_out
        x, y = study.held_out.x, study.held_out.y
        probabilities = [Ensemble(chain).predict(x) for chain in chains]
        together = nll(sum(probabilities[1:], probabilities[0]) / judged, y)
        if judged == self.members:
            return together
        alone = sum(nll(each, y) for each in probabilities) / judged
        b = (alone - together) / (1 - 1 / judged)
        return alone - b + b / self.members

    def epochs_in_mask(self, study: Study) -> int:
        """What is left of a member's epochs once its mask is found."""
        *before, _ = study.sgd(self.method, self.sparsity).lineage()
        spent = sum(run.settings.epochs for run in before)
        if self.epochs < spent + 2:
            raise ValueError(f"Finding this mask takes {spent} of the {self.epochs} epochs. Raise epochs.")
        return self.epochs - spent

    def run(self, study: Study, values: Hyperparameters, draw: int) -> Run:
        """One member. If anything follows SGD, the two get half of the epochs each."""
        epochs = self.epochs_in_mask(study)
        later = 0 if self.inference in ("OPT", "Laplace") else epochs // 2
        sgd = _one_cycle(epochs - later, values["sgd_lr"], values["weight_decay"])
        start = replace(study.sgd(self.method, self.sparsity, draw=draw), settings=sgd)
        if self.inference in ("OPT", "Laplace", "IVON"):
            return start
        prior = values.get("prior_precision", values["weight_decay"] * len(study.data.train))
        chain: dict[str, Any] = {"lr": values["lr"], "prior_precision": prior}
        if self.inference != "SGHMC":  # SGD at a constant learning rate, with an iterate from each epoch
            return study.sghmc(start, 0, burn_in=later // 6, samples=later - later // 6, **chain)
        samples = min(max(1, SAMPLES // self.members), later)
        thin = max(1, (later - later // 6) // samples)
        chain |= {"burn_in": later - samples * thin, "samples": samples, "thin": thin}
        return study.sghmc(start, values["temperature"], schedule="cosine", **chain)

    def chains(self, study: Study, values: Hyperparameters, count: int) -> list[Chain]:
        """The first `count` members, without any that diverged."""
        runs = [self.run(study, values, draw) for draw in range(count)]
        study.compute(runs)
        return [self.fitted(study, values, run) for run in runs if not study.diverged(run)]

    def fitted(self, study: Study, values: Hyperparameters, run: Run) -> Chain:
        chain, train = study.chain(run), study.data.train
        if self.inference in ("OPT", "SGHMC"):
            return chain
        options: dict[str, Any] = {
            "temperature": values["temperature"],
            "samples": max(1, SAMPLES // self.members),
            "seed": derive_seed(run.seed, self.inference),
        }
        if self.inference == "SWAG":
            return swag(chain, **options)
        if self.inference == "subspace":
            return subspace(chain, train, prior_scale=values["prior_scale"], **options)
        options["prior_precision"] = values["prior_precision"]
        if self.inference == "Laplace":
            return laplace(chain, train, **options)
        return ivon(chain, train, epochs=self.epochs_in_mask(study) // 2, lr=values["lr"], **options)

    def row(self, study: Study, values: Hyperparameters, ensemble: Ensemble) -> pd.DataFrame:
        runs = [self.run(study, values, draw) for draw in range(self.members)]
        if self.inference in ("OPT", "SGHMC"):
            row = study.evaluate([runs])
        else:
            names: dict[str, Any] = {"method": runs[0].method, "inference": self.inference}
            row = study.score(ensemble.chains, **names, temperature=values["temperature"])
            row["settings"] = " ".join(f"{name}={value:g}" for name, value in values.items())
            row["train_epochs"] = self.members * self.epochs
        return row.assign(**values, epochs=self.epochs, variant="")
