"""From data to a posterior: a chain in each of several random masks."""

from concurrent.futures import CancelledError, ThreadPoolExecutor, wait
from dataclasses import replace
from functools import partial
from threading import Event
from typing import Any

import joblib
import numpy as np
import pandas as pd
import torch

from ...method.common.progress import progress_bar
from ...method.common.seeding import derive_seed, resolve_seed
from ...method.data.split import Data, Split, stratified_choice
from ...method.data.tensors import check_finite
from ...method.data.warnings_and_limits import notify
from ...method.likelihoods import noise_floor_for
from ...method.metrics import nll
from ...method.posterior.chain import Chain
from ...method.posterior.ensemble import Ensemble
from ...method.posterior.totals import with_matching_total
from ...method.posterior.uncertainty import sharpened
from ...method.training.cases import standardised_labels, usable_cases
from .kernels import CLASSES, Rows
from .network import draw_network
from .plan import MANY_CLASSES, Plan, plan_for
from .sampler import Batches, run_chain

ROWS_FOR_VARIANCES, ROWS_FOR_CALIBRATING = 2_000, 5_000
EXPONENTS = np.linspace(1, 2.5, 16).tolist()
HELD_OUT = 0.15  # the share of the rows by which a trial fit calibrates many classes


def fit_posterior(
    data: Data,
    *,
    max_kilobytes: float | None = None,
    effort: float = 1.0,
    sample_weight: Any = None,
    n_jobs: int | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> Ensemble:
    """A posterior for `data.train`, from what `load_data` gives. The estimators call this.

    >>> x = torch.randn(100, 2, generator=torch.Generator().manual_seed(0)).numpy()
    >>> data = bs.load_data((x, x[:, 0] > 0))
    >>> posterior = fit_posterior(data, effort=0.2, seed=0)
    >>> bs.accuracy(posterior.predict(data.test.x), data.test.y) > 0.8
    True

    Args:
        max_kilobytes: the flash that the posterior may take as a C file, in thousands of bytes.
        effort: multiplies the length of every chain.
        sample_weight: how much each training row counts. Only the ratios between the weights matter.
        n_jobs: how many of the four chains run at once; by default one, and -1 is one for each core. It
            changes no result.
    """
    if not isinstance(data, Data):
        raise TypeError(f"Expected what load_data gives, not {type(data).__name__}.")
    train = Split(data.train.x.float().cpu(), data.train.y.cpu(), target=data.train.target)
    check_finite(train.x)
    weights = None if sample_weight is None else checked_weights(sample_weight, len(train))
    if not (is_usable := usable_cases(train)).all():
        train = train.select(is_usable)
        weights = None if weights is None else weights[is_usable.numpy()]
    _warn_of_copies(train)
    plan = plan_for(replace(data, train=train), max_kilobytes, effort)
    run = partial(_run_chains, plan, seed=resolve_seed(seed), n_jobs=n_jobs, progress=progress)
    chains = run(train, weights)
    if train.target:
        chains = with_matching_total(chains, train, weights)
    elif len(data.classes) > MANY_CLASSES and train.y.bincount().max() > 1:
        is_held = stratified_choice(train.y, HELD_OUT, seed=0)
        trial = run(train.select(~is_held), None if weights is None else weights[~is_held.numpy()])
        exponent = _best_exponent(Ensemble(trial), train.select(is_held))
        chains = [replace(chain, exponent=exponent) for chain in chains]
    return Ensemble(chains, data=data)


def _best_exponent(trial: Ensemble, held_out: Split) -> float:
    """Temperature scaling of the mean probabilities (not the sampler's temperature).

    With few rows for each of many classes, the samples disagree more than their errors warrant, and their
    mean is too timid.
    """
    some = held_out.balanced_subset(min(ROWS_FOR_CALIBRATING, len(held_out)))
    probs = trial.predict(some.x).double().clamp(min=1e-30)
    return min(EXPONENTS, key=lambda exponent: nll(sharpened(probs, exponent), some.y))


def checked_weights(sample_weight: Any, rows: int) -> np.ndarray:
    weights = np.asarray(sample_weight, dtype=float)
    if weights.shape != (rows,):
        raise ValueError(
            f"sample_weight has shape {weights.shape}. Pass one number for each of {rows:,} rows."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0):
        raise ValueError("sample_weight has a negative or missing number. Give such a row a weight of 0.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero. Give some rows a weight above zero.")
    return weights / weights.max()


def _warn_of_copies(train: Split) -> None:
    """Copies pass for independent evidence. But in a table of few categories, equal rows are natural."""
    direction = np.random.default_rng(0).normal(size=train.x[0].numel()).astype(np.float32)
    inputs = np.einsum("ij,j->i", train.x.flatten(1).numpy(), direction)  # equal rows get equal numbers
    distinct = len(pd.DataFrame({"x": inputs, "y": train.y.numpy()}).drop_duplicates())
    if distinct <= 0.6 * len(train) and len(np.unique(inputs)) >= 0.9 * distinct > 20:
        notify(
            "training data",
            f"only {distinct:,} of the {len(train):,} rows differ. If the others are copies, as from a "
            "faulty join, remove them: they make the predictions too confident.",
        )


def _rows(plan: Plan, train: Split, weights: np.ndarray | None) -> Rows:
    y = standardised_labels(train, torch.float32)
    # Unequal weights leave the rows worth as much as fewer equal ones (Kish's effective size).
    count = len(train) if weights is None else weights.sum() ** 2 / (weights**2).sum()
    floor = noise_floor_for(y) if train.target else CLASSES
    features = (tensor.numpy() for tensor in plan.features.tensors().values())
    x = train.x.contiguous().numpy().reshape(-1)
    return Rows(x, y.float().contiguous().numpy(), plan.features.inputs, float(count), floor, *features)


def _run_chains(
    plan: Plan, train: Split, weights: np.ndarray | None, *, seed: int, n_jobs: int | None, progress: bool
) -> list[Chain]:
    rows = _rows(plan, train, weights)
    target = train.target and replace(train.target, noise_floor=rows.noise_floor)
    some = train.x[:: len(train) // ROWS_FOR_VARIANCES + 1]
    variances = plan.features(some).numpy().var(axis=0, dtype=float) + 1e-6
    stopped = Event()

    def after_steps(steps: int) -> None:
        if stopped.is_set():
            raise CancelledError
        bar.update(steps)

    def run(index: int) -> Chain:
        chain_seed = derive_seed(seed, "chain", index)
        random = np.random.default_rng(chain_seed)
        network = draw_network(plan, variances, random)
        return run_chain(plan, network, rows, Batches(len(train), weights, random), chain_seed, after_steps)

    # The kernels release Python's lock, so threads run side by side, and this one is free to hear a Ctrl-C.
    with (
        progress_bar("SGHMC", plan.chains * plan.steps, show=progress, unit="step") as bar,
        ThreadPoolExecutor(joblib.effective_n_jobs(n_jobs)) as pool,
    ):
        try:
            chains = [pool.submit(run, index) for index in range(plan.chains)]
            while wait(chains, timeout=0.1).not_done:  # a wait with no end can miss a Ctrl-C
                pass
            return [replace(chain.result(), target=target, features=plan.features) for chain in chains]
        finally:
            stopped.set()
