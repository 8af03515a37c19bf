"""How well chains mix: autocorrelation, effective sample size and R-hat."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from .common.checks import check_count
from .data.split import as_tensor
from .posterior.chain import Chain

Draws = Tensor | Chain | Sequence[Chain]

# Pyro's ESS builds a samples × samples table for each quantity.
_TABLE_ENTRIES_AT_ONCE = 2**22


def acf(series: Tensor, max_lag: int | None = None) -> Tensor:
    """The autocorrelation of a series at lags 0 to `max_lag` (by default all). NaN for a constant series.

    This is the usual estimator, which divides by the length of the series at every lag.
    """
    series = as_tensor(series).double()
    if series.ndim != 1 or len(series) < 2:
        raise ValueError(f"Expected a series of at least 2 values, got shape {tuple(series.shape)}.")
    max_lag = len(series) - 1 if max_lag is None else max_lag
    check_count("max_lag", max_lag, minimum=0)
    if max_lag >= len(series):
        raise ValueError(f"max_lag must be below the series' length, {len(series)}, not {max_lag}.")
    centred = series - series[0]  # makes a constant series exactly zero
    power = torch.fft.rfft(centred - centred.mean(), 2 * len(series)).abs().square()
    covariance = torch.fft.irfft(power)[: max_lag + 1]
    return covariance / covariance[0]


def ess(draws: Draws) -> Tensor:
    """Pyro's effective sample size of each quantity; NaN for one that never changes.

    `draws` is a tensor shaped (chains, samples, ...), or chains that share one mask, which stand for
    their active parameters. On short chains the estimate is noisy, and can exceed the number of samples.
    """
    from pyro.ops.stats import effective_sample_size

    return _by_chunks(effective_sample_size, draws)


def rhat(draws: Draws) -> Tensor:
    """Pyro's split R-hat of each quantity: near 1 when all half-chains agree. It takes what `ess` takes."""
    from pyro.ops.stats import split_gelman_rubin

    return _by_chunks(split_gelman_rubin, draws)


def _by_chunks(statistic: Callable[[Tensor], Tensor], draws: Draws) -> Tensor:
    stacked = _stacked(draws)
    if stacked.ndim < 2 or stacked.shape[1] < 4:
        raise ValueError(
            f"Need draws shaped (chains, samples, ...) with 4 or more samples, got {tuple(stacked.shape)}. "
            "For the draws of one chain, pass draws[None]."
        )
    chains, samples, *shape = stacked.shape
    results = []
    for chunk in stacked.reshape(chains, samples, -1).split(_TABLE_ENTRIES_AT_ONCE // samples**2 + 1, dim=2):
        # Pyro gives NaN for a constant, and that one NaN would spread to all the other quantities.
        varies = (chunk != chunk[:1, :1]).flatten(0, 1).any(dim=0) & chunk.isfinite().flatten(0, 1).all(dim=0)
        result = torch.full(varies.shape, torch.nan, dtype=torch.float64, device=chunk.device)
        if varies.any():
            result[varies] = statistic(chunk[..., varies].double())
        results.append(result)
    return torch.cat(results).reshape(shape)


def _stacked(draws: Draws) -> Tensor:
    if isinstance(draws, Chain):
        return draws.values[None]
    if not (isinstance(draws, Sequence) and draws and isinstance(draws[0], Chain)):
        return as_tensor(draws)
    if len({chain.support.digest for chain in draws}) > 1:
        raise ValueError(
            "These chains have different masks, so their weights do not correspond. Use one mask."
        )
    if len({len(chain) for chain in draws}) > 1:
        raise ValueError("These chains differ in length. Cut them to one length with chain.first(samples).")
    return torch.stack([chain.values for chain in draws])
