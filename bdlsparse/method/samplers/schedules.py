"""Learning rates as a share of the highest, after the share `done` of a run or cycle."""

import math
from typing import NamedTuple

ONE_CYCLE_RISE = 0.25  # the share of the run over which the learning rate climbs
ONE_CYCLE_START = 0.04


def cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


def one_cycle(done: float) -> float:
    rising = ONE_CYCLE_START + (1 - ONE_CYCLE_START) * done / ONE_CYCLE_RISE
    return min(rising, (1 - done) / (1 - ONE_CYCLE_RISE))


class Place(NamedTuple):
    """An epoch's number within its cycle, and that cycle's epochs of burn-in and in all."""

    epoch: int
    burn_in: int
    length: int


def place_in_cycle(epoch: int, burn_in: int, samples: int, thin: int, cycles: int) -> Place:
    """The cycles share the burn-in and the samples as evenly as they can."""

    def share(total: int, cycle: int) -> int:
        return total * (cycle + 1) // cycles - total * cycle // cycles

    for cycle in range(cycles):
        length = share(burn_in, cycle) + share(samples, cycle) * thin
        if epoch < length or cycle == cycles - 1:
            break
        epoch -= length
    return Place(epoch, share(burn_in, cycle), length)
