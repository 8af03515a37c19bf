"""Regression, against the closed form of Bayesian linear regression and against PyTorch."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import mean_pinball_loss
from torch import nn
from toys import cases, chain_of, mlp, numbers

import bdlsparse as bs
from bdlsparse.cli import main
from bdlsparse.method.likelihoods import NOISE_SHAPE
from bdlsparse.method.samplers.defaults import noise_prior_for

PRIOR = 30.0  # tight enough to pull the weights well away from least squares


def exact_posterior(train, new, temperature):
    """Given the noise the weights are Gaussian, so one sum over its values gives every moment."""
    x, new = (np.c_[each.double().numpy(), np.ones(len(each))] for each in (train.x, new))
    y = (train.y.numpy() - train.target.mean) / train.target.deviation
    logs, means, variances, precisions = [], [], [], np.geomspace(0.05, 200, 600)
    for tau in precisions:
        curvature = tau * x.T @ x + PRIOR * np.eye(x.shape[1])
        best = np.linalg.solve(curvature, tau * x.T @ y)
        energy = tau * (noise_prior_for(len(y)) + ((y - x @ best) ** 2).sum() / 2) + PRIOR * best @ best / 2
        energy -= (NOISE_SHAPE + len(y) / 2) * np.log(tau)
        logs.append(-energy / temperature - np.linalg.slogdet(curvature)[1] / 2)
        means.append(new @ best)
        variances.append(temperature * np.diag(new @ np.linalg.solve(curvature, new.T)))
    weights, means = np.exp(logs - max(logs)), np.array(means)
    weights /= weights.sum()
    mean, scale = weights @ means, train.target.deviation
    epistemic = np.sqrt(weights @ (variances + (means - mean) ** 2))
    return mean * scale + train.target.mean, epistemic * scale, np.sqrt(weights @ (1 / precisions)) * scale


SAMPLERS = {
    "SGHMC": lambda *args, **more: bs.sample_sghmc(
        *args, lr=0.1, friction=0.3, burn_in=50, samples=2500, **more
    ),
    "SGLD": lambda *args, **more: bs.sample_sgld(*args, lr=0.08, burn_in=50, samples=4000, **more),
    "HMC": lambda *args, **more: bs.sample_hmc(*args, warmup=40, samples=500, length=0.17, **more),
    "MCLMC": lambda *args, **more: bs.sample_mclmc(*args, warmup=1000, samples=1000, thin=10, **more),
}


@pytest.mark.parametrize(
    ("sampler", "backend", "temperature"),
    [
        ("SGHMC", "sparse", 1),
        ("SGHMC", "torch", 0.5),
        ("SGLD", "sparse", 1),
        ("HMC", "sparse", 1),
        ("MCLMC", "sparse", 1),
    ],
)
def test_a_linear_model_has_the_exact_posterior(sampler, backend, temperature):
    train, new, model = numbers(40, 2), 2 * numbers(5, 2, seed=1).x, bs.MLP([2, 1], seed=0)
    options = {"prior_precision": PRIOR, "temperature": temperature, "seed": 0, "backend": backend}
    found = bs.Ensemble(SAMPLERS[sampler](model, train, progress=False, **options)).uncertainty(new)
    mean, epistemic, aleatoric = exact_posterior(train, new, temperature)
    assert (abs(found.mean.numpy() - mean) < 0.25 * epistemic).all()
    np.testing.assert_allclose(found.epistemic, epistemic, rtol=0.13)
    np.testing.assert_allclose(found.aleatoric, aleatoric, rtol=0.04)


@given(st.lists(st.integers(1, 40), max_size=2), st.sampled_from([0, 0.6]), st.integers(1, 150))
def test_the_kernels_train_and_predict_as_pytorch_does(hidden, sparsity, batch_size):
    train, model = numbers(100), bs.MLP([12, *hidden, 1], seed=0)
    options = {"data": train, "temperature": 0, "lr": 1e-4, "batch_size": batch_size, "samples": 7}
    mask = bs.random_layerwise_mask(model, sparsity * (min(hidden, default=9) > 1), seed=0)
    ours, plain = (
        bs.sample_sghmc(model, mask=mask, burn_in=0, seed=0, backend=backend, **options)
        for backend in ("sparse", "torch")
    )
    torch.testing.assert_close(ours.values, plain.values, atol=1e-4, rtol=1e-3)
    torch.testing.assert_close(ours.noise, plain.noise, atol=0, rtol=1e-3)
    for x in (train.x, train.x[:1]):
        found, expected = (bs.Ensemble(ours).predict(x, backend=name) for name in ("sparse", "torch"))
        torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


@given(st.integers(1, 9), st.floats(0.05, 0.99), st.integers(0, 99))
def test_intervals_and_measures_are_those_of_the_mixture(samples, level, seed):
    random = np.random.default_rng(seed)
    means, noise, y = (
        random.normal(0, 3, (samples, 20)),
        random.uniform(0.1, 2, samples),
        random.normal(0, 3, 20),
    )
    prediction, each = (
        bs.Predictive(torch.tensor(means), torch.tensor(noise)),
        stats.norm(means, noise[:, None]),
    )
    low, high = (each.cdf(end.numpy()).mean(axis=0) for end in prediction.interval(level))
    np.testing.assert_allclose([low, 1 - high], (1 - level) / 2, atol=1e-6)
    assert bs.coverage(prediction, y, level) == (abs(each.cdf(y).mean(axis=0) - 0.5) <= level / 2).mean()
    assert bs.log_likelihood(prediction, y) == pytest.approx(
        (np.logaddexp.reduce(each.logpdf(y)) - np.log(samples)).mean()
    )
    assert (
        bs.rmse(prediction, y)
        == bs.rmse(prediction.mean, y)
        == pytest.approx(((means.mean(0) - y) ** 2).mean() ** 0.5)
    )
    np.testing.assert_allclose(prediction.total**2, each.moment(2).mean(axis=0) - means.mean(axis=0) ** 2)


def test_the_interval_score_is_the_pinball_loss_of_both_ends():
    y, middle = np.random.default_rng(0).normal(size=(2, 200))
    ends = mean_pinball_loss(y, middle - 1, alpha=0.1) + mean_pinball_loss(y, middle + 1, alpha=0.9)
    assert bs.interval_score(middle - 1, middle + 1, y, 0.8) == pytest.approx(2 / 0.2 * ends)


def test_from_a_frame_to_intervals_in_the_targets_units(tmp_path, capsys):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"size": random.uniform(-20, 20, 1500), "kind": random.choice(["a", "b"], 1500)})
    frame["price"] = (
        1e9 + 10 * frame["size"].abs() + 100 * (frame["kind"] == "a") + random.normal(0, 20, 1500)
    )
    data = bs.load_data(frame, label="price", task="regression")
    model = bs.MLP([3, 200, 200, 1], seed=0)
    mask = bs.erdos_renyi_mask(model, 0.9, seed=0)
    bs.train_sgd(model, data.train, mask=mask, seed=0)
    chain = bs.sample_sghmc(model, data.train, mask=mask, seed=0, monitor=data.test)
    assert chain.backend.name == "sparse"
    last = bs.Ensemble(chain[-1]).uncertainty(data.test.x)
    assert chain.trace["inll"].iloc[-1] == pytest.approx(-bs.log_likelihood(last, data.test.y), abs=1e-3)

    posterior = bs.Ensemble(chain[::2], data=data)
    prediction = posterior.uncertainty(data.test.x)
    assert prediction.aleatoric[0] == pytest.approx(20, rel=0.15)
    assert 0.85 < bs.coverage(prediction, data.test.y) < 0.95
    new = pd.DataFrame({"kind": ["a", "a"], "size": [10, 200]}, ["near", "far"])
    answers = posterior.predict_raw(new)
    assert answers["mean"]["near"] == pytest.approx(1e9 + 200, abs=15)
    assert answers["epistemic"]["far"] > 5 * answers["epistemic"]["near"]

    posterior.save(tmp_path / "p")
    new.to_csv(tmp_path / "new.csv", index=False)
    out = tmp_path / "out.csv"
    assert main(["predict", str(tmp_path / "p"), str(tmp_path / "new.csv"), "--out", str(out)]) == 0
    assert list(pd.read_csv(out))[:4] == ["row", "mean", "low", "high"]
    np.testing.assert_allclose(pd.read_csv(out, index_col="row"), answers, atol=0.01, rtol=0)
    assert main(["predict", str(tmp_path / "p"), str(tmp_path / "new.csv"), "--level", "90"]) != 0
    assert "pass 0.9" in capsys.readouterr().err


def test_a_pair_with_fractions_is_regression_for_a_model_with_one_output():
    train = numbers()
    model = nn.Sequential(nn.Linear(12, 8), nn.Tanh(), nn.Linear(8, 1))
    assert chain_of(model, data=(train.x, train.y[:, None])).values.equal(chain_of(model, data=train).values)


def test_a_loop_of_ones_own_gives_its_noise():
    model, x = bs.MLP([12, 1], seed=0), cases().x
    prediction = bs.Ensemble(bs.Chain.from_state_dicts(model, [model.state_dict()], noise=[2])).uncertainty(x)
    torch.testing.assert_close(prediction.mean.float(), model(x)[:, 0])
    assert (prediction.total == 2).all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: bs.train_sgd(mlp(), numbers()), "Give it one output"),
        (lambda: bs.train_sgd(mlp(), (numbers().x, numbers().y)), "task='regression'"),
        (lambda: bs.train_sgd(bs.MLP([12, 1]), cases()), "task='regression'"),
        (lambda: bs.train_sgd(bs.MLP([12, 1]), (cases().x, torch.ones(50))), "always 1"),
        (lambda: bs.Ensemble([chain_of(bs.MLP([12, 1]), data=numbers(seed=s)) for s in (0, 1)]), "one Split"),
        (lambda: bs.coverage(torch.zeros(3), torch.zeros(3)), "posterior.uncertainty"),
        (lambda: bs.rmse(torch.zeros(3), torch.zeros(4)), "each of 3 examples"),
    ],
)
def test_a_mistake_is_named(mistake, message):
    with pytest.raises((ValueError, TypeError), match=message):
        mistake()
