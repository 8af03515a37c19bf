"""Noise that depends on the input, and the log scale, against autograd, SciPy and known noise."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from toys import numbers

import bdlsparse as bs
from bdlsparse.method.full_batch.mclmc import MCLMCSettings, MicrocanonicalRun
from bdlsparse.method.likelihoods import Heteroscedastic


def fan(cases, seed=0):
    """A line whose noise grows from 0.1 to 0.74."""
    generator = torch.Generator().manual_seed(seed)
    x = 2 * torch.rand(cases, generator=generator) - 1
    y = 2 * x + 0.1 * (x + 1).exp() * torch.randn(cases, generator=generator)
    return bs.Split(x[:, None], y, target=bs.Target.of(y))


@given(st.lists(st.integers(2, 40), max_size=2), st.integers(2, 150), st.sampled_from([0.3, 1.5]))
def test_the_kernels_gradient_is_autograds_with_wild_cases_too(hidden, cases, scale):
    train, model = numbers(cases), bs.MLP([12, *hidden, 2], seed=0)
    ours, plain = (
        MicrocanonicalRun(model, train, MCLMCSettings(), mask={}, seed=0, backend=backend)
        for backend in ("sparse", "torch")
    )
    position = scale * ours.start.double().numpy()
    (energy, gradient), expected = (run.potential_and_gradient(position) for run in (ours, plain))
    assert energy == pytest.approx(expected[0], rel=1e-4, abs=1e-3)
    np.testing.assert_allclose(gradient, expected[1], atol=2e-3 * abs(expected[1]).max())


def test_the_loss_is_a_normals_within_ten_deviations():
    outputs, y = torch.tensor([[0.3, -1.0], [-2.0, 0.5]]), torch.tensor([3.0, 1.0])
    likelihood = Heteroscedastic(bs.Target(), floor=0)
    expected = -stats.norm(outputs[:, 0], outputs[:, 1].exp()).logpdf(y).mean()
    assert likelihood.nll(float(likelihood.loss(outputs, y)), 1) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("sample", "options"),
    [
        (bs.sample_sghmc, {}),
        (bs.sample_sghmc, {"backend": "torch", "burn_in": 20, "samples": 20}),
        (bs.sample_sgld, {}),
        (bs.sample_hmc, {"warmup": 20, "samples": 20, "length": 0.05}),
        (bs.sample_mclmc, {"warmup": 1000, "thin": 20}),
    ],
)
def test_every_sampler_finds_how_the_noise_grows(sample, options, tmp_path):
    train, model, x = fan(1500), bs.MLP([1, 16, 2], seed=0), torch.tensor([[-0.8], [0.0], [0.8]])
    bs.train_sgd(model, train, seed=0, backend="sparse")
    bs.Ensemble(sample(model, train, seed=0, **{"backend": "sparse"} | options)).save(tmp_path / "p")
    found = bs.Ensemble.load(tmp_path / "p").uncertainty(x)
    np.testing.assert_allclose(found.aleatoric, 0.1 * (x[:, 0] + 1).exp(), rtol=0.2)
    np.testing.assert_allclose(found.mean, 2 * x[:, 0], atol=0.15)


def test_ties_do_not_take_the_noise_to_zero():
    x = torch.linspace(-1, 1, 400)[:, None]
    grades = (x[:, 0] > 0).double() + 3
    train = bs.Split(x, grades, target=bs.Target.of(grades))
    chain = bs.sample_mclmc(bs.MLP([1, 16, 2], seed=0), train, warmup=2000, thin=10, seed=0)
    assert bs.Ensemble(chain).uncertainty(x).aleatoric.min() > 0.7 * 12**-0.5  # that of rounding


@given(st.sampled_from([0.0, 1.0]), st.floats(0.05, 0.99), st.integers(0, 99))
def test_on_the_log_scale_it_is_a_mixture_of_log_normals(shift, level, seed):
    random = np.random.default_rng(seed)
    medians, noise = np.exp(random.normal(2, 1, (4, 1))), random.uniform(0.1, 0.8, (4, 1))
    prediction = bs.Predictive(torch.tensor(medians - shift), torch.tensor(noise), bs.Target(shift=shift))
    each = stats.lognorm(noise, -shift, medians)
    low, high = (float(end) for end in prediction.interval(level))
    np.testing.assert_allclose([each.cdf(low).mean(), each.sf(high).mean()], (1 - level) / 2, atol=1e-6)
    assert prediction.log_density([high]).exp() == pytest.approx(each.pdf(high).mean())
    assert prediction.log_density([-2.0]) == -np.inf
    one = bs.Predictive(prediction.means[:1], prediction.noise[:1], prediction.target)
    np.testing.assert_allclose([one.mean, one.total], [each.mean()[0], each.std()[0]])


def test_the_density_integrates_to_one_and_is_what_the_trace_monitors():
    x, y = fan(300).x, fan(300).y.exp()
    train = bs.Split(x, y, target=bs.Target.of(y))
    chain = bs.sample_mclmc(bs.MLP([1, 8, 2], seed=0), train, warmup=500, samples=2, monitor=train, seed=0)
    last = bs.Ensemble(chain[-1])
    assert chain.trace["inll"].iloc[-1] == pytest.approx(-bs.log_likelihood(last.uncertainty(x), y), abs=0.02)
    grid = torch.logspace(-3, 3, 2000, dtype=torch.float64)
    density = last.uncertainty(torch.zeros(2000, 1)).log_density(grid).exp()
    assert integrate.trapezoid(density, grid) == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("values", "shift", "bounds"),
    [
        (stats.lognorm(1), 0, (0, np.inf)),
        (stats.nbinom(2, 0.02), None, (0, np.inf)),  # skewed, but its logarithms are too
        (stats.poisson(0.7), None, (0, np.inf)),  # too many zeros for the log scale
        (stats.norm(50, 5), None, (-np.inf, np.inf)),
        (stats.uniform(0.1, 20), None, (-np.inf, np.inf)),  # as a trend is, before it crosses zero
        (stats.expon(-1), None, (-np.inf, np.inf)),
        (stats.weibull_max(1), None, (-np.inf, 0)),
        (stats.beta(0.5, 0.5), None, (0, 1)),
        (stats.beta(5, 1), None, (-np.inf, 1)),
    ],
)
def test_the_scale_and_the_bounds_follow_the_values(values, shift, bounds):
    target = bs.Target.of(torch.tensor(values.rvs(500, random_state=0)))
    assert (target.shift, target.bounds) == (shift, bounds)


@pytest.mark.parametrize(
    ("options", "message"), [({"scale": "log"}, "has no log"), ({"bounds": (0, None)}, "Widen the bounds")]
)
def test_a_scale_or_bound_that_the_values_break_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bs.Target.of(torch.tensor([-1.0, 2.0]), **options)


@pytest.mark.parametrize("odd", [0.0, -1.0])
def test_a_test_value_is_never_ruled_out(odd, tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 100))
    y = np.append(np.exp(y[:-1]), odd)
    np.savez(tmp_path / "d.npz", x_train=x[:80, None], y_train=y[:80], x_test=x[80:, None], y_test=y[80:])
    test = bs.load_data(tmp_path / "d.npz", task="regression").test
    assert test.target.standardised(test.y).isfinite().all()
    assert test.target.bounds[0] <= odd
