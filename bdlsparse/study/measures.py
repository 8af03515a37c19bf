"""What the chapters measure of runs besides their scores. Each gives the rows of a recorded table."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd
import torch
from torch import Tensor

from ..method import metrics
from ..method.diagnostics import ess, rhat
from ..method.masks import layer_sparsities, mask_sparsity
from ..method.posterior.chain import Chain
from ..method.posterior.ensemble import Ensemble
from ..method.posterior.uncertainty import Uncertainty
from .reference import distances
from .runs import Run
from .study import Study

QUANTITIES = 500  # drawn at random, for the estimates on ranks
REJECTED = [0, 5, 10, 20, 30, 40, 50]  # percent

Pools = Iterable[Sequence[Run]]
Corrupted = Mapping[str, Mapping[float, Tensor]]  # the test images, by kind and strength of corruption


def masks(study: Study, runs: Iterable[Run]) -> pd.DataFrame:
    """How many weights each pixel keeps in MLP200, and what share each layer does."""
    rows = []
    for run in runs:
        mask = study.mask(run)
        pixels = mask["layers.0.weight"].sum(dim=0).tolist()
        kept = [1 - sparsity for sparsity in layer_sparsities(mask).values()]
        rows.append(study.describe(run) | {"sparsity": mask_sparsity(mask), "pixels": pixels, "kept": kept})
    return pd.DataFrame(rows)


def traces(study: Study, runs: Iterable[Run]) -> pd.DataFrame:
    """Each chain's iNLL and kinetic temperature, by epoch. Chains that diverged are left out."""
    rows = []
    for run in runs:
        if not study.diverged(run):
            chain = study.chain(run)
            series = chain.trace[["inll", "kinetic_temperature"]].to_dict("list")
            rows.append(study.describe(run) | {"burn_in": chain.burn_in} | series)
    return pd.DataFrame(rows)


def mixing(study: Study, pools: Pools) -> pd.DataFrame:
    """ESS and R-hat of chains in one mask: of weights, and of each test image's probability of its class."""
    return pd.DataFrame(_mixing(study, runs) for runs in pools if not any(map(study.diverged, runs)))


def _mixing(study: Study, runs: Sequence[Run]) -> dict[str, Any]:
    chains, test = [study.chain(run) for run in runs], study.data.test
    weights = torch.stack([chain.values for chain in chains])
    predictions = _of_true_class(chains, test.x.to(study.device), test.y)
    row = study.describe(runs)
    generator = torch.Generator().manual_seed(study.seed)
    for name, draws in {"weights": weights, "predictions": predictions}.items():
        row |= {f"{kind}_{name}": value.item() for kind, value in _summaries(draws, generator).items()}
    heat = chains[0].trace["kinetic_temperature"][chains[0].burn_in :]
    return row | {"kinetic_temperature": heat.mean()}


def _of_true_class(chains: Sequence[Chain], x: Tensor, y: Tensor) -> Tensor:
    probs = torch.stack([Ensemble(chain).predict_samples(x).cpu() for chain in chains])
    return probs[..., range(len(y)), y]


def _summaries(draws: Tensor, generator: torch.Generator) -> dict[str, Tensor]:
    some = draws[..., torch.randperm(draws.shape[2], generator=generator)[:QUANTITIES]]
    pyros = ess(draws, "pyro")
    return {
        "bulk_ess": ess(some).nanmedian(),
        "tail_ess": ess(some, "tail").nanmedian(),
        "rank_rhat": rhat(some).nanmedian(),
        "ess": pyros.nanmean(),
        "median_ess": pyros.nanmedian(),
        "rhat": rhat(draws, "pyro").nanmedian(),
    }


def reference(study: Study, chains: Sequence[Chain], method: str, images: Tensor) -> pd.DataFrame:
    """HMC's chains in one mask as two sets: what they predict, and how far they are from converged.

    `images` are the places of the study's training images among the profile's.
    """
    test, half = study.data.test, len(chains[0]) // 2
    moments = []
    for chain in chains:
        samples = Ensemble(chain).predict_samples(test.x).double()
        parts = (samples[:half], samples[-half:], samples.square())
        moments.append(torch.stack([part.mean(dim=0) for part in parts]))
    early, late, squares = torch.stack(moments, dim=1)
    each = (early + late) / 2
    variances = squares.mean(dim=0) - each.mean(dim=0).square()
    deviations = variances.clamp(min=0).sqrt()
    first, second = (pool.mean(dim=0) for pool in each.chunk(2))
    apart = [distances(*pair)["total_variation"] for pair in zip(*each.chunk(2), strict=True)]
    reports = pd.DataFrame(chain.report for chain in chains)
    weights = torch.cat([keep.flatten() for keep in chains[0].mask.values()])
    row = study.score(chains, method=method, inference="HMC").iloc[0].to_dict() | {
        "prior_precision": reports["prior_precision"][0],
        "acceptance": reports["acceptance"].mean(),
        "divergences": reports["divergences"].sum(),
        "between_chains": sum(apart) / len(apart),
        "between_pools": distances(first, second)["total_variation"],
        "early_to_late": distances(early.mean(dim=0), late.mean(dim=0))["total_variation"],
        "early_nll": metrics.nll(early.mean(dim=0), test.y),
        "late_nll": metrics.nll(late.mean(dim=0), test.y),
        "images": images.tolist(),
        "weights": weights.nonzero()[:, 0].tolist(),
        "first_pool": first.round(decimals=4).flatten().tolist(),
        "second_pool": second.round(decimals=4).flatten().tolist(),
        "deviations": deviations.round(decimals=3).flatten().tolist(),
    }
    return pd.DataFrame([row])


def uncertainty(study: Study, pools: Pools, corrupted: Corrupted) -> pd.DataFrame:
    """The two parts of the uncertainty, the accuracy on the surest examples, and scores under corruption."""
    rows, test = [], study.data.test
    for runs in pools:
        ensemble = study.ensemble(runs)
        found = ensemble.uncertainty(test.x)
        assert isinstance(found, Uncertainty)
        surest_first = (found.probs.argmax(dim=1) == test.y)[found.total.argsort()].float()
        kept = [len(test) * (100 - share) // 100 for share in REJECTED]
        row = study.describe(runs) | {
            "brier": metrics.brier(found.probs, test.y),
            "aleatoric": found.aleatoric.mean().item(),
            "epistemic": found.epistemic.mean().item(),
            "rejected": REJECTED,
            "rejected_accuracy": [surest_first[:count].mean().item() for count in kept],
        }
        for kind, images in corrupted.items():
            probs = [ensemble.predict(x) for x in images.values()]
            row[kind] = list(images)
            row[f"{kind}_nll"] = [metrics.nll(each, test.y) for each in probs]
            row[f"{kind}_ece"] = [metrics.ece(each, test.y) for each in probs]
        rows.append(row)
    return pd.DataFrame(rows)


def predictions(study: Study, pools: Pools, corrupted: Corrupted) -> pd.DataFrame:
    """By corruption: the reliability bins, and the samples' spread for the first image of each class."""
    rows, y = [], study.data.test.y
    for runs in pools:
        ensemble = study.ensemble(runs)
        for place, _, x in _each(corrupted):
            probs = ensemble.predict(x)
            each = ensemble.predict_samples(x[_examples(y)], backend="torch").flatten(1)
            series = {
                "low": each.quantile(0.05, dim=0),
                "mean": each.mean(dim=0),
                "high": each.quantile(0.95, dim=0),
            }
            series |= zip(
                ("bin_cases", "bin_confidence", "bin_accuracy"), metrics.reliability(probs, y), strict=True
            )
            lists = {name: values.double().round(decimals=4).tolist() for name, values in series.items()}
            scores = {"accuracy": metrics.accuracy(probs, y), "ece": metrics.ece(probs, y)}
            rows.append(study.describe(runs) | place | scores | lists)
    return pd.DataFrame(rows)


def images(study: Study, corrupted: Corrupted) -> pd.DataFrame:
    """The pixels of the images that `predictions` shows."""
    test, described = study.data.test, study.describe(study.sgd())
    origin = {name: described[name] for name in ("dataset", "profile", "seed", "data", "version", "hardware")}
    black, white = test.x.aminmax()
    rows = []
    for place, description, x in _each(corrupted):
        pixels = ((x[_examples(test.y)] - black) / (white - black) * 255).round().int().flatten().tolist()
        rows.append(origin | place | {"description": description, "pixels": pixels})
    return pd.DataFrame(rows).assign(settings="first image of each class")


def _each(corrupted: Corrupted) -> Iterable[tuple[dict[str, Any], str, Tensor]]:
    words = {"rotation": "turned by {}°", "noise": "noise of σ = {}"}
    for kind, by_strength in corrupted.items():
        for place, (strength, x) in enumerate(by_strength.items()):
            description = words[kind].format(strength) if kind in words else f"{kind} {strength}"
            yield {"corruption": kind, "strength": place}, description, x


def _examples(y: Tensor) -> list[int]:
    return [y.tolist().index(label) for label in y.unique().tolist()]
