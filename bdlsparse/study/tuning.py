"""The one search for hyperparameters. It gives every method the same number of trials."""

import math
from collections.abc import Callable, Mapping
from itertools import product

import pandas as pd

from ..method.common.checks import check_count, check_number

Place = tuple[float, ...]  # for each hyperparameter, the steps from its first value


def search(
    loss: Callable[[dict[str, float]], float],
    dials: Mapping[str, tuple[float, float]],
    trials: int,
    tolerance: float = 5e-4,
) -> pd.DataFrame:
    """Try `trials` sets of hyperparameters, and return a row for each, with its `loss`. The best comes first.

    This is a compass search, so it has no grid to fall off. It tries the neighbours of the best set so far,
    each a step lower or higher in one hyperparameter, and moves to the first that is better. When no
    neighbour is better, it halves the step.

    >>> tried = search(lambda each: abs(each["lr"] - 0.4), {"lr": (0.1, 2)}, trials=5)
    >>> tried["lr"].tolist()
    [0.4, 0.1, 0.05, 0.2, 0.8]

    Args:
        dials: each hyperparameter's first value, and the factor of a step, as in `{"lr": (0.1, 2)}`. The
            search varies them in this order, so put the one that matters most first.
        tolerance: what a trial must gain to count as better, so that no trials are spent on a plateau.

    Returns:
        The rows also have the `trial`'s number, and `at_edge`: whether it lacks a lower or a higher
        neighbour in some hyperparameter. If the best one does, the trials ended before the search settled.
    """
    check_count("trials", trials)
    if not dials:
        raise ValueError('There is nothing to search. Pass hyperparameters such as {"lr": (0.1, 2)}.')
    for name, (first, factor) in dials.items():
        check_number(f"The first value of {name}", first, positive=True)
        check_number(f"The factor of {name}, less one,", factor - 1, positive=True)

    def values_at(place: Place) -> dict[str, float]:
        values = (first * factor**steps for (first, factor), steps in zip(dials.values(), place, strict=True))
        return {name: float(f"{value:.4g}") for name, value in zip(dials, values, strict=True)}

    def loss_at(place: Place) -> float:
        found = loss(values_at(place))
        return found if math.isfinite(found) else math.inf

    best, step = (0.0,) * len(dials), 1.0
    losses = {best: loss_at(best)}
    directions = list(product(range(len(dials)), (-1, 1)))
    while len(losses) < trials:
        neighbours = {_moved(best, axis, sign * step): (axis, sign) for axis, sign in directions}
        place = next((each for each in neighbours if each not in losses), None)
        if place is None:
            step /= 2
            continue
        losses[place] = loss_at(place)
        if losses[place] < losses[best] - tolerance:
            # Go on in the direction that helped. If that fails, try first what has waited longest.
            turn = directions.index(neighbours[place])
            best, directions = place, directions[turn:] + directions[:turn]
    rows = [
        values_at(place) | {"loss": losses[place], "trial": trial, "at_edge": _is_at_edge(place, losses)}
        for trial, place in enumerate(losses)
    ]
    rows.insert(0, rows.pop(list(losses).index(best)))
    return pd.DataFrame(rows)


def _moved(place: Place, axis: int, steps: float) -> Place:
    return (*place[:axis], place[axis] + steps, *place[axis + 1 :])


def _is_at_edge(place: Place, losses: Mapping[Place, float]) -> bool:
    for axis, value in enumerate(place):
        # A trial counts as in line if the other hyperparameters differ by less than a step.
        apart = {other: math.dist(place, _moved(other, axis, value - other[axis])) for other in losses}
        in_line = [other[axis] for other in losses if apart[other] < 1]
        if value in (min(in_line), max(in_line)):
            return True
    return False
