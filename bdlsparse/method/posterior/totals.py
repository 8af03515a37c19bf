"""Making a regression's predicted means add up to the observed total.

Least squares does that by itself. A fit on the log scale does not, and nor does one whose noise varies: if
the noise is skewed, their means can be off by a large factor.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ..data.split import Split
from .chain import Chain
from .ensemble import Ensemble

MOST_SAMPLES = 16  # more would cost time, and hardly move the total


def with_matching_total(
    chains: Sequence[Chain], train: Split, weights: np.ndarray | None = None
) -> list[Chain]:
    """The chains, with the `correction` of their target set from the training rows."""
    from scipy.optimize import brentq

    target = chains[0].target
    assert target
    unbounded = replace(target, lowest=None, highest=None, correction=0.0)
    every = math.ceil(sum(map(len, chains)) / MOST_SAMPLES)
    ensemble = Ensemble(replace(chain[::every], target=unbounded) for chain in chains)
    means = ensemble.predict(train.x).cpu().numpy()
    observed = np.average(train.y.double().cpu().numpy(), weights=weights)

    def excess(correction: float) -> float:
        if target.shift is None:
            corrected = means + correction
        else:
            corrected = (means + target.shift) * math.exp(correction) - target.shift
        return float(np.average(corrected.clip(*target.bounds), weights=weights) - observed)

    reach = 200.0 if target.shift is not None else float(abs(means - observed).max()) + target.deviation
    correction = brentq(excess, -reach, reach, xtol=1e-9 * target.deviation, maxiter=500)
    return [replace(chain, target=replace(target, correction=correction)) for chain in chains]
