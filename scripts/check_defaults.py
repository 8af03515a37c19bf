"""Does sampling at the defaults improve on the SGD run that it starts from?

    python scripts/check_defaults.py [DATA_SET ...]

It prints the test NLL of both, for an MLP and a small CNN with BatchNorm, in Erdős–Rényi masks. It fails if a
chain is more than 0.06 worse. The CNN takes only images, and the two small sets of them.
"""

import sys
import warnings
from collections.abc import Callable
from itertools import product

import pandas as pd
from sklearn import datasets
from torch import nn

import bdlsparse as bs
from bdlsparse.method.common.seeding import seeded

MOST_LOSS = 0.06
SPARSITIES = (0, 0.8, 0.95)


def digits() -> bs.Data:
    found = datasets.load_digits()
    return bs.load_data((found.images, found.target))


DATA: dict[str, Callable[[], bs.Data]] = {
    "diabetes": lambda: bs.load_data(
        datasets.load_diabetes(return_X_y=True), task="regression", test_fraction=0.91
    ),
    "wine": lambda: bs.load_data(datasets.load_wine(return_X_y=True)),
    "cancer": lambda: bs.load_data(datasets.load_breast_cancer(return_X_y=True)),
    "digits": digits,
    "fmnist-subset": lambda: bs.load_data("fmnist-subset"),
    "fmnist": lambda: bs.load_data("fmnist"),
}
WITH_A_CNN = ("digits", "fmnist-subset")


def mlp(data: bs.Data) -> nn.Module:
    return bs.MLP([data.train.x[0].numel(), 200, 200, len(data.classes) or 1], seed=0)


def cnn(data: bs.Data) -> nn.Module:
    stride = 2 if data.train.x.shape[-1] > 8 else 1
    with seeded(0):
        return nn.Sequential(
            *(nn.Conv2d(1, 16, 3, stride, padding=1), nn.BatchNorm2d(16), nn.ReLU()),
            *(nn.Conv2d(16, 32, 3, 2, padding=1), nn.BatchNorm2d(32), nn.ReLU()),
            *(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Linear(128, len(data.classes))),
        )


def nll(chain: bs.Chain, test: bs.Split) -> float:
    if test.target:
        return -bs.log_likelihood(bs.Ensemble(chain).uncertainty(test.x), test.y)
    return bs.nll(bs.Ensemble(chain).predict(test.x), test.y)


def cell(data: bs.Data, model: nn.Module, sparsity: float) -> dict[str, float]:
    with warnings.catch_warnings(action="ignore", category=bs.EmptyLayerWarning):
        mask = bs.erdos_renyi_mask(model, sparsity, seed=0)
    start = bs.train_sgd(model, data.train, mask=mask, seed=0)
    chain = bs.sample_sghmc(model, data.train, mask=mask, seed=0)
    return {"SGD": nll(start, data.test), "chain": nll(chain, data.test), **(chain.report or {})}


def main(names: list[str]) -> bool:
    rows = []
    for name in names:
        data = DATA[name]()
        for make, sparsity in product([mlp, cnn] if name in WITH_A_CNN else [mlp], SPARSITIES):
            case = {"data": name, "cases": len(data.train), "model": make.__name__, "sparsity": sparsity}
            rows.append(case | cell(data, make(data), sparsity))
    table = pd.DataFrame(rows)
    print(table.round(3).to_string(index=False))
    return bool((table["chain"] <= table["SGD"] + MOST_LOSS).all())


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:] or list(DATA)))
