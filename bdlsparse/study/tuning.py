"""A search over settings that gives every contestant the same number of trials."""

import math
from collections.abc import Callable, Mapping
from itertools import product

import pandas as pd

from ..common.checks import check_count, check_number

Place = tuple[float, ...]  # for each dial, the steps from the start


def search(
    loss: Callable[[dict[str, float]], float],
    dials: Mapping[str, tuple[float, float]],
    trials: int,
    tolerance: float = 5e-4,
) -> pd.DataFrame:
    """Try `trials` settings, and return a row for each, with its `loss`. The winner comes first.

    There is no grid to fall off. While the leader has the lowest or the highest value of a dial so far, the
    next trial is a step beyond it. Otherwise it is the most promising half step within what was tried.

    Args:
        dials: each one's first value, and the factor of a step, as in `{"lr": (0.1, 2)}`.
        tolerance: what a trial must gain to take the lead, so that none are spent on a plateau.

    Returns:
        The rows also have the `trial`'s number, and `at_edge`: whether it has the lowest or the highest
        value of a dial. If the winner does, the trials were too few.
    """
    check_count("trials", trials)
    if not dials:
        raise ValueError('There is nothing to search. Pass dials such as {"lr": (0.1, 2)}.')
    for name, (first, factor) in dials.items():
        check_number(f"The first value of {name}", first, positive=True)
        check_number(f"The factor of {name}, less one,", factor - 1, positive=True)

    def settings_at(place: Place) -> dict[str, float]:
        values = (first * factor**steps for (first, factor), steps in zip(dials.values(), place, strict=True))
        return {name: float(f"{value:.3g}") for name, value in zip(dials, values, strict=True)}

    losses: dict[Place, float] = {}
    leader = (0.0,) * len(dials)
    for _ in range(trials):
        place = _next_trial(leader, losses) if losses else leader
        found = loss(settings_at(place))
        losses[place] = found if math.isfinite(found) else math.inf
        if losses[place] < losses[leader] - tolerance:
            leader = place
    rows = [
        settings_at(place) | {"loss": losses[place], "trial": trial, "at_edge": bool(_beyond(place, losses))}
        for trial, place in enumerate(losses)
    ]
    rows.insert(0, rows.pop(list(losses).index(leader)))
    return pd.DataFrame(rows)


def _next_trial(leader: Place, losses: Mapping[Place, float]) -> Place:
    if beyond := _beyond(leader, losses):
        return beyond[0]
    step = 0.5
    while not (untried := [place for place in _within(losses, step) if place not in losses]):
        step /= 2
    return min(untried, key=lambda place: _guess(place, losses))


def _beyond(place: Place, losses: Mapping[Place, float]) -> list[Place]:
    """The steps from `place` that leave the range of the trials so far."""
    steps = []
    for dial, tried in enumerate(zip(*losses, strict=True)):
        for value in (place[dial] - 1, place[dial] + 1):
            edge = min(tried) if value < place[dial] else max(tried)
            if place[dial] == edge:
                steps.append((*place[:dial], value, *place[dial + 1 :]))
    return steps


def _within(losses: Mapping[Place, float], step: float) -> list[Place]:
    inner = (
        [min(tried) + step * count for count in range(1, round((max(tried) - min(tried)) / step))]
        for tried in zip(*losses, strict=True)
    )
    return list(product(*inner))


def _guess(place: Place, losses: Mapping[Place, float]) -> float:
    """The mean rank of the trials around it. Unlike a loss, a rank is not swamped by one divergence."""
    weights = [math.dist(place, other) ** -4 for other in sorted(losses, key=losses.__getitem__)]
    return sum(rank * weight for rank, weight in enumerate(weights)) / sum(weights)
