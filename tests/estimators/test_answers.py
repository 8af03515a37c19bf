"""Right answers at the defaults, on made-up tables whose truth is known."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor

import bdlsparse as bs
from bdlsparse.estimators import SparseBayesClassifier, SparseBayesRegressor
from bdlsparse.method.data.ranges import are_wild
from bdlsparse.tables.model.plan import plan_for

pytestmark = pytest.mark.filterwarnings("ignore::bdlsparse.DataWarning")

# Each draws a target whose size follows `scale`.
FAMILIES = {
    "normal": lambda random, scale: random.normal(5 * scale),
    "log-normal": lambda random, scale: scale * random.lognormal(0, 1.2, len(scale)),
    "gamma": lambda random, scale: random.gamma(0.5, 20 * scale),
    "Weibull": lambda random, scale: scale * random.weibull(0.5, len(scale)),
    "mostly zeros": lambda random, scale: random.gamma(2, 500 * scale) * (random.random(len(scale)) < 0.15),
    "counts": lambda random, scale: random.poisson(2 * scale).astype(float),
    "losses": lambda random, scale: -random.gamma(0.7, scale),
    "two modes": lambda random, scale: random.normal(scale + 6 * (random.random(len(scale)) < 0.3), 0.4),
}


def drawn(family, rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(-1, 1, (rows, 3)), columns=["size", "noise", "more noise"])
    return X, FAMILIES[family](random, np.exp(X["size"].to_numpy()))


def fitted(X, y):
    return SparseBayesRegressor(random_state=0).fit(X, y)


def coverage(model, X, y):
    low, high = model.predict_interval(X).T
    return np.mean((low <= y) & (y <= high))


def error(model, X, y):
    return np.sqrt(np.mean((model.predict(X) - y) ** 2))


@pytest.mark.parametrize("family", FAMILIES)
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 999), unit=st.sampled_from([1e-4, 1e6]))
def test_the_means_add_up_to_the_total_and_the_intervals_hold(family, seed, unit):
    (X, y), (new, y_new) = drawn(family, 600, seed), drawn(family, 3000, seed + 1000)
    model = SparseBayesRegressor(effort=0.4, random_state=seed).fit(X, unit * y)
    assert model.predict(X).sum() == pytest.approx(unit * y.sum(), rel=0.03)
    standard_error = y.std() * (1 / len(y) + 1 / len(y_new)) ** 0.5
    assert model.predict(new).mean() / unit == pytest.approx(y_new.mean(), abs=4 * standard_error)
    # An interval that starts at a bound cannot miss below, so it holds up to 95% and more.
    assert 0.86 < coverage(model, new, unit * y_new) < (0.94 if family == "normal" else 0.99)


def test_intervals_hold_on_average_over_tiny_tables():
    """One table of 40 rows may be unlucky, so only the average over tables can be held to 90%."""
    held = [
        coverage(fitted(*drawn(family, 40, seed)), *drawn(family, 500, 1000))
        for seed, family in enumerate(FAMILIES)
    ]
    assert 0.87 < np.mean(held) < 0.97


@pytest.mark.parametrize("outputs", [1, 2])
@pytest.mark.parametrize(("family", "scale"), [("gamma", "auto"), ("gamma", "log"), ("mostly zeros", "auto")])
def test_the_means_add_up_in_the_library_too(family, scale, outputs):
    X, y = drawn(family, 600, 0)
    train = bs.Split(X.to_numpy(), y, target=bs.Target.of(torch.tensor(y), scale=scale))
    model = bs.MLP([3, 32, outputs], seed=0)
    bs.train_sgd(model, train, seed=0)
    posterior = bs.Ensemble([bs.sample_sghmc(model, train, seed=seed) for seed in (0, 1)])
    assert float(posterior.predict(train.x).sum()) == pytest.approx(y.sum(), rel=0.1)


def smooth_table(rows, seed):
    """The noise is 0.3, and the target's deviation 2.2."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(rows, 4))
    return X, 2 * X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * random.normal(size=rows)


@pytest.mark.parametrize("wild", [[99_999], [-999, -999], [150]])
def test_a_wild_target_is_named_and_left_out(wild):
    X, y = smooth_table(250, 0)
    y[: len(wild)] = wild
    with pytest.warns(bs.DataWarning, match=f"is {wild[0]} in case 0"):
        model = fitted(X, y)
    assert error(model, *smooth_table(1000, 1)) < 0.4


@pytest.mark.parametrize("wild", [[999], [-1e9] * 3, [9999] * 20])
def test_wild_inputs_do_not_erase_their_column(wild):
    X, y = smooth_table(250, 0)
    X[: len(wild), 0] = wild
    assert error(fitted(X, y), *smooth_table(1000, 1)) < 0.5


@pytest.mark.parametrize("place", ["input", "target"])
def test_a_wild_value_does_little_harm_in_the_library(place):
    (X, y), (new, y_new) = smooth_table(250, 0), smooth_table(1000, 1)
    (X[:, 0] if place == "input" else y)[:2] = 99_999
    data, model = bs.load_data((X, y), task="regression"), bs.MLP([4, 32, 1], seed=0)
    bs.train_sgd(model, data.train, seed=0)
    means = bs.Ensemble(bs.sample_sghmc(model, data.train, seed=0), data=data).predict_raw(new)["mean"]
    assert np.sqrt(np.mean((means - y_new) ** 2)) < 1


def test_the_extremes_of_a_heavy_tail_are_seldom_taken_for_wild():
    random = np.random.default_rng(0)
    tails = [
        lambda rows: random.lognormal(0, 2, rows),
        lambda rows: random.pareto(1.2, rows),
        lambda rows: random.lognormal(0, 1.5, rows) * (random.random(rows) < 0.03),
    ]
    found = [are_wild(draw(rows)).any() for draw in tails for rows in (30, 300, 3000) for _ in range(100)]
    assert np.mean(found) < 0.005


def test_a_heavy_tailed_input_is_learnt_as_well_as_by_boosting():
    (X, y), (new, y_new) = smooth_table(250, 0), smooth_table(1000, 1)
    X[:, 0], new[:, 0] = np.exp(3 * X[:, 0]), np.exp(3 * new[:, 0])
    assert error(fitted(X, y), new, y_new) < error(HistGradientBoostingRegressor().fit(X, y), new, y_new)


def shops(numbers, seed, spread=1.0):
    random, effects = np.random.default_rng(seed), spread * np.random.default_rng(0).normal(size=5000)
    X = pd.DataFrame(
        {"shop": [f"shop {number}" for number in numbers], "x": random.normal(size=len(numbers))}
    )
    return X, effects[numbers] + X["x"].to_numpy() + 0.3 * random.normal(size=len(numbers))


def test_thousands_of_categories_are_used_and_new_ones_widen_the_interval():
    model = SparseBayesRegressor(effort=0.4, random_state=0).fit(*shops(np.arange(20_000) % 2000, 1))
    known, new = shops(np.arange(2000), 2), shops(np.arange(2000, 3000), 3)
    assert error(model, *known) < 0.5  # without the shop it is 1.04
    assert 0.86 < coverage(model, *known) < 0.94
    assert 0.85 < coverage(model, *new) < 0.96


def test_categories_that_say_nothing_do_not_seem_to():
    model = fitted(*shops(np.arange(1500) % 500, 1, spread=0))
    assert error(model, *shops(np.arange(500), 2, spread=0)) < 0.33


def test_intervals_hold_for_a_new_one_of_few_categories():
    model = fitted(*shops(np.arange(300) % 15, 1, spread=3))
    assert coverage(model, *shops(np.arange(15, 500), 2, spread=3)) > 0.8


@pytest.mark.parametrize("blanks_in_training", [0, 2])
def test_intervals_hold_when_inputs_are_missing_that_training_had(blanks_in_training):
    def table(rows, seed):
        X, y = smooth_table(rows, seed)
        return np.column_stack([X, X[:, 0] + 0.05 * X[:, 3]]), y  # a near copy of the main input

    (X, y), (new, y_new) = table(250, 0), table(1000, 1)
    X[:blanks_in_training, 0] = np.nan
    model = fitted(X, y)
    new[:, [0, 4]] = np.nan
    assert 0.83 < coverage(model, new, y_new) < 0.97


def test_a_missing_input_makes_a_classifier_unsure():
    X, y = smooth_table(250, 0)
    model = SparseBayesClassifier(random_state=0).fit(X, X[:, 0] + 0.1 * y > 1)
    (probs,) = model.predict_proba([[np.nan, 0, 0, 0]])
    assert probs[1] == pytest.approx(0.2, abs=0.08)  # the share of such rows


def test_a_trend_goes_on_through_zero():
    time = np.linspace(0, 1.6, 160)[:, None]
    balance = 50 - 45 * time[:, 0] + np.random.default_rng(0).normal(size=160)
    model = fitted(time[:100], balance[:100])
    assert balance[:100].min() > 0 > model.predict(time[130:]).max()
    assert coverage(model, time[130:], balance[130:]) > 0.7


def test_copied_rows_are_named_but_equal_rows_of_few_categories_are_not(recwarn):
    X, y = smooth_table(80, 0)
    SparseBayesClassifier(effort=0.02).fit(np.tile(X > 0, (3, 1)).astype(float), np.arange(240) % 7 > 2)
    assert not recwarn
    with pytest.warns(bs.DataWarning, match="only 80 of the 240 rows differ"):
        SparseBayesRegressor(effort=0.02).fit(np.tile(X, (3, 1)), np.tile(y, 3))


def clusters(classes, rows, apart=1.2):
    random = np.random.default_rng(0)
    centres, y = apart * random.normal(size=(classes, 8)), np.arange(rows) % classes
    return centres[y] + random.normal(size=(rows, 8)), y


@pytest.mark.parametrize("apart", [1.2, 2.2])
def test_many_classes_are_calibrated(apart):
    X, y = clusters(50, 4000, apart)
    probs = SparseBayesClassifier(random_state=0).fit(X[:1000], y[:1000]).predict_proba(X[1000:])
    assert probs.max(axis=1).mean() == pytest.approx(np.mean(probs.argmax(axis=1) == y[1000:]), abs=0.06)


def test_the_network_grows_linearly_with_the_classes():
    plans = [
        plan_for(bs.load_data(clusters(classes, 3000), task="classification"), None, 1)
        for classes in (250, 500, 1000)
    ]
    few, more, most = (sum(plan.weights) for plan in plans)
    assert most - more == 2 * (more - few)
    assert most < 30_000


def test_it_fits_where_float64_is_pytorchs_default():
    X, y = smooth_table(100, 0)
    torch.set_default_dtype(torch.float64)
    try:
        assert SparseBayesRegressor(effort=0.3, random_state=0).fit(X, y).score(X, y) > 0.9
    finally:
        torch.set_default_dtype(torch.float32)
