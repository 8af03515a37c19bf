"""The order in which `bdlsparse record --minutes` works down the experiments, and recording as it goes."""

from collections.abc import Generator, Sequence
from pathlib import Path

import pandas as pd

from . import experiments, measures
from .experiments import Ensembles
from .methods import RANDOM
from .profiles import CIFAR
from .records import is_on_record, offer, recording
from .runs import Run
from .study import Study


def headline(study: Study) -> Ensembles:
    """The dense network, and a pruned mask against many random ones, at the study's lowest sparsity."""
    ensembles = [
        *experiments.with_and_without_sampling(study, ["Full", "IPR"]),
        *experiments.with_and_without_sampling(study, ["RLM(F)"], max(study.profile.chain_counts)),
    ]
    return _at_lowest_sparsity(study, ensembles)


def the_rest(study: Study) -> Ensembles:
    profile = study.profile
    ensembles = [
        *experiments.with_and_without_sampling(study, ["IPR", "IP"]),
        *experiments.with_and_without_sampling(study, RANDOM, max(profile.chain_counts)),
        *experiments.with_and_without_sampling(study, RANDOM),
        *experiments.many_chains(study, [*RANDOM, *profile.random_methods], profile.chain_counts),
    ]
    if study.dataset in CIFAR:
        ensembles += _at_lowest_sparsity(study, experiments.longer_training(study, ["IPR", "RLM(F)", "Full"]))
    return experiments.distinct(ensembles)


def _at_lowest_sparsity(study: Study, ensembles: Ensembles) -> Ensembles:
    lowest = min(study.sparsities, default=0)
    return [
        runs
        for runs in ensembles
        if runs[0].method == "Full" or runs[0].rounds == study.sgd(runs[0].method, lowest).rounds
    ]


def not_on_record(study: Study, pools: Ensembles, folder: Path) -> Ensembles:
    """A pool's metrics are added with its other rows, so they stand for all."""
    rows = pd.DataFrame([study.describe(pool) for pool in pools])
    return [
        pool for pool, known in zip(pools, is_on_record("metrics", rows, folder), strict=True) if not known
    ]


def record_each(
    study: Study, pools: Ensembles, folder: Path, replace: bool
) -> Generator[tuple[Sequence[Run], pd.Series], None, None]:
    """Compute the pools, the earlier first, and add each one's rows as it ends. Yields it and its metrics."""
    for runs in study.as_finished(pools):
        with recording(folder, replace=replace):
            if len(runs) == 1 and runs[0].inference == "SGHMC":
                offer("traces", measures.traces(study, runs))
                offer("mixing", measures.mixing(study, [runs]))
            metrics = study.evaluate([runs])
            offer("metrics", metrics)
        yield runs, metrics.iloc[0]
