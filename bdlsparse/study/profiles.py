"""How large a study is: its data, schedules and rounds of pruning."""

import math
import os
import zlib
from dataclasses import dataclass, replace

import torch

from ..method.common.checks import check_choice
from ..method.data.published import SOURCES
from ..method.data.split import Data, Split
from ..method.samplers import SGDSettings, SGHMCSettings
from ..method.samplers.defaults import PAPERS
from ..tables.reading.loading import load_data

CIFAR = ("cifar10", "cifar100")
DATASETS = ("fmnist", *CIFAR)
DATASET_NAMES = {"fmnist": "Fashion-MNIST", "cifar10": "CIFAR-10", "cifar100": "CIFAR-100"}


def whole_percent(sparsity: float) -> int:
    """Rounded down, as in the paper, but so that 0.19999 is 20."""
    return math.floor(100 * sparsity + 0.01)


@dataclass(frozen=True)
class Profile:
    """The scale of a study. `dataclasses.replace` makes a variant; give it a name of its own.

    What `sgd` and `sghmc` leave open is the paper's for MLP200, and samples keep their running statistics.

    Attributes:
        sghmc: its `samples` is the budget that the chains of one ensemble share.
        fraction: what a round of pruning removes.
        rounds: the rounds that give the paper's three sparsities.
        temperatures: those that the chapters run unless told otherwise.
        cases: the sizes of a class-balanced part of the training and test data; None for all.
        shipped_subset: whether Fashion-MNIST means the 6,000 + 1,000 images in the package.
        random_methods: the random masks that the chapters run unless told otherwise.
        chain_counts: likewise, over how many chains they split the samples.
        repeats: likewise, how many chains in one mask they pool for the ESS.
        retrain: whether a pruned network gets one more SGD run before its chain, as in the paper.
        cold_lr: SGHMC's learning rate at T = 1/N and below, if it is not that of `sghmc`.
    """

    name: str
    sgd: SGDSettings
    sghmc: SGHMCSettings
    fraction: float = 0.2
    rounds: tuple[int, ...] = (8, 10, 14)
    temperatures: tuple[float | str, ...] = (1.0, "1/N")
    cases: tuple[int, int] | None = None
    shipped_subset: bool = False
    random_methods: tuple[str, ...] = ("RLM(F)", "RGM", "RLM(IPR)", "RLM(IP)")
    chain_counts: tuple[int, ...] = (1, 5, 10)
    repeats: int = 5
    retrain: bool = True
    cold_lr: float | None = None

    def __post_init__(self) -> None:
        # A run is named before its mask is known, so no setting may wait for that.
        object.__setattr__(self, "sgd", self.sgd.filled(**PAPERS))
        object.__setattr__(self, "sghmc", self.sghmc.filled(**PAPERS))

    @property
    def sparsities(self) -> tuple[float, ...]:
        """Those that its `rounds` reach, as fractions."""
        return tuple(map(self.sparsity_after, self.rounds))

    def sparsity_after(self, rounds: float) -> float:
        """:meta private:"""
        return 1 - (1 - self.fraction) ** rounds

    def rounds_for(self, sparsity: float, *, whole: bool) -> float:
        """The rounds of pruning that reach a sparsity. Unless they must be `whole`, they may have a fraction.

        :meta private:
        """
        if sparsity == 0:
            return 0
        exact = math.log(1 - sparsity, 1 - self.fraction)
        above, below = math.ceil(exact), max(1, math.floor(exact))
        # The paper calls 95.6% "95%". So a round is also known by its whole percent, or by three digits.
        if math.isclose(100 * sparsity, whole_percent(self.sparsity_after(above))):
            return above
        nearest = min(below, above, key=lambda rounds: abs(self.sparsity_after(rounds) - sparsity))
        if whole or abs(self.sparsity_after(nearest) - sparsity) < 0.015 * (1 - sparsity):
            return nearest
        return round(exact, 6)

    def load(self, dataset: str, data_dir: str | None = None) -> Data:
        """The data that this profile trains and tests on."""
        data = load_data(
            "fmnist-subset" if dataset == "fmnist" and self.shipped_subset else dataset, data_dir
        )
        sizes, whole = (len(data.train), len(data.test)), SOURCES[dataset].cases
        if self.name in ("short", "paper") and self.cases is None and sizes != whole:
            raise ValueError(
                f"The {self.name} profile needs all {whole[0]:,} + {whole[1]:,} images of {dataset}, but "
                f"data_dir has {sizes[0]:,} + {sizes[1]:,}. Pass them all, or choose another profile."
            )
        parts = [data.train, data.test]
        if dataset != "fmnist":
            parts = [_in_order_of_content(part) for part in parts]
        if self.cases is not None:
            parts = [part.balanced_subset(cases) for part, cases in zip(parts, self.cases, strict=True)]
        return replace(data, train=parts[0], test=parts[1])


def _in_order_of_content(split: Split) -> Split:
    """CIFAR's formats list the images in different orders, and must still give the same study."""
    labels = split.y.tolist()
    keys = [(zlib.crc32(x), zlib.adler32(x), y) for x, y in zip(split.x.numpy(), labels, strict=True)]
    return split.select(torch.tensor(sorted(range(len(keys)), key=keys.__getitem__)))


def _shortened(
    paper: Profile, name: str, epochs: int, burn_in: int, samples: int, cases: tuple[int, int] | None
) -> Profile:
    return Profile(
        name,
        replace(paper.sgd, epochs=epochs, milestones=(max(1, 3 * epochs // 4),)),
        replace(paper.sghmc, burn_in=burn_in, samples=samples),
        fraction=0.36,  # two of the paper's rounds in one, so the sparsities are the same
        rounds=(4, 5, 7),
        temperatures=(1.0,),
        cases=cases,
        shipped_subset=True,
    )


_MLP = Profile("paper", SGDSettings(milestones=(20, 40)), SGHMCSettings())
_RESNET = Profile(
    "paper",
    SGDSettings(epochs=160, weight_decay=1e-4, milestones=(80, 120)),
    SGHMCSettings(lr=0.2, friction=0.5, prior_precision=5.0, schedule="cosine"),
)
_FEW_IMAGES = _shortened(_RESNET, "reduced", epochs=16, burn_in=3, samples=10, cases=(2_500, 2_000))
# Smaller batches give the few epochs more steps. The learning rates were chosen on other training images.
_REDUCED = replace(
    _FEW_IMAGES,
    sgd=replace(_FEW_IMAGES.sgd, lr=0.03, batch_size=32),
    sghmc=replace(_FEW_IMAGES.sghmc, batch_size=32),
    temperatures=_RESNET.temperatures,
    random_methods=_RESNET.random_methods[:3],
    chain_counts=(1, 5),
    repeats=1,
)
# scripts/choose_rates.py picks the learning rates on held-out training images.
_SHORT = replace(
    _RESNET,
    name="short",
    sgd=replace(_RESNET.sgd, epochs=16, lr=0.2, milestones=None, schedule="one-cycle"),
    sghmc=replace(_RESNET.sghmc, lr=0.003125, burn_in=3, samples=10),
    cold_lr=0.2,
    fraction=_REDUCED.fraction,
    rounds=_REDUCED.rounds,
    random_methods=("RLM(F)",),
    chain_counts=(1, 5),
    repeats=1,
    retrain=False,
)
_RESNET_REHEARSALS = (
    _shortened(_RESNET, "smoke", epochs=1, burn_in=0, samples=10, cases=(32, 20)),
    _shortened(_RESNET, "quick", epochs=4, burn_in=2, samples=10, cases=(500, 200)),
)
_PROFILES = {
    "fmnist": (
        _shortened(_MLP, "smoke", epochs=2, burn_in=1, samples=10, cases=(300, 100)),
        _shortened(_MLP, "quick", epochs=10, burn_in=5, samples=10, cases=None),
        _MLP,
    ),
    "cifar10": (*_RESNET_REHEARSALS, _REDUCED, _SHORT, _RESNET),
    "cifar100": (*_RESNET_REHEARSALS, replace(_REDUCED, temperatures=("1/N",)), _SHORT, _RESNET),
}
PROFILES = ("smoke", "quick", "reduced", "short", "paper")  # from the smallest to the largest
CIFAR_PROFILES = ("reduced", "short")


def default_profile() -> str:
    """What a notebook runs unless told otherwise: "quick", or BDLSPARSE_PROFILE, which the tests set."""
    return os.environ.get("BDLSPARSE_PROFILE", "quick")


def get_profile(name: str, dataset: str = "fmnist") -> Profile:
    """The profile "smoke", "quick", "paper" or, for CIFAR, "reduced" or "short"."""
    check_choice("data set", dataset, DATASETS)
    check_choice("profile", name, PROFILES)
    available = {profile.name: profile for profile in _PROFILES[dataset]}
    if name not in available:
        raise ValueError(
            f"The {name} profile is for CIFAR. For {dataset}, choose one of {', '.join(available)}."
        )
    return available[name]
