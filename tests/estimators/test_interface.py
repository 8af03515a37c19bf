"""The estimators and `bdlsparse fit`, against scikit-learn's own checks and data whose truth is known."""

import gc
import json
import signal
import threading
import time

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import integrate
from sklearn.datasets import load_iris
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from toys import FIXTURES, cases, chain_of, mlp

import bdlsparse as bs
from bdlsparse.cli import main
from bdlsparse.estimators import SparseBayesClassifier, SparseBayesRegressor

pytestmark = pytest.mark.filterwarnings("ignore::bdlsparse.DataWarning")


def houses(rows, seed=0):
    random = np.random.default_rng(seed)
    area, town = random.lognormal(4.5, 0.4, rows), random.choice(["Oslo", "Bodø"], rows)
    sold = pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(0, 1500, rows), "D")
    typical = 900 * area**1.3 * np.where(town == "Oslo", 2, 1) * np.where(sold.dayofweek >= 5, 1.5, 1)
    frame = pd.DataFrame({"area": area, "town": town, "sold": sold})
    return frame, pd.Series(typical * random.lognormal(0, 0.15, rows), name="price")


@pytest.mark.parametrize("kind", [SparseBayesClassifier, SparseBayesRegressor])
def test_scikit_learns_checks_pass(kind):
    by_design = {"check_sample_weight_equivalence_on_dense_data": "only the weights' ratios count"}
    estimator = kind(effort=0.15, max_kilobytes=32)
    results = check_estimator(estimator, on_skip=None, expected_failed_checks=by_design)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_works_in_a_pipeline_and_in_cross_validation():
    pipeline = make_pipeline(StandardScaler(), SparseBayesClassifier(effort=0.25, random_state=0))
    assert cross_val_score(pipeline, *load_iris(return_X_y=True), cv=2).mean() > 0.9


@pytest.mark.parametrize("rows", [500, 4000])
def test_intervals_hold_in_each_fifth_of_a_price(rows):
    model = SparseBayesRegressor(effort=0.5, random_state=0).fit(*houses(rows))
    new, price = houses(2000, seed=1)
    low, high = model.predict_interval(new[["sold", "town", "area"]]).T
    assert low.min() > 0
    assert price.between(low, high).groupby(pd.qcut(price, 5), observed=True).mean().between(0.83, 0.97).all()
    best = -np.log(price * 0.15 * np.sqrt(2 * np.pi * np.e)).mean()
    assert model.log_density(new, price).mean() == pytest.approx(best, abs=0.15)


def test_intervals_hold_on_forty_rows():
    new, price = houses(1000, seed=1)
    low, high = SparseBayesRegressor(random_state=0).fit(*houses(40)).predict_interval(new).T
    assert price.between(low, high).mean() > 0.83


def test_labels_keep_their_type_and_rows_without_one_are_counted():
    frame, price = houses(60)
    labels = (price > price.median()).astype(object).mask(frame.index < 7)
    with pytest.warns(bs.DataWarning, match="7 of 60 rows"):
        model = SparseBayesClassifier(effort=0.05, random_state=0).fit(frame, labels)
    assert model.predict(frame).dtype == bool
    np.testing.assert_array_equal(model.predict_proba(frame.to_numpy()), model.predict_proba(frame))


def test_a_target_among_the_inputs_or_too_little_flash_is_refused():
    frame, price = houses(60)
    with pytest.raises(ValueError, match="holds the target 'price'"):
        SparseBayesRegressor().fit(frame.assign(price=price), price)
    with pytest.raises(ValueError, match="Raise max_kilobytes"):
        SparseBayesRegressor(max_kilobytes=2).fit(frame, price)


def test_the_command_learns_from_every_row_and_replaces_only_a_posterior(tmp_path, capsys, monkeypatch):
    frame, price = houses(60)
    frame.assign(price=price).to_excel(tmp_path / "houses.xlsx", index=False)
    monkeypatch.chdir(tmp_path)
    command = ["fit", "houses.xlsx", "--task", "regression", "--effort", "0.05"]
    assert main(command) == 0
    assert "'price', on the log scale, from 60 examples" in capsys.readouterr().out
    assert len(bs.Ensemble.load("houses.safetensors").predict_file("houses.xlsx")) == 60
    assert main([*command, "--out", "houses.xlsx"]) == 2
    assert len(pd.read_excel("houses.xlsx")) == 60


def test_the_command_takes_bounds_and_refuses_a_measurement_without_a_task(tmp_path, capsys, monkeypatch):
    size = np.random.default_rng(0).uniform(size=600)
    pd.DataFrame({"size": size, "score": np.round(30 + 69 * size)}).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "new.csv").write_text("size\n1.5\n")
    monkeypatch.chdir(tmp_path)
    command = ["fit", "t.csv", "--effort", "0.2"]
    assert main(command) == 1
    assert "set task to 'regression'" in capsys.readouterr().err
    assert main([*command, "--task", "regression", "--bounds", "none", "50"]) == 2
    assert "Widen the bounds" in capsys.readouterr().err
    assert main([*command, "--task", "regression", "--bounds", "none", "100"]) == 0
    assert bs.Ensemble.load("t.safetensors").predict_file("new.csv")["high"].tolist() == [100]


def test_quantiles_deviations_and_densities_describe_one_distribution():
    random = np.random.default_rng(0)
    X = random.normal(size=(400, 2))
    y = X[:, 0] + np.where(random.random(400) < 0.7, 0, 3) + 0.3 * random.normal(size=400)
    model, grid = SparseBayesRegressor(effort=0.3, random_state=0).fit(X, y), np.linspace(-40, 40, 8001)
    density = np.exp(model.log_density(np.zeros((len(grid), 2)), grid))
    below = integrate.cumulative_trapezoid(density, grid, initial=0)
    shares = [0.01, 0.3, 0.5, 0.9]
    (quantiles,) = model.predict_quantiles([[0, 0]], shares)
    np.testing.assert_allclose(np.interp(quantiles, grid, below), shares, atol=1e-3)
    (mean,), (deviation,) = model.predict([[0, 0]], return_std=True)
    assert mean == pytest.approx(integrate.trapezoid(density * grid, grid), abs=0.1)  # but for its correction
    assert deviation**2 == pytest.approx(integrate.trapezoid(density * (grid - mean) ** 2, grid), rel=0.02)
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_quantiles([[0, 0]], [5, 95])


def test_weights_count_as_ratios_and_a_weight_of_zero_removes_a_row():
    random = np.random.default_rng(0)
    X, is_heavy = random.normal(size=(600, 2)), np.arange(600) % 2 == 0
    y = X[:, 0] + 2.0 * is_heavy + 0.3 * random.normal(size=600)

    def predictions(*arguments):
        return SparseBayesRegressor(effort=0.2, random_state=0).fit(*arguments).predict(X)

    weighted = predictions(X, y, 1 + 2 * is_heavy)
    assert np.abs(weighted - (X[:, 0] + 2 * 3 / 4)).mean() < 0.15
    np.testing.assert_array_equal(predictions(X, y, 1024 + 2048 * is_heavy), weighted)
    np.testing.assert_allclose(
        predictions(X, y, is_heavy), predictions(X[is_heavy], y[is_heavy], np.ones(300))
    )
    with pytest.raises(ValueError, match="negative or missing"):
        predictions(X, y, -np.ones(600))


def test_more_jobs_change_no_result_and_the_kernels_predict():
    frame, price = houses(100)
    one, two = (
        SparseBayesRegressor(effort=0.05, n_jobs=jobs, random_state=0).fit(frame, price) for jobs in (1, 2)
    )
    np.testing.assert_array_equal(one.predict(frame), two.predict(frame))
    x = torch.zeros(1, *one.posterior_.preprocessing.shape)
    assert one.posterior_.backend_for(x).name == "sparse"
    torch.testing.assert_close(
        one.posterior_.predict(x, backend="torch"), one.posterior_.predict(x), rtol=1e-4, atol=0
    )


@pytest.mark.parametrize("work", ["fit", "predict", "MCLMC"])
def test_ctrl_c_is_a_keyboard_interrupt(work):
    frame, price = houses(300)
    model = SparseBayesRegressor(effort=0.02, random_state=0).fit(frame, price)
    call = {
        "fit": lambda: SparseBayesRegressor(effort=20).fit(frame, price),
        "predict": lambda: model.predict(frame),
        "MCLMC": lambda: bs.sample_mclmc(
            bs.MLP([12, 64, 3]), cases(2000), warmup=50, samples=2, backend="sparse"
        ),
    }[work]

    def for_a_long_time():
        deadline = time.monotonic() + 20
        while time.monotonic() < deadline:
            call()

    if work == "MCLMC":
        call()  # the kernels are compiled before the first signal
    gc.collect()  # Python ignores an interrupt that lands in a finalizer
    threads = threading.active_count()
    for delay in (0.2, 0.23, 0.27):
        timer = threading.Timer(delay, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT])
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            for_a_long_time()
        timer.join()
    assert threading.active_count() == threads  # no chain goes on


def test_arviz_gets_predictions_and_in_one_mask_the_weights():
    arviz, model, x = pytest.importorskip("arviz"), mlp(), cases().x[:4]
    chains = [chain_of(model, 0, seed=seed) for seed in (0, 1)]
    converted = bs.Ensemble(chains).to_arviz(x)
    draws = converted["posterior"]
    assert arviz.plot_trace(converted, var_names="layers.0.bias").shape == (1, 2)
    assert set(draws.dims) == set(draws.coords)  # ArviZ 1.x selects along each by label
    assert draws["prediction"].dims == ("chain", "draw", "case", "class")
    torch.testing.assert_close(
        torch.tensor(draws["prediction"].values[1]), bs.Ensemble(chains[1]).predict_samples(x)
    )
    assert draws["layers.0.bias"].values[1, -1] == pytest.approx(
        chains[1].state_dict()["layers.0.bias"].numpy()
    )
    with pytest.raises(ValueError, match="share no weights"):
        bs.Ensemble([chain_of(model, 0.5, seed=seed) for seed in (0, 1)]).to_arviz()


@pytest.mark.parametrize("name", ["ensemble-5-regression", "ensemble-6-regression"])
def test_a_stored_regression_answers_as_it_did(name):
    """The first has dates, flags and the log scale. The second adds features, effects and stand-ins."""
    stored = json.loads((FIXTURES / f"{name}.json").read_text())
    posterior = bs.Ensemble.load(FIXTURES / f"{name}.safetensors")
    answers = posterior.predict_raw(pd.DataFrame(stored["table"]))
    np.testing.assert_allclose(answers, pd.DataFrame(stored["answers"]), rtol=1e-4)
