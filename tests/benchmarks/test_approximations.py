"""Each rival against its closed form, on logistic regression, whose posterior is nearly Gaussian."""

import pytest
import torch

import bdlsparse as bs
from bdlsparse.benchmarks.approximations import ivon, laplace, subspace, swag

CASES, PRIOR = 2_000, 20
MASK = {"layers.0.weight": torch.tensor([[1, 1, 0], [0, 0, 1]]).bool()}


@pytest.fixture(scope="module")
def data():
    random = torch.Generator().manual_seed(0)
    x = torch.randn(CASES, 3, generator=random) * torch.tensor([0.5, 1, 2])
    return bs.Split(x, (torch.rand(CASES, generator=random) < (0.2 * x.sum(dim=1)).sigmoid()).long())


@pytest.fixture(scope="module")
def peak(data):
    sgd = {"epochs": 200, "lr": 0.05, "weight_decay": PRIOR / CASES, "schedule": "one-cycle"}
    return bs.train_sgd(bs.MLP([3, 2], seed=0), data, mask=MASK, seed=0, **sgd)


@pytest.fixture(scope="module")
def iterates(data):
    chain = {"temperature": 0, "burn_in": 20, "samples": 20, "thin": 1, "lr": 0.1, "prior_precision": PRIOR}
    return bs.sample_sghmc(bs.MLP([3, 2], seed=0), data, mask=MASK, seed=0, **chain)


def total_loss(values, data):
    logits = torch.stack([data.x[:, :2] @ values[:2], data.x[:, 2] * values[2]], dim=1) + values[3:]
    return torch.nn.functional.cross_entropy(logits, data.y, reduction="sum")


def hessian_at(values, data):
    return torch.autograd.functional.hessian(lambda each: total_loss(each, data), values)


def whitened(samples, precision):
    """The identity, if that is their precision."""
    return (samples @ torch.linalg.cholesky(precision)).T.cov()


def test_swag_has_half_the_covariance_and_half_its_diagonal(iterates):
    covariance = iterates.values.T.cov()
    wanted = 0.3 * (covariance + covariance.diag().diag()) / 2
    found = swag(iterates, temperature=0.3, samples=20_000).values
    assert torch.allclose(whitened(found, wanted.inverse()), torch.eye(5), atol=0.04)
    assert torch.allclose(found.mean(dim=0), iterates.values.mean(dim=0), atol=0.002)


def test_laplace_has_the_hessians_precision_and_leaves_the_rest(peak, data):
    found = laplace(peak, data, prior_precision=PRIOR, samples=20_000).values
    precision = hessian_at(peak.values[0], data)[:3, :3] + PRIOR * torch.eye(3)
    assert torch.allclose(whitened(found[:, :3], precision), torch.eye(3), atol=0.12)
    assert (found[:, 3:] == peak.values[0, 3:]).all()


def test_ivon_finds_the_mean_field_optimum(peak, data):
    start = bs.train_sgd(bs.MLP([3, 2], seed=1), data, mask=MASK, epochs=1, lr=1e-6, seed=0)
    found = ivon(start, data, epochs=400, lr=0.02, prior_precision=PRIOR, samples=5_000).values
    spreads = (hessian_at(peak.values[0], data).diag() + PRIOR).rsqrt()
    assert ((found.mean(dim=0) - peak.values[0]).abs() < 0.3 * spreads).all()
    assert torch.allclose(found.std(dim=0), spreads, rtol=0.15)


def test_subspace_inference_has_the_prior_times_the_tempered_likelihood(iterates, data):
    mean = iterates.values.mean(dim=0)
    variances, axes = torch.linalg.eigh(iterates.values.T.cov())
    variances, axes = variances[-2:], axes[:, -2:]
    found = subspace(iterates, data, temperature=0.5, rank=2, samples=1_500).values - mean
    precision = axes.T @ hessian_at(mean, data) @ axes / 0.5 + (1 / variances).diag()
    assert torch.allclose(whitened(found @ axes, precision), torch.eye(2), atol=0.15)
    assert torch.allclose(found @ axes @ axes.T, found, atol=1e-4)


def test_what_a_rival_cannot_take_is_refused(peak, data):
    with pytest.raises(ValueError, match="no spread"):
        swag(peak)
    other = bs.train_sgd(torch.nn.Linear(3, 2), data, epochs=1, seed=0)
    with pytest.raises(ValueError, match="only for a bs.MLP"):
        laplace(other, data, prior_precision=1)
