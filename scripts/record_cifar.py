"""Record what Experiments 1 to 4 show of some masks on CIFAR. It needs none of the book's tools.

    python scripts/record_cifar.py cifar10 DATA_DIR --profile short --seeds 0 1 --methods Full IPR "RLM(F)"

Each mask's rows are added as they end, and what is in the cache is not computed again.
"""

import argparse
from itertools import product

import pandas as pd

from bdlsparse.study import CIFAR, Run, Study, offer
from bdlsparse.study.lookup import LEVELS
from bdlsparse.study.methods import METHODS, PAPERS_METHODS
from bdlsparse.study.mixing import mixing_row, trace_row
from bdlsparse.study.records import RECORDS_FOLDER, recording


def ensembles_in(study: Study, method: str, level: int, control: bool = False) -> list[list[Run]]:
    """SGD's network and a chain at each temperature; for a random mask, also an ensemble of many."""
    profile = study.profile
    rounds = 0 if method == "Full" else dict(zip(LEVELS, profile.rounds, strict=True))[level]
    is_random = rounds and not METHODS[method].prunes
    counts = [1, max(profile.chain_counts)] if is_random else [1]
    groups = [[study.sgd(method, rounds, draw=draw) for draw in range(count)] for count in counts]
    chains = [study.pool(method, rounds, *each) for each in product(counts, profile.temperatures)]
    return groups + chains + [[study.control(groups[0][0])]] * control


def offer_rows(study: Study, ensembles: list[list[Run]]) -> None:
    offer("metrics", study.evaluate(ensembles))
    for run, *others in ensembles:
        if run.inference == "SGHMC" and not (others or study.diverged(run)):
            offer("traces", pd.DataFrame([trace_row(study, run)]))
            offer("mixing", pd.DataFrame([mixing_row(study, [run])]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("dataset", choices=CIFAR)
    parser.add_argument("data_dir")
    parser.add_argument("--profile", default="short")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--methods", choices=PAPERS_METHODS, nargs="+", default=["Full", "IPR", "RLM(F)"])
    parser.add_argument("--levels", type=int, choices=LEVELS, nargs="+", default=[83])
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--controls", action="store_true", help="also run SGD for as long as its rival")
    given = parser.parse_args()
    for seed in given.seeds:
        study = Study(given.dataset, given.profile, seed, given.data_dir, precision=given.precision)
        for level, method in product(given.levels, given.methods):
            with recording(RECORDS_FOLDER) as counts:
                offer_rows(study, ensembles_in(study, method, level, given.controls))
            print(f"Seed {seed}, {method} at {level}%: {sum(new for new, _ in counts.values())} new rows")


if __name__ == "__main__":
    main()
