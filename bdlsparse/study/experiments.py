"""The ensembles that the paper's experiments compare. Pass each function's list to `Study.evaluate`.

They run at the study's `sparsities` and `temperatures`.
"""

from collections.abc import Iterable, Sequence
from itertools import product

from .methods import MaskMethod
from .runs import Run
from .study import Study

Methods = Iterable[str | MaskMethod]
Ensembles = list[tuple[Run, ...]]


def single_chains(study: Study, methods: Methods = ("Full", "IP", "IPR")) -> Ensembles:
    """Experiment 1: one chain in each mask. "Full" is the dense network."""
    return many_chains(study, methods, [1])


def many_chains(study: Study, methods: Methods, chain_counts: Iterable[int]) -> Ensembles:
    """Experiment 2: for each count, so many chains that share the samples, each in a mask of its own."""
    return distinct(
        study.pool(method, sparsity, chains, temperature)
        for (method, sparsity), chains in product(_masks(study, methods), chain_counts)
        for temperature in study.temperatures
    )


def repeated_chains(study: Study, methods: Methods, repeats: int) -> Ensembles:
    """Experiment 3: in each mask, so many chains that start from the same network."""
    return distinct(
        [study.sghmc(study.sgd(method, sparsity), temperature, repeat=repeat) for repeat in range(repeats)]
        for (method, sparsity), temperature in product(_masks(study, methods), study.temperatures)
    )


def with_and_without_sampling(study: Study, methods: Methods, members: int = 1) -> Ensembles:
    """Experiment 4: so many networks from SGD in each kind of mask, and the chains that start from them."""
    methods = list(methods)
    networks = [
        [study.sgd(method, sparsity, draw=draw) for draw in range(members)]
        for method, sparsity in _masks(study, methods)
    ]
    return distinct([*networks, *many_chains(study, methods, [members])])


def longer_training(study: Study, methods: Methods) -> Ensembles:
    """Experiment 4's control: a network in each mask, and its `Study.control`, which trains for longer."""
    networks = [study.sgd(method, sparsity) for method, sparsity in _masks(study, methods)]
    return distinct([run] for network in networks for run in (network, study.control(network)))


def distinct(ensembles: Iterable[Sequence[Run]]) -> Ensembles:
    """Each ensemble once. Two sparsities may come to the same round of pruning, and two lists may overlap."""
    return list(dict.fromkeys(map(tuple, ensembles)))


def _masks(study: Study, methods: Methods) -> list[tuple[str | MaskMethod, float]]:
    return [
        (method, sparsity)
        for method in methods
        for sparsity in ([0] if method == "Full" else study.sparsities)
    ]
