"""Choose the learning rates of the `short` profile, on 2,000 CIFAR-10 training images that are held out.

    python scripts/choose_rates.py [DATA_DIR]

There are three choices: SGD's peak rate, and then SGHMC's first rate at T = 1 and at T = 1/N. Each follows
one rule. Runs have the profile's full length, in one RLM(F) mask at 83%; a chain starts from the network
that the chosen SGD rate gave, and pools its ten samples. Score the two middle candidates. While the best so
far has a neighbour without a score, score that. The lowest held-out NLL wins, and a diverged run loses.

The scores go into the recorded table "rates", and one that is there is not computed again. The test images
play no part.
"""

import math
import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pandas as pd

from bdlsparse.method.data.split import Data
from bdlsparse.study import Profile, Run, Study, get_profile, offer
from bdlsparse.study.lookup import find_rows
from bdlsparse.study.records import RECORDS_FOLDER, recorded_table, recording

HELD_OUT = 0.04
SGD_RATES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
SGHMC_RATES = (0.003125, 0.0125, 0.05, 0.2)  # from the paper's, down by factors of four

Candidate = Callable[[float], tuple[Study, Run]]


def choose(rates: tuple[float, ...], candidate: Candidate) -> float:
    scores: dict[int, float] = {}
    wanted = {len(rates) // 2 - 1, len(rates) // 2}
    while wanted:
        scores |= {index: held_out_nll(*candidate(rates[index])) for index in sorted(wanted)}
        best = min(scores, key=scores.__getitem__)
        wanted = {best - 1, best + 1} & {*range(len(rates))} - {*scores}
    return rates[best]


def held_out_nll(study: Study, run: Run) -> float:
    def on_record() -> pd.DataFrame:
        wanted = {"inference": run.inference, "lr": run.settings.lr}
        return find_rows(recorded_table("rates"), T=getattr(run.settings, "temperature", 1), **wanted)

    if on_record().empty:
        with recording(RECORDS_FOLDER):
            offer("rates", study.evaluate([run]).filter(regex="^(?!.*_jackknife)"))
    nll = on_record()["nll"].fillna(math.inf).iloc[0]
    print(f"{run} at {run.settings.lr}: NLL {nll:.4f}", flush=True)
    return nll


def sgd(profile: Profile, data: Data, rate: float) -> tuple[Study, Run]:
    study = Study("cifar10", replace(profile, sgd=replace(profile.sgd, lr=rate)), data=data)
    return study, study.sgd("RLM(F)", profile.rounds[0])


def sghmc(
    profile: Profile, data: Data, peak: float, temperature: float | str, rate: float
) -> tuple[Study, Run]:
    study, start = sgd(replace(profile, sghmc=replace(profile.sghmc, lr=rate), cold_lr=None), data, peak)
    return study, study.sghmc(start, temperature)


def main(data_dir: str | None = None) -> None:
    profile = get_profile("short", "cifar10")
    data = profile.load("cifar10", data_dir)
    train, held_out = data.train.hold_out(HELD_OUT)
    data = replace(data, train=train, test=held_out)
    peak = choose(SGD_RATES, partial(sgd, profile, data))
    print(f"Chosen for SGD: {peak}", flush=True)
    for temperature in profile.temperatures:
        rate = choose(SGHMC_RATES, partial(sghmc, profile, data, peak, temperature))
        print(f"Chosen for SGHMC at T = {temperature}: {rate}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
