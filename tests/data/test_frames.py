"""Data frames of pandas, Polars and Arrow: their columns keep their names and their types."""

import datetime as dt

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import bdlsparse as bs
from bdlsparse.estimators import SparseBayesClassifier, SparseBayesRegressor

pl = pytest.importorskip("polars")
pytestmark = pytest.mark.filterwarnings("error::bdlsparse.DataWarning")

random = np.random.default_rng(0)
INSTANTS = pd.date_range("2023-01-05 03:00", periods=90, freq="173h", tz="Europe/Berlin")
FRAME = pd.DataFrame(
    {
        "size": random.normal(size=90),
        "count": random.integers(50, size=90),
        "town": random.choice(["Ayr", "Bath", "Cork"], 90),
        "code": pd.Categorical(random.choice(["7", "12"], 90)),
        "sweet": random.random(90) < 0.5,
        "at": INSTANTS,
        "day": INSTANTS.date,
        "took": pd.to_timedelta(random.integers(1, 5000, 90), "min"),
        "opens": [dt.time(hour, 15) for hour in random.integers(24, size=90)],
        "y": random.normal(size=90),
    }
)
KINDS = {
    "Polars": pl.from_pandas,
    "lazy Polars": lambda frame: pl.from_pandas(frame).lazy(),
    "Arrow": pa.table,
    "an Arrow batch": pa.RecordBatch.from_pandas,
    "pandas on Arrow": lambda frame: pa.table(frame.astype({"code": str})).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
}


def regressor(effort=0.02):
    return SparseBayesRegressor(effort=effort, random_state=0)


def inputs_of(data, frame):
    return torch.cat([piece.x for piece in data.preprocessing.take(frame, 1000)[1]])


def loaded(column):
    return bs.load_data(pd.DataFrame({"x": column, "y": np.sin(np.arange(len(column)))}), task="regression")


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_frame_trains_and_predicts_as_pandas_does(kind):
    convert, X, y = KINDS[kind], FRAME.drop(columns="y"), FRAME["y"]
    options = {"task": "regression", "categorical": "code"}
    assert (
        bs.load_data(convert(FRAME), **options).fingerprint() == bs.load_data(FRAME, **options).fingerprint()
    )
    model, backwards = regressor().fit(X, y), convert(X.iloc[:, ::-1])
    np.testing.assert_array_equal(model.predict(backwards), model.predict(X))
    np.testing.assert_array_equal(model.posterior_.predict_raw(backwards), model.posterior_.predict_raw(X))
    if kind != "pandas on Arrow":
        again = regressor().fit(convert(X), pl.Series("y", y))
        np.testing.assert_array_equal(again.predict(X), model.predict(X))
        assert list(again.feature_names_in_) == list(X)


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_a_saved_frame_gives_the_inputs_of_the_frame(tmp_path, name):
    (FRAME.to_csv if name == "t.csv" else FRAME.to_parquet)(tmp_path / name, index=False)
    saved, clean = (
        bs.load_data(each, task="regression", categorical="code") for each in (tmp_path / name, FRAME)
    )
    torch.testing.assert_close(saved.train.x, clean.train.x)


def test_names_that_are_numbers_are_names():
    X = pd.DataFrame(random.normal(size=(40, 3)), columns=[2020, 2021, 5])
    model = regressor().fit(X, X[2020] * 2)
    np.testing.assert_array_equal(model.predict(X[[5, 2020, 2021]]), model.predict(X.to_numpy()))
    with pytest.raises(ValueError, match="lacks the column '5'"):
        model.predict(X.rename(columns={5: 6}))


@given(
    st.sampled_from(["UTC", "Asia/Kolkata", "America/St_Johns", dt.timezone(dt.timedelta(hours=-9))]),
    st.booleans(),
)
def test_the_same_instants_give_the_same_inputs_in_any_zone(zone, as_text):
    data, moved = loaded(INSTANTS), pd.Series(INSTANTS.tz_convert(zone))
    new = pd.DataFrame({"x": moved.map(pd.Timestamp.isoformat) if as_text else moved})
    assert inputs_of(data, new).equal(inputs_of(data, pd.DataFrame({"x": INSTANTS})))


def test_text_with_one_offset_sets_the_zone():
    tokyo = INSTANTS.tz_convert("Asia/Tokyo")
    data = loaded(tokyo.astype(str))
    assert inputs_of(data, pd.DataFrame({"x": INSTANTS})).equal(inputs_of(data, pd.DataFrame({"x": tokyo})))


@pytest.mark.parametrize(
    ("trained", "new", "message"),
    [
        (INSTANTS, INSTANTS.tz_localize(None), "taken to be in Europe/Berlin"),
        (INSTANTS.tz_localize(None), INSTANTS, "time zone, which is ignored"),
        (INSTANTS.astype(str), INSTANTS.tz_convert("UTC"), "training had several"),
    ],
)
def test_a_zone_that_must_be_guessed_is_named(trained, new, message):
    with pytest.warns(bs.DataWarning, match=message):
        inputs_of(loaded(trained), pd.DataFrame({"x": new}))


MONTHS = pd.period_range("2023-01", periods=6, freq="M").repeat(4)
MINUTES = np.repeat([5, 50, 500, 2000], 6)


@pytest.mark.parametrize(
    "forms",
    [
        [MONTHS, MONTHS.to_timestamp(), MONTHS.astype(str), MONTHS.strftime("%B %Y"), MONTHS.astype(object)],
        [
            pd.to_timedelta(MINUTES, "min"),
            pd.to_timedelta(MINUTES, "min").astype(str),
            [str(dt.timedelta(minutes=int(each))) for each in MINUTES],
            [f"{each // 60}:{each % 60:02}" for each in MINUTES],
        ],
        [
            [dt.time(0, 30), dt.time(9), dt.time(12, 5), dt.time(22)] * 6,
            ["12:30 AM", "9:00 am", "12:05 PM", "10:00 PM"] * 6,
        ],
    ],
    ids=["periods", "durations", "times of day"],
)
def test_a_few_times_are_quantities_in_any_form(forms):
    first, *others = map(loaded, forms)
    assert not any(column.categories for column in first.preprocessing.columns)
    for other in others:
        torch.testing.assert_close(other.train.x, first.train.x)


@pytest.mark.parametrize("values", [["3.9.12", "3.10.11"], ["16:10", "4:3"], ["2024-01-05", "never"]])
def test_categories_that_resemble_times_stay_categories(values):
    assert loaded(values * 10).preprocessing.columns[0].categories == sorted(values)


@pytest.mark.parametrize(
    ("before", "after"), [("2023-12-31", "2024-01-01"), ("2023-06-03 23:59", "2023-06-04")]
)
def test_what_wraps_around_does_not_jump(before, after):
    data = loaded(INSTANTS.tz_localize(None))
    first, second = inputs_of(data, pd.DataFrame({"x": pd.to_datetime([before, after], format="mixed")}))
    assert (first - second).norm() < 0.9  # one day of the week's seven is 0.87


def test_next_month_continues_a_trend_of_few_months():
    months = pd.period_range("2022-01", periods=11, freq="M")
    X = pd.DataFrame({"month": months[:10].repeat(8)})
    model = regressor(1).fit(X, 3.0 * (np.arange(80) // 8) + random.normal(0, 0.2, 80))
    assert model.predict(pd.DataFrame({"month": months[10:]})) == pytest.approx(30, abs=2)


@pytest.mark.parametrize("column", ["at", "day", "took"])
def test_a_target_of_times_is_refused(column):
    with pytest.raises(ValueError, match="dates or durations"):
        regressor().fit(FRAME[["size"]], FRAME[column])
    with pytest.raises(ValueError, match="not a plain number"):
        bs.load_data(FRAME, label=column, task="regression")


@pytest.mark.parametrize("value", [1, 0, 2.5, True, "yes"])
def test_one_value_beside_blanks_is_a_flag(value):
    is_set = np.arange(60) % 3 == 0
    X = pd.DataFrame({"flag": [value if each else None for each in is_set]})
    assert SparseBayesClassifier(effort=0.2, random_state=0).fit(X, is_set).score(X, is_set) == 1


@pytest.mark.parametrize("values", [[0.3, 0.1 + 0.2], [0.3, float(np.float32(0.3))], [0, 0.1 + 0.2 - 0.3]])
def test_a_column_that_differs_only_by_rounding_is_a_constant(values):
    with pytest.warns(bs.DataWarning, match="'x' is always"):
        data = bs.load_data(FRAME[["size", "y"]].assign(x=values * 45), label="y", task="regression")
    assert data.train.x.shape[1] == 1
    arrays = bs.load_data((np.column_stack([FRAME["size"], values * 45]), FRAME["y"]), task="regression")
    assert not arrays.train.x[:, 1].any()


@pytest.mark.parametrize(
    "values", [[1_700_000_001, 1_700_000_002], [1.6e-19, 3.2e-19], 51.5 + np.arange(10) / 1e6]
)
def test_values_that_are_merely_close_or_small_are_no_constant(values):
    assert loaded(np.tile(values, 12)).train.x.std() == pytest.approx(1, abs=0.1)


def test_a_last_row_with_only_the_sum_of_the_target_is_left_out():
    clean = FRAME[["size", "count", "y"]].abs()[:12]
    frame = pd.concat([clean, pd.DataFrame({"y": [clean["y"].sum()]})], ignore_index=True)
    with pytest.warns(bs.DataWarning, match="row 12 is the total"):
        data = bs.load_data(frame, task="regression")
    assert data.fingerprint() == bs.load_data(clean, task="regression").fingerprint()
    with pytest.warns(bs.DataWarning, match="row 12 is the total"):
        model = regressor().fit(frame.drop(columns="y"), frame["y"])
    X = clean.drop(columns="y")
    np.testing.assert_array_equal(model.predict(X), regressor().fit(X, clean["y"]).predict(X))


def test_a_footnote_gets_no_answer(tmp_path):
    model = regressor().fit(FRAME[["town", "size"]].assign(area=FRAME["size"] ** 2), FRAME["y"])
    (tmp_path / "new.csv").write_text("town,size,area\nAyr,0.5,0.25\nSource: the census\n")
    with pytest.raises(ValueError, match="row 3.*footnote"):
        model.posterior_.predict_file(tmp_path / "new.csv")


@pytest.mark.parametrize("units", ["kg,-", "-,name", ",(name)", "-,"])
def test_a_row_of_units_gets_no_answer(tmp_path, units):
    model = regressor().fit(FRAME[["size", "town"]], FRAME["y"])
    (tmp_path / "new.csv").write_text(f"size,town\n{units}\n0.5,Ayr\n")
    with pytest.raises(ValueError, match="row 2.*second header"):
        model.posterior_.predict_file(tmp_path / "new.csv")
