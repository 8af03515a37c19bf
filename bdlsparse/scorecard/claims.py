"""The module `bdlsparse.scorecard.claims` states the paper's 17 claims as checks that code can decide.

Where the paper gives a number, a check uses it. Where the paper says only "about" or "very low", we chose a
range. The scorecard lists those ranges, and says when we chose them.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from math import inf
from typing import NamedTuple

from ..study.intervals import Interval, Quantity
from ..study.lookup import LEVELS
from ..study.methods import RANDOM
from ..study.profiles import DATASETS
from .evidence import Evidence

# These ranges were fixed before any run at the paper's scale, except ABOUT_HALF.
SAME_NLL = (0.98, 1.02)  # two NLLs match if their ratio is within 2%
SIMILAR = (0.8, 1.25)  # "about as much", "differs little"
ABOUT_HALF = (0.4, 0.7)  # the paper's own ratios run from 0.48 to 0.68
ABOUT_TWICE = (1.5, 2.5)
LOW_ECE = 0.05
BELOW_ONE, ABOVE_ONE, POSITIVE = (-inf, 1.0), (1.0, inf), (0.0, inf)

PRUNED = ("IP", "IPR")


def matches_or_beats() -> tuple[float, float]:
    """The ratios of two NLLs at which the first is as good as the second, or better."""
    return -inf, SAME_NLL[1]


class Check(NamedTuple):
    """The claim needs `measured` to lie within `accepted`."""

    label: str
    measured: Quantity | Interval
    accepted: tuple[float, float]


Checks = Iterator[Check]


@dataclass(frozen=True)
class Claim:
    number: int
    says: str
    datasets: tuple[str, ...]
    checks: Callable[[Evidence], Checks]
    table: str  # the one that its checks read
    caveat: Callable[[Evidence], str] | None  # what a reader must know of its verdict on a shortened protocol


CLAIMS: list[Claim] = []


def _claim(
    says: str,
    datasets: tuple[str, ...] = DATASETS,
    table: str = "metrics",
    caveat: Callable[[Evidence], str] | None = None,
) -> Callable[[Callable[[Evidence], Checks]], None]:
    return lambda checks: CLAIMS.append(Claim(len(CLAIMS) + 1, says, datasets, checks, table, caveat))


def _unequal_training(e: Evidence, level: int) -> str:
    """Each round of pruning trains again, which matters while the dense network is far from converged."""
    pruned = e.measure("train_epochs", "IPR", level).interval()
    dense = e.measure("train_epochs", "Full").interval()
    if not (pruned.seeds and dense.seeds):
        return ""
    return (
        f"With pruning and sampling counted, the pruned side trained for {pruned.estimate:.0f} epochs, and "
        f"the dense side for only {dense.estimate:.0f}."
    )


def _points_lost(e: Evidence, method: str, level: int) -> Quantity:
    return (e.measure("accuracy", "Full") - e.measure("accuracy", method, level)) * 100


def _mean_nll_ratio(e: Evidence, method: str, other: str, chains: int) -> Quantity:
    low, middle, high = (
        e.measure("nll", method, x, chains) / e.measure("nll", other, x, chains) for x in LEVELS
    )
    return (low + middle + high) / 3


def _nll_against_full_opt(e: Evidence, method: str, level: int = 0, chains: int = 1) -> Quantity:
    return e.measure("nll", method, level, chains) / e.measure("nll", "Full", inference="OPT")


def _random_against_ipr(e: Evidence, level: int, accepted: tuple[float, float]) -> Checks:
    for method in RANDOM:
        ratio = e.measure("nll", method, level, e.many_chains) / e.measure("nll", "IPR", level)
        yield Check(f"NLL of {e.many_chains} {method} chains ÷ IPR, at {level}%", ratio, accepted)


@_claim(
    "At 83% sparsity, a pruned chain loses under 3 points of accuracy against the dense chain.",
    DATASETS[:2],
    caveat=partial(_unequal_training, level=83),
)
def _small_loss_at_83(e: Evidence) -> Checks:
    for method in PRUNED:
        yield Check(f"points lost by {method} at 83%", _points_lost(e, method, 83), (-inf, 3))


@_claim(
    "At 95% sparsity, a pruned chain loses under 4 points of accuracy.",
    DATASETS[:2],
    caveat=partial(_unequal_training, level=95),
)
def _small_loss_at_95(e: Evidence) -> Checks:
    for method in PRUNED:
        yield Check(f"points lost by {method} at 95%", _points_lost(e, method, 95), (-inf, 4))


@_claim(
    "Pruning costs more accuracy on CIFAR-100 than on CIFAR-10. At 83%, IPR loses more than IP.",
    ("cifar100",),
)
def _cifar100_loses_more(e: Evidence) -> Checks:
    for method in PRUNED:
        extra = _points_lost(e, method, 95) - _points_lost(e.on("cifar10"), method, 95)
        yield Check(f"points lost by {method} at 95%, beyond CIFAR-10's", extra, POSITIVE)
    yield Check(
        "points lost by IPR at 83%, beyond IP's",
        _points_lost(e, "IPR", 83) - _points_lost(e, "IP", 83),
        POSITIVE,
    )


@_claim("NLL rises with sparsity, and pruning with rewinding (IPR) is no better or worse than without (IP).")
def _nll_rises(e: Evidence) -> Checks:
    for method in PRUNED:
        sparsest = e.measure("nll", method, 95)
        yield Check(f"NLL of {method} at 95% ÷ Full", sparsest / e.measure("nll", "Full"), ABOVE_ONE)
        yield Check(f"NLL of {method} at 95% ÷ at 83%", sparsest / e.measure("nll", method, 83), ABOVE_ONE)
    yield Check("NLL of IP ÷ IPR, mean over sparsities", _mean_nll_ratio(e, "IP", "IPR", chains=1), SAME_NLL)


@_claim("Calibration error (ECE) stays very low, except for IP at 83% on CIFAR-100.")
def _calibrated(e: Evidence) -> Checks:
    if e.dataset == "cifar100":
        yield Check("ECE of IP at 83%", e.measure("ece", "IP", 83), (LOW_ECE, inf))
        return
    for method in PRUNED:
        for level in LEVELS:
            yield Check(f"ECE of {method} at {level}%", e.measure("ece", method, level), (-inf, LOW_ECE))


@_claim("At 95% sparsity, 50 samples store about twice the parameters of one dense network.")
def _twice_the_storage(e: Evidence) -> Checks:
    fifty = e.measure("parameters", "IP", 95) / e.measure("samples", "IP", 95) * 50
    ratio = fifty / e.measure("parameters", "Full", inference="OPT")
    yield Check("parameters of 50 IP samples at 95% ÷ Full-OPT", ratio, ABOUT_TWICE)


@_claim("Sparse ensembles predict faster than the dense ensemble.", ("fmnist",), "timings")
def _predicts_faster(e: Evidence) -> Checks:
    for level in LEVELS:
        yield Check(f"speed-up for one image at {level}%", e.speed_up(level), ABOVE_ONE)


@_claim("The headline: at 83% sparsity, ten chains in random masks match or beat one pruned chain in NLL.")
def _random_matches_pruned(e: Evidence) -> Checks:
    return _random_against_ipr(e, 83, matches_or_beats())


@_claim("At 95% sparsity, one pruned chain beats ten chains in random masks.")
def _pruned_wins_when_sparse(e: Evidence) -> Checks:
    return _random_against_ipr(e, 95, ABOVE_ONE)


@_claim("A random mask does better if it copies the layer-wise sparsity of a pruned mask.")
def _layer_rates_matter(e: Evidence) -> Checks:
    ratio = _mean_nll_ratio(e, "RLM(IPR)", "RLM(F)", e.many_chains)
    yield Check(f"NLL of RLM(IPR) ÷ RLM(F), {e.many_chains} chains, mean over sparsities", ratio, BELOW_ONE)


@_claim("At 89% sparsity, ten random chains cost about as much training as one pruned chain.", ("cifar10",))
def _equal_training_cost(e: Evidence) -> Checks:
    # In epochs, since under the paper's masking an epoch costs the same at any sparsity.
    # The count is a property of the paper's schedule, so no other profile can stand in for it.
    e = replace(e.at("paper"), whose="the paper profile's ")
    ratio = e.measure("train_epochs", "RLM(F)", 89, chains=10) / e.measure("train_epochs", "IPR", 89)
    yield Check("epochs of 10 RLM(F) chains ÷ IPR, at 89%", ratio, SIMILAR)


@_claim(
    "A chain's loss has settled by the end of burn-in. On CIFAR-10, random masks settle more slowly.",
    table="traces",
)
def _stationary(e: Evidence) -> Checks:
    for method, level in (("Full", 0), *((method, 89) for method in ("IPR", *RANDOM))):
        drift = e.inll(method, level, 0.5, 1) / e.inll(method, level, 0, 0.5)
        yield Check(f"iNLL of {method}, second ÷ first half of the samples", drift, SAME_NLL)
    if e.dataset == "cifar10":
        early = {
            method: e.inll(method, 89, -1, -0.8) / e.inll(method, 89, -0.2, 0) for method in ("IPR", *RANDOM)
        }
        for method in RANDOM:
            yield Check(
                f"fall of iNLL during burn-in, {method} ÷ IPR", early[method] / early["IPR"], ABOVE_ONE
            )


@_claim(
    "On CIFAR-10, the effective sample size (ESS) does not fall with sparsity, and differs little between "
    "masks. On Fashion-MNIST, a pruned mask's ESS rises with sparsity, and a random mask's is about half "
    "as high.",
    DATASETS[:2],
    "mixing",
)
def _ess_holds_up(e: Evidence) -> Checks:
    if e.dataset == "fmnist":  # the paper's Table 5, which is of five chains, and looks to be of weights
        pruned = e.ess("weights", "IPR", 95, chains=5)
        yield Check(
            "ESS of five chains, IPR at 95% ÷ Full", pruned / e.ess("weights", "Full", chains=5), ABOVE_ONE
        )
        for method in RANDOM:
            ratio = e.ess("weights", method, 95, chains=5) / pruned
            yield Check(f"ESS of five chains, {method} ÷ IPR, at 95%", ratio, ABOUT_HALF)
        return
    for of in ("weights", "predictions"):
        pruned = e.ess(of, "IPR", 95)
        yield Check(f"ESS of {of}, IPR at 95% ÷ Full", pruned / e.ess(of, "Full"), (SIMILAR[0], inf))
        for method in ("RLM(IPR)", "RGM"):
            yield Check(f"ESS of {of}, {method} ÷ IPR, at 95%", e.ess(of, method, 95) / pruned, SIMILAR)


@_claim("In the dense network, sampling gives a lower NLL than SGD.")
def _sampling_beats_optimizing(e: Evidence) -> Checks:
    yield Check("NLL of Full-SGHMC ÷ Full-OPT", _nll_against_full_opt(e, "Full"), BELOW_ONE)


@_claim("In a pruned network, sampling gives a lower NLL than SGD, at every sparsity.")
def _also_when_pruned(e: Evidence) -> Checks:
    for level in LEVELS:
        ratio = e.measure("nll", "IPR", level) / e.measure("nll", "IPR", level, inference="OPT")
        yield Check(f"NLL of IPR-SGHMC ÷ IPR-OPT, at {level}%", ratio, BELOW_ONE)


@_claim("Against one dense SGD network, a pruned chain wins on CIFAR-10, and loses on the other data sets.")
def _pruned_against_dense_point(e: Evidence) -> Checks:
    accepted = BELOW_ONE if e.dataset == "cifar10" else ABOVE_ONE
    for level in LEVELS:
        yield Check(
            f"NLL of IPR-SGHMC at {level}% ÷ Full-OPT", _nll_against_full_opt(e, "IPR", level), accepted
        )


@_claim("At 83% sparsity, ten chains in RLM(IPR) masks beat one dense SGD network.")
def _random_beats_dense_point(e: Evidence) -> Checks:
    ratio = _nll_against_full_opt(e, "RLM(IPR)", 83, e.many_chains)
    yield Check(f"NLL of {e.many_chains} RLM(IPR) chains at 83% ÷ Full-OPT", ratio, BELOW_ONE)
