"""Rows that say how a study's chains move: their traces, and their ESS and R-hat."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..diagnostics import ess, rhat
from ..posterior.ensemble import Ensemble
from .runs import Run
from .study import Study

QUANTITIES = 500  # drawn at random, for the estimates on ranks


def trace_row(study: Study, run: Run) -> dict[str, Any]:
    chain = study.chain(run)
    series = chain.trace[["inll", "kinetic_temperature"]].to_dict("list")
    return study.describe(run) | {"burn_in": chain.burn_in} | series


def mixing_row(study: Study, runs: Sequence[Run]) -> dict[str, Any]:
    """For chains in one mask: of their active weights, and of each test case's probability of its class."""
    chains, test = [study.chain(run) for run in runs], study.data.test
    x, backend = test.x.to(study.device), runs[0].setup.predicts_by
    predictions = torch.stack([Ensemble(chain).predict_samples(x, backend=backend).cpu() for chain in chains])
    row, generator = study.describe(runs), torch.Generator().manual_seed(study.seed)
    for name, draws in {
        "weights": torch.stack([chain.values for chain in chains]),
        "predictions": predictions[..., range(len(test)), test.y],
    }.items():
        row |= {f"{kind}_{name}": value.item() for kind, value in _summaries(draws, generator).items()}
    heat = chains[0].trace["kinetic_temperature"][chains[0].burn_in :]
    return row | {"kinetic_temperature": heat.mean()}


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
