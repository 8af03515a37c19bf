"""The estimators and `bdlsparse fit`, against scikit-learn's own checks and data whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
import torch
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
    results = check_estimator(kind(effort=0.08, max_kilobytes=16), on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 40


def test_it_works_in_a_pipeline_and_in_cross_validation():
    pipeline = make_pipeline(StandardScaler(), SparseBayesClassifier(effort=0.25, random_state=0))
    assert cross_val_score(pipeline, *load_iris(return_X_y=True), cv=2).mean() > 0.9


@pytest.mark.parametrize(("rows", "effort", "sampler"), [(500, 0.15, "MCLMC"), (4000, 0.1, "SGHMC")])
def test_intervals_hold_in_each_fifth_of_a_price(rows, effort, sampler):
    model = SparseBayesRegressor(effort=effort, random_state=0).fit(*houses(rows))
    new, price = houses(2000, seed=1)
    low, high = model.predict_interval(new[["sold", "town", "area"]]).T
    assert ("step_size" in model.posterior_.chains[0].report) == (sampler == "MCLMC")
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
    assert "'price', on the log scale, from 60 cases" in capsys.readouterr().out
    assert len(bs.Ensemble.load("houses.safetensors").predict_file("houses.xlsx")) == 60
    assert main([*command, "--out", "houses.xlsx"]) == 2
    assert len(pd.read_excel("houses.xlsx")) == 60


def test_arviz_gets_predictions_and_in_one_mask_the_weights():
    arviz, model, x = pytest.importorskip("arviz"), mlp(), cases().x[:4]
    chains = [chain_of(model, 0, seed=seed) for seed in (0, 1)]
    converted = bs.Ensemble(chains).to_arviz(x)
    draws = converted["posterior"]
    assert arviz.plot_trace(converted, var_names="layers.0.bias").shape == (1, 2)
    assert draws["prediction"].dims == ("chain", "draw", "case", "class")
    torch.testing.assert_close(
        torch.tensor(draws["prediction"].values[1]), bs.Ensemble(chains[1]).predict_samples(x)
    )
    assert draws["layers.0.bias"].values[1, -1] == pytest.approx(
        chains[1].state_dict()["layers.0.bias"].numpy()
    )
    with pytest.raises(ValueError, match="share no weights"):
        bs.Ensemble([chain_of(model, 0.5, seed=seed) for seed in (0, 1)]).to_arviz()


def test_a_stored_regression_with_dates_flags_and_the_log_scale_answers_as_it_did():
    stored = json.loads((FIXTURES / "ensemble-5-regression.json").read_text())
    posterior = bs.Ensemble.load(FIXTURES / "ensemble-5-regression.safetensors")
    answers = posterior.predict_raw(pd.DataFrame(stored["table"]))
    np.testing.assert_allclose(answers, pd.DataFrame(stored["answers"]), rtol=1e-4)
