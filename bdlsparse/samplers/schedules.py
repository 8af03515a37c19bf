"""Learning rates as a share of the highest, after the share `done` of a run or cycle."""

import math

ONE_CYCLE_RISE = 0.25  # the share of the run over which the rate climbs
ONE_CYCLE_START = 0.04


def cosine(done: float) -> float:
    return (1 + math.cos(math.pi * done)) / 2


def one_cycle(done: float) -> float:
    rising = ONE_CYCLE_START + (1 - ONE_CYCLE_START) * done / ONE_CYCLE_RISE
    return min(rising, (1 - done) / (1 - ONE_CYCLE_RISE))


def place_in_cycle(epoch: int, burn_in: int, samples: int, thin: int, cycles: int) -> tuple[int, int, int]:
    """The epoch's number within its cycle, and that cycle's epochs of burn-in and in all.

    The cycles share the burn-in and the samples as evenly as they can.
    """
    for cycle in range(cycles):
        own_burn_in, own_samples = (
            n * (cycle + 1) // cycles - n * cycle // cycles for n in (burn_in, samples)
        )
        length = own_burn_in + own_samples * thin
        if epoch < length or cycle == cycles - 1:
            break
        epoch -= length
    return epoch, own_burn_in, length
