"""How well chains mix: autocorrelation, effective sample size and R-hat."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from .common.checks import check_choice, check_count
from .common.progress import progress_bar
from .data.tensors import as_tensor
from .posterior.chain import Chain

Draws = Tensor | Chain | Sequence[Chain]

# Pyro's ESS builds a samples × samples table for each quantity.
_TABLE_ENTRIES_AT_ONCE = 2**22
_FEWEST_SAMPLES = 10  # with fewer, ArviZ returns its upper bound, whatever the draws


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


def ess(draws: Draws, method: str = "bulk") -> Tensor:
    """The effective sample size of each quantity; NaN for one that stands still in any chain.

    >>> independent = torch.randn(4, 500, generator=torch.Generator().manual_seed(0))
    >>> 1_500 < bs.ess(independent).item() < 2_500
    True

    Args:
        draws: a tensor shaped (chains, samples, ...), or chains that share one mask, which stand for
            their active parameters. ArviZ takes them one by one, so a dense MLP200 takes about a minute.
        method: "bulk" or "tail" (the 5% and 95% quantiles), as Vehtari et al. (2021) define them on ranks;
            or "pyro", the paper's estimator, which on short chains can be huge or negative.
    """
    check_choice("method", method, ["bulk", "tail", "pyro"])
    if method == "pyro":
        from pyro.ops.stats import effective_sample_size

        return _by_chunks(effective_sample_size, draws, if_stuck=torch.nan)
    from arviz_stats.base import array_stats

    def estimate(chunk: Tensor) -> np.ndarray:
        if chunk.shape[1] < _FEWEST_SAMPLES:
            message = f"An ESS takes {_FEWEST_SAMPLES} samples a chain. With fewer, each chain counts as one."
            warnings.warn(message, stacklevel=4)
            return np.full(chunk.shape[2], float(len(chunk)))
        if method == "tail":
            return array_stats.ess(chunk.numpy(), 0, 1, method="tail", prob=(0.05, 0.95))
        return array_stats.ess(_normal_scores(_halves(chunk)), 0, 1, method="identity")

    return _by_chunks(estimate, draws, if_stuck=torch.nan)


def rhat(draws: Draws, method: str = "rank") -> Tensor:
    """The split R-hat of each quantity: near 1 when all half-chains agree. It takes the draws of `ess`.

    "rank" is the larger of Vehtari et al.'s bulk and folded R-hat, and "pyro" the plain one. It is NaN for
    a constant, and infinite for another quantity that stands still in some chain.
    """
    check_choice("method", method, ["rank", "pyro"])
    if method == "pyro":
        from pyro.ops.stats import split_gelman_rubin

        return _by_chunks(split_gelman_rubin, draws, if_stuck=torch.inf)
    from arviz_stats.base import array_stats

    def of_ranks(halves: np.ndarray) -> np.ndarray:
        scores = _normal_scores(halves)
        if scores.shape[1] >= 4:
            return array_stats.rhat(scores, 0, 1, method="identity")
        from pyro.ops.stats import gelman_rubin  # the same formula, for halves that ArviZ finds too short

        return gelman_rubin(torch.from_numpy(scores)).numpy()

    def estimate(chunk: Tensor) -> np.ndarray:
        halves = _halves(chunk)
        with np.errstate(divide="ignore", invalid="ignore"):  # two values fold onto one
            return np.fmax(of_ranks(halves), of_ranks(abs(halves - np.median(halves, axis=(0, 1)))))

    return _by_chunks(estimate, draws, if_stuck=torch.inf)


# ArviZ would split and rank each quantity by itself, which is most of its time, and refuses a lone chain.
def _halves(chunk: Tensor) -> np.ndarray:
    half = chunk.shape[1] // 2
    return torch.cat([chunk[:, :half], chunk[:, -half:]]).numpy()


def _normal_scores(draws: np.ndarray) -> np.ndarray:
    from scipy import special, stats

    ranks = stats.rankdata(draws.reshape(-1, draws.shape[2]), axis=0)
    return special.ndtri((ranks - 3 / 8) / (len(ranks) + 1 / 4)).reshape(draws.shape)


def _by_chunks(statistic: Callable[[Tensor], Tensor | np.ndarray], draws: Draws, if_stuck: float) -> Tensor:
    stacked = _stacked(draws).detach()
    if stacked.ndim < 2 or stacked.shape[1] < 4:
        raise ValueError(
            f"Need draws shaped (chains, samples, ...) with 4 or more samples, got {tuple(stacked.shape)}. "
            "For the draws of one chain, pass draws[None]."
        )
    chains, samples, *shape = stacked.shape
    columns, results = stacked.reshape(chains, samples, -1), []
    with progress_bar("Diagnostics", columns.shape[2]) as bar:
        for chunk in columns.cpu().split(_TABLE_ENTRIES_AT_ONCE // samples**2 + 1, dim=2):
            varies = (chunk != chunk[:1, :1]).flatten(0, 1).any(dim=0) & chunk.isfinite().all(dim=(0, 1))
            moves = varies & (chunk != chunk[:, :1]).any(dim=1).all(dim=0)
            result = torch.where(varies, if_stuck, torch.nan).double()
            if moves.any():
                result[moves] = torch.as_tensor(statistic(chunk[..., moves].double()))
            results.append(result)
            bar.update(len(result))
    return torch.cat(results).reshape(shape).to(stacked.device)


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
