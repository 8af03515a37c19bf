"""Save the finished SGD networks of the `short` profile from the cache into the folder networks.

    python scripts/keep_networks.py DATASET [DATA_DIR]

Every round of a pruning ladder is kept, since a row's training cost counts them all.
"""

import sys
from itertools import product
from pathlib import Path

from bdlsparse.common.files import default_folder
from bdlsparse.study import Study, get_profile
from bdlsparse.study.execution.cache import Cache
from bdlsparse.study.execution.networks import keep
from bdlsparse.study.methods import METHODS

FOLDER = Path(__file__).parents[1] / "networks"
SEEDS = range(3)


def main(dataset: str, data_dir: str | None = None) -> None:
    profile, cache = get_profile("short", dataset), Cache(default_folder("runs"))
    data, draws = profile.load(dataset, data_dir), range(max(profile.chain_counts))
    for seed in SEEDS:
        study = Study(dataset, profile, seed, data=data, device="cpu")
        masks = [("Full", 0), *product(METHODS.keys() - {"Full", "Narrow"}, range(1, profile.rounds[-1] + 1))]
        for (method, rounds), draw in product(masks, draws):
            run = study.sgd(method, rounds, draw=draw)
            if run.method != method:  # RLM+IP starts as RLM(F), which is kept under its own name
                continue
            kind = method.replace("(", "-").replace(")", "") + f"-{int(100 * run.sparsity)}" * (rounds > 0)
            path = FOLDER / f"{dataset}-seed{seed}-{kind}{f'-draw{draw}' * (draw > 0)}.safetensors"
            if not path.exists() and keep(cache, run, data, path):
                print(path.name)


if __name__ == "__main__":
    main(*sys.argv[1:])
