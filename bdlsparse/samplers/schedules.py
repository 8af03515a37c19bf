"""Learning rates as a share of the highest, after the share `done` of a run or cycle."""

import math

ONE_CYCLE_RISE = 0.25  # the share of the run over which the rate climbs
ONE_CYCLE_START = 0.04


def cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


def one_cycle(done: float) -> float:
    rising = ONE_CYCLE_START + (1 - ONE_CYCLE_START) * done / ONE_CYCLE_RISE
    return min(rising, (1 - done) / (1 - ONE_CYCLE_RISE))
