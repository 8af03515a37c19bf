"""The same data in every form that people hold them in, and long tables, which pandas parses."""

import gzip
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.utils.data import DataLoader, TensorDataset
from toys import cases, chain_of, mlp

import bdlsparse as bs
from bdlsparse.tables.reading import delimited

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe": random.normal(1500, 900, 120).round(2),
        "colour": ["red", "dark; blue", "grün"] * 40,
        "count": random.integers(9000, size=120),
        "sweet": random.random(120) < 0.5,
        "small": random.uniform(1, 9, 120).round(3),
        "price": random.normal(7, 2, 120).round(2),
    }
)


def with_title(path):
    with pd.ExcelWriter(path) as writer:
        pd.DataFrame([["Prices"]]).to_excel(writer, header=False, index=False)
        FRAME.to_excel(writer, startrow=2, startcol=1)


WRITERS = {
    "t.xlsx": lambda path: FRAME.to_excel(path, index=False),
    "titled.XLSX": lambda path: (
        with_title(path.with_suffix(".xlsx")) or path.with_suffix(".xlsx").rename(path)
    ),
    "t.parquet": lambda path: FRAME.to_parquet(path),
    "t.csv.gz": lambda path: FRAME.to_csv(path, index=False, sep=";", decimal=",", encoding="cp1252"),
}


@pytest.fixture
def expected(tmp_path):
    FRAME.to_csv(tmp_path / "clean.csv", index=False)
    return bs.load_data(tmp_path / "clean.csv", task="regression")


def posterior_of(data):
    model = bs.MLP([data.train.x[0].numel(), 8, len(data.classes) or 1], seed=0)
    return bs.Ensemble(chain_of(model, data=data.train), data=data)


@pytest.mark.filterwarnings("ignore::bdlsparse.DataWarning")
@pytest.mark.parametrize("name", WRITERS)
def test_any_file_loads_and_predicts_as_a_clean_csv(tmp_path, expected, name):
    WRITERS[name](tmp_path / name)
    data = bs.load_data(tmp_path / name, task="regression")
    assert (data.fingerprint(), data.preprocessing) == (expected.fingerprint(), expected.preprocessing)
    posterior = posterior_of(data)
    np.testing.assert_array_equal(posterior.predict_file(tmp_path / name), posterior.predict_raw(FRAME))

    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(ValueError, match="cannot be .*again"):
        bs.load_data(tmp_path / name, task="regression")


@pytest.mark.parametrize(
    "given",
    [
        FRAME,
        FRAME.convert_dtypes(),
        FRAME.astype(object).set_axis([7] * 120),
        FRAME.astype({"colour": "category"}),
        (FRAME.drop(columns="price"), FRAME["price"]),
        (FRAME.drop(columns="price"), FRAME["price"].tolist()),
    ],
)
def test_a_frame_loads_as_its_csv(given, expected):
    assert bs.load_data(given, task="regression").fingerprint() == expected.fingerprint()


def test_a_pair_of_arrays_loads_as_its_npz(tmp_path):
    x, y = FRAME[["größe", "count"]].to_numpy(), FRAME["price"].to_numpy()
    np.savez(tmp_path / "a.npz", x=x, y=y)
    data = bs.load_data((x, y), task="regression")
    assert data.fingerprint() == bs.load_data(tmp_path / "a.npz", task="regression").fingerprint()
    assert sorted([*data.train.y.tolist(), *data.test.y.tolist()]) == sorted(y)
    posterior = posterior_of(data)
    pd.testing.assert_frame_equal(posterior.predict_raw(x), posterior.predict_file(tmp_path / "a.npz"))
    assert bs.load_data((x, FRAME["colour"])).classes == ("dark; blue", "grün", "red")


def test_without_a_header_columns_go_by_place(tmp_path, expected):
    FRAME[["price", *FRAME.columns[:-1]]].to_csv(tmp_path / "bare.csv", index=False, header=False)
    with pytest.raises(ValueError, match="set header to False"):
        bs.load_data(tmp_path / "bare.csv", task="regression")
    data = bs.load_data(tmp_path / "bare.csv", task="regression", header=False, label=0)
    assert data.fingerprint() == expected.fingerprint()
    posterior_of(data).save(tmp_path / "p")
    posterior, answers = bs.Ensemble.load(tmp_path / "p"), posterior_of(expected).predict_raw(FRAME)
    FRAME.drop(columns="price").to_csv(tmp_path / "new.csv", index=False, header=False)
    for name in ("bare.csv", "new.csv"):
        np.testing.assert_array_equal(posterior.predict_file(tmp_path / name), answers)


def test_raw_columns_go_by_name_and_an_arrays_by_place():
    posterior = posterior_of(bs.load_data(FRAME, label="colour"))
    answers, inputs = posterior.predict_raw(FRAME), FRAME.drop(columns="colour")
    pd.testing.assert_frame_equal(
        posterior.predict_raw(inputs.iloc[[5, 2], ::-1]), answers.iloc[[5, 2]], atol=1e-6
    )
    np.testing.assert_array_equal(posterior.predict_raw(inputs.to_numpy()), answers)
    for wrong, message in [
        (inputs.iloc[:, 1:], "lacks the column 'größe'"),
        (FRAME.to_numpy(), "in this order"),
    ]:
        with pytest.raises(ValueError, match=message):
            posterior.predict_raw(wrong)
    with pytest.raises(ValueError, match="table of one row"):
        posterior.predict_raw(inputs.iloc[0])


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (FRAME, {}, "set task to 'regression'"),
        ((FRAME[["count"]].to_numpy(), FRAME["price"]), {}, "set task to 'regression'"),
        (FRAME, {"task": "regresion"}, "Did you mean 'regression'"),
        (FRAME, {"task": "regression", "label": "colour"}, "row 0, column 'colour'.*column of numbers"),
        (FRAME.assign(price=np.nan), {"task": "regression"}, "'price' is empty"),
        (FRAME.assign(price=3.5), {"task": "regression"}, "always 3.5"),
        ((FRAME, FRAME["price"]), {}, "Drop it from x"),
        ((FRAME[["count"]], FRAME["colour"][::-1]), {}, "different indices"),
        (FRAME, {"encoding": "utf-8"}, "encoding does not apply"),
        ("fmnist-subset", {"task": "regression"}, "task does not apply"),
    ],
)
def test_a_mistake_is_named(given, options, message):
    with pytest.raises(ValueError, match=message):
        bs.load_data(given, **options)


def test_a_cover_sheet_is_passed_over_and_reported(tmp_path):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as writer:
        pd.DataFrame({"Sales in May": []}).to_excel(writer, sheet_name="Cover")
        FRAME.to_excel(writer, sheet_name="May", index=False)
    with pytest.warns(bs.DataWarning, match="'May', is read, and 'Cover' left out"):
        bs.load_data(tmp_path / "two.xlsx", task="regression")


def test_a_small_archive_of_a_huge_table_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited.warnings_and_limits, "MAX_TABLE_BYTES", 1000)
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2\n" * 1000))
    with pytest.raises(ValueError, match="limit for a table"):
        bs.load_data(tmp_path / "t.csv.gz")


ODD_CELLS = [
    "",
    "NA",
    "nA",
    " 7 ",
    "1,234",
    "1.234",
    "1 234",
    "−3",
    "inf",
    "1e999",
    "1e40",
    "007",
    "x",
    "True",
    "+.5",
]
ODD_ROWS = ["", "{0}{0}", "NA{0}NA", "total{0}1", "1{0}" * 9, 'a"{0}"b']


@settings(max_examples=50)
@given(
    st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), (",", ",")]),
    st.lists(
        st.tuples(st.integers(0, 119), st.sampled_from([*FRAME]), st.sampled_from(ODD_CELLS)), max_size=2
    ),
    st.lists(st.tuples(st.integers(1, 121), st.sampled_from(ODD_ROWS)), max_size=1),
    st.sampled_from(
        [{"task": "regression"}, {"label": "colour"}, {"label": "sweet", "categorical": "count"}]
    ),
    st.sampled_from(["", "Prices\n\n", '"Two\nlines"\n']),
    st.booleans(),
)
def test_what_pandas_parses_is_what_its_text_says(
    tmp_path_factory, marks, cells, rows, options, title, index
):
    frame, path = (
        FRAME.astype(str).replace(r"\.", marks[1], regex=True),
        tmp_path_factory.getbasetemp() / "t.csv",
    )
    for row, column, cell in cells:
        frame.loc[row, column] = cell
    lines = frame.to_csv(sep=marks[0], index=index).splitlines()
    for row, line in rows:
        lines.insert(row, line.format(marks[0]))
    path.write_text(title + "\n".join(lines) + "\n", encoding="utf-8")

    def outcome(head_rows, rows_for_marks):
        with (
            pytest.MonkeyPatch.context() as patch,
            warnings.catch_warnings(record=True, action="always") as seen,
        ):
            patch.setattr(delimited, "HEAD_ROWS", head_rows)
            patch.setattr(delimited, "_ROWS_FOR_MARKS", rows_for_marks)  # with none, every column is text
            try:
                data = bs.load_data(path, **options)
            except ValueError as error:
                return str(error)
        return data.fingerprint(), data.preprocessing, [str(notice.message) for notice in seen]

    assert outcome(30, 20) == outcome(1000, 0)


def test_training_takes_a_dataset_or_a_loader():
    split = cases(300)
    dataset, expected = TensorDataset(split.x, split.y), chain_of(mlp(), data=split).values
    for source in (dataset, DataLoader(dataset, batch_size=7)):
        assert chain_of(mlp(), data=source).values.equal(expected)
    with pytest.raises(ValueError, match="drop_last=False"):
        chain_of(mlp(), data=DataLoader(dataset, batch_size=7, drop_last=True))
    with pytest.raises(TypeError, match="must be a pair"):
        chain_of(mlp(), data=TensorDataset(split.x))

    class Jittered(TensorDataset):
        def __getitem__(self, index):
            return split.x[index] + torch.randn(12), int(split.y[index])

    with pytest.warns(bs.DataWarning, match="read once"):
        chain_of(mlp(), data=Jittered(split.x))
