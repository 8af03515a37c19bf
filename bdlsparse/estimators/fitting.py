"""Carrying out a plan: a chain in each of several random masks."""

from typing import Any

import torch

from ..common.progress import progress_bar
from ..common.seeding import derive_seed, resolve_seed
from ..data.split import Data, Split
from ..masks import Mask, erdos_renyi_mask
from ..models import MLP
from ..posterior.chain import Chain
from ..posterior.ensemble import Ensemble
from ..training import at_first_stable, sample_sghmc, train_sgd
from ..training.microcanonical import sample_mclmc
from .plan import Plan, plan_for

ENERGY_ERROR = 0.01
RATES = (0.15, 0.05, 0.015, 0.005, 0.0015)  # of SGHMC: the first at which a chain does not diverge


def fit_posterior(
    data: Data,
    *,
    max_kilobytes: float | None = None,
    effort: float = 1.0,
    seed: int | None = None,
    progress: bool = True,
) -> Ensemble:
    """A posterior for `data.train`, from what `load_data` gives. The estimators call this.

    Args:
        max_kilobytes: the flash that the posterior may take as a C file, in thousands of bytes.
        effort: multiplies the length of every chain.
    """
    if not isinstance(data, Data):
        raise TypeError(f"Expected what load_data gives, not {type(data).__name__}.")
    plan, seed, chains = plan_for(data, max_kilobytes, effort), resolve_seed(seed), []
    train = Split(data.train.x.float(), data.train.y, target=data.train.target)
    draw = _by_mclmc if plan.sampler == "MCLMC" else _by_sghmc
    with progress_bar(plan.sampler, plan.chains, show=progress, unit="chain") as bar:
        for index in range(plan.chains):
            chains.append(draw(plan, train, derive_seed(seed, "chain", index)))
            bar.update()
    return Ensemble(chains, data=data)


def _start(plan: Plan, seed: int) -> tuple[MLP, Mask]:
    model = MLP(plan.widths, seed=seed)
    mask = erdos_renyi_mask(model, plan.sparsity, seed=seed)
    with torch.no_grad():
        for name, keep in mask.items():  # so that a signal passes the masked layers as it would dense ones
            model.get_parameter(name).div_(keep.float().mean().sqrt())
        model.get_parameter(name).mul_(0.1)  # it begins by predicting the mean, or even odds
    return model, mask


def _options(plan: Plan, mask: Mask, seed: int) -> dict[str, Any]:
    options = {"mask": mask, "seed": seed, "backend": "sparse", "progress": False}
    return options | {"prior_precision": plan.prior_precision, "noise_prior": plan.noise_prior}


def _by_mclmc(plan: Plan, train: Split, seed: int) -> Chain:
    model, mask = _start(plan, seed)
    thin = max(1, plan.passes // 3 // plan.samples)
    warmup = max(1, plan.passes - plan.samples * thin)
    return sample_mclmc(
        model, train, warmup=warmup, samples=plan.samples, thin=thin, energy_error=ENERGY_ERROR,
        **_options(plan, mask, seed),
    )  # fmt: skip


def _by_sghmc(plan: Plan, train: Split, seed: int) -> Chain:
    def at(lr: float) -> Chain:
        model, mask = _start(plan, seed)
        epochs, thin = max(1, plan.passes // 5), max(1, 2 * plan.passes // 5 // plan.samples)
        train_sgd(
            model, train, mask=mask, epochs=epochs, lr=lr / 3, schedule="one-cycle", seed=seed,
            weight_decay=plan.prior_precision / len(train), backend="sparse", progress=False,
        )  # fmt: skip
        burn_in = max(1, plan.passes - epochs - plan.samples * thin)
        return sample_sghmc(
            model, train, burn_in=burn_in, samples=plan.samples, thin=thin, lr=lr, friction=0.1,
            schedule="cosine", **_options(plan, mask, seed),
        )  # fmt: skip

    return at_first_stable(RATES, at)
