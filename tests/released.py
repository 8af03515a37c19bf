"""The names of runs and rows. Run under release 0fb2d3a, this wrote fixtures/names-0fb2d3a.json."""

import json
import os
import tempfile
from pathlib import Path

import pandas as pd
import torch

import bdlsparse as bs
from bdlsparse.study import Study, offer

METHODS = ("IP", "IPR", "RLM(IP)", "RLM(IPR)", "RLM(F)", "RGM", "ER", "One-shot", "RLM+IP", "Narrow")
STUDIES = {"fmnist": ("paper", (1, 28, 28), METHODS), "cifar10": ("reduced", (3, 32, 32), METHODS[:2])}


def names(folder):
    """For each run: its key in the cache, and its row's id and settings."""
    found = {}
    for dataset, (profile, shape, methods) in STUDIES.items():
        split = bs.Split(torch.ones(4, *shape), torch.arange(4))
        data = bs.Data(split, split, tuple("0123456789"))
        study = Study(dataset, profile, 1, data=data, cache_dir=folder, device="cpu")
        starts = [
            study.sgd(),
            *(study.sgd(method, rounds, draw=1) for method in methods for rounds in (3, 9)),
        ]
        runs = [*starts, *(study.sghmc(start, "1/N", samples=5, repeat=2) for start in starts)]
        os.environ["BDLSPARSE_OFFERS"] = str(Path(folder, dataset))
        offer("metrics", pd.DataFrame(map(study.describe, runs)))
        rows = pd.read_csv(next(Path(folder, dataset).iterdir()), dtype=str)
        found[dataset] = [
            " ".join(each) for each in zip([r.key for r in runs], rows["id"], rows["settings"], strict=True)
        ]
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(names(scratch), indent=1))
