"""The kernels of the sampler for tables, against autograd and closed forms."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.distributions import Categorical, MixtureSameFamily, Normal

from bdlsparse.method.backends.simd.tiles import aligned_zeros
from bdlsparse.method.backends.simd.vectors import TILE
from bdlsparse.method.likelihoods import COMPONENTS, SQUARED_ERROR_SHARE
from bdlsparse.tables.model import kernels
from bdlsparse.tables.model.sampler import BATCH, Batches


@given(st.integers(0, 999), st.floats(0.01, 0.5), st.floats(0.01, 2))
def test_the_mixtures_loss_and_gradient_are_pytorchs(seed, floor, variance):
    generator = torch.Generator().manual_seed(seed)
    outputs = torch.randn(3 * COMPONENTS, TILE, generator=generator)
    y = 3 * torch.randn(TILE, generator=generator)
    leaves = outputs.double().requires_grad_()
    centres, log_noise, logits = leaves.T.chunk(3, dim=1)
    mixture = MixtureSameFamily(Categorical(logits=logits), Normal(centres, log_noise.exp() + floor))
    nll, squares = -mixture.log_prob(y.double()).sum(), (mixture.mean - y).square().sum()
    ((1 - SQUARED_ERROR_SHARE) * nll + SQUARED_ERROR_SHARE * squares / (2 * variance)).backward()

    scratch, slopes = aligned_zeros(kernels.MIXTURE_SCRATCH), aligned_zeros(outputs.numel())
    scratch[-TILE:] = y
    found = kernels.mixture_loss(outputs.numpy().ravel(), floor, variance, scratch, slopes)
    assert found == pytest.approx((nll.item(), squares.item()), rel=1e-4)
    np.testing.assert_allclose(slopes.reshape(outputs.shape), leaves.grad, rtol=2e-3, atol=1e-3)


def test_the_step_samples_a_gaussian_posterior_whatever_its_curvature():
    """Each coordinate sees one observation of 2, so that its posterior is known."""
    random, precisions = np.random.default_rng(0), np.repeat([0, 3, 99], 200).astype(np.float32)
    coordinates = kernels.Coordinates(*(aligned_zeros(len(precisions)) for _ in range(3)))
    draws = []
    for step in range(4000):
        gradient = precisions * (coordinates.values - 2)
        kernels.move(coordinates, gradient, random.standard_normal(600, np.float32), 0.004, step)
        draws.append(coordinates.values.copy())
    for precision, values in zip((0, 3, 99), np.split(np.array(draws[1000:]), 3, axis=1), strict=True):
        deviation = (1 + precision) ** -0.5
        assert values.mean() == pytest.approx(2 * precision / (1 + precision), abs=0.05 * deviation)
        assert values.std() == pytest.approx(deviation, rel=0.15)  # the adapting rates widen it a little


@given(st.lists(st.integers(0, 9), min_size=2, max_size=30).filter(any))
def test_batches_hold_each_row_in_proportion_to_its_weight(weights):
    batches = Batches(len(weights), np.array(weights, float), np.random.default_rng(0))
    rows = np.concatenate([batches.take(3).ravel() for _ in range(200)])
    assert len(rows) == 600 * BATCH
    shares = np.bincount(rows, minlength=len(weights)) / len(rows)
    np.testing.assert_allclose(shares, np.array(weights) / sum(weights), atol=0.05)
