"""Choose the learning rates of the `short` profile, on 2,000 CIFAR-10 training images that are held out.

    python scripts/choose_rates.py [DATA_DIR]

There are three choices: SGD's peak learning rate, and then SGHMC's first one at T = 1 and at T = 1/N. Each is
a `search` of three trials, which starts at 0.2 for SGD, and at a quarter of the paper's 0.2 for
SGHMC. Runs have the profile's full length, in one RLM(F) mask at 83%. A chain starts from the network that
SGD's chosen learning rate gave, and its ten samples are averaged. The lowest held-out NLL wins.

The scores go into the recorded table "rates", and one that is there is not computed again. The test images
play no part.
"""

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd

from bdlsparse import Data
from bdlsparse.study import Profile, Run, Study, get_profile, offer, recorded_table, search
from bdlsparse.study.lookup import find_rows
from bdlsparse.study.records import RECORDS_FOLDER

HELD_OUT = 0.04
TRIALS = 3
SGD_SEARCH = {"lr": (0.2, 2)}
SGHMC_SEARCH = {"lr": (0.05, 4)}


def choose(first: dict[str, tuple[float, float]], candidate: Callable[[float], tuple[Study, Run]]) -> float:
    tried = search(lambda values: held_out_nll(*candidate(values["lr"])), first, TRIALS)
    return tried.loc[0, "lr"]


def held_out_nll(study: Study, run: Run) -> float:
    def on_record() -> pd.DataFrame:
        wanted = {"inference": run.inference, "lr": run.settings.lr}
        return find_rows(recorded_table("rates"), T=getattr(run.settings, "temperature", 1), **wanted)

    if on_record().empty:
        offer("rates", study.evaluate([run]).filter(regex="^(?!.*_jackknife)"), RECORDS_FOLDER)
    nll = on_record()["nll"].iloc[0]
    print(f"{run} at {run.settings.lr}: NLL {nll:.4f}", flush=True)
    return nll


def sgd(profile: Profile, data: Data, lr: float) -> tuple[Study, Run]:
    study = Study("cifar10", replace(profile, sgd=replace(profile.sgd, lr=lr)), data=data)
    return study, study.sgd("RLM(F)", 0.83)


def sghmc(
    profile: Profile, data: Data, peak: float, temperature: float | str, lr: float
) -> tuple[Study, Run]:
    study, start = sgd(replace(profile, sghmc=replace(profile.sghmc, lr=lr), cold_lr=None), data, peak)
    return study, study.sghmc(start, temperature)


def main(data_dir: str | None = None) -> None:
    profile = get_profile("short", "cifar10")
    data = profile.load("cifar10", data_dir)
    train, held_out = data.train.hold_out(HELD_OUT)
    data = replace(data, train=train, test=held_out)
    peak = choose(SGD_SEARCH, partial(sgd, profile, data))
    print(f"Chosen for SGD: {peak}", flush=True)
    for temperature in profile.temperatures:
        lr = choose(SGHMC_SEARCH, partial(sghmc, profile, data, peak, temperature))
        print(f"Chosen for SGHMC at T = {temperature}: {lr}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
