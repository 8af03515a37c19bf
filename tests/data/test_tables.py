"""Tables as people save them."""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import StandardScaler

import bdlsparse as bs
from bdlsparse.method.data import warnings_and_limits
from bdlsparse.tables.reading import numerals

random = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "größe": random.normal(1500, 900, 30).round(2),
        "colour": ["red", "dark; blue", "grün"] * 10,
        "count": random.integers(9, size=30),
        "kind": ["café"] * 20 + ["tea, green"] * 10,
    }
)
CLEAN = FRAME.to_csv(index=False)


@pytest.fixture
def load(tmp_path):
    def load(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return bs.load_data(path, **options)

    return load


def edited(row, column, value):
    frame = FRAME.astype(object)
    frame.loc[row - 2, column] = value  # the header is row 1
    return frame.to_csv(index=False)


def test_a_clean_table_is_split_by_class_and_standardised_on_its_training_part(load):
    with warnings.catch_warnings(action="error"):
        data = load(FRAME.assign(count=np.arange(30) * 14 % 60).to_csv(index=False))
    assert data.classes == ("café", "tea, green")
    assert (data.train.y.bincount().tolist(), data.test.y.bincount().tolist()) == ([16, 8], [4, 2])
    count = data.preprocessing.columns[-1]
    train, test = (
        (part.x[:, -1] * count.deviation + count.mean).round().int() * 13 % 60 // 2
        for part in (data.train, data.test)
    )
    assert sorted([*train.tolist(), *test.tolist()]) == list(range(30))
    size = FRAME[["größe"]].to_numpy()
    np.testing.assert_allclose(
        data.test.x[:, :1], StandardScaler().fit(size[train]).transform(size[test]), rtol=1e-5
    )
    assert data.train.x[:, 1:4].equal(torch.tensor(pd.get_dummies(FRAME["colour"]).to_numpy())[train].float())
    assert load(CLEAN).fingerprint() == load(CLEAN, seed=0).fingerprint() != load(CLEAN, seed=1).fingerprint()


SAVED = {
    "semicolons and decimal commas": FRAME.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": FRAME.to_csv(index=False, decimal=","),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "thousands": FRAME.to_csv(index=False, float_format="{:,.2f}".format),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,,\n"),
    "a title": "Drinks\nas of May,,,\n\n" + CLEAN,
    "a title with a comma": "Drinks, May\n" + FRAME.to_csv(index=False, sep=";", decimal=","),
    "stray spaces": FRAME.to_csv(index=False, sep="\t").replace("\t", " \t "),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "an index": FRAME.to_csv(),
    "an index saved twice": FRAME.rename_axis("Unnamed: 0").reset_index().to_csv(),
    "a named index": FRAME.reset_index().to_csv(index=False),
    "the label first": FRAME.rename(columns={"kind": "Class"}).iloc[:, [3, 0, 1, 2]].to_csv(index=False),
}


@pytest.mark.filterwarnings("ignore::bdlsparse.DataWarning")
@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_equals_the_clean_one(load, form):
    clean, saved = load(CLEAN), load(SAVED[form])
    assert (saved.fingerprint(), saved.classes) == (clean.fingerprint(), clean.classes)


def test_numeric_labels_keep_their_names_and_their_order(load):
    data = load(FRAME.assign(kind=["10", "1", "2", "2.0", "1"] * 6).to_csv(index=False))
    assert data.classes == ("1", "2", "10")
    assert data.test.y.bincount().tolist() == [2, 2, 1]


@pytest.mark.filterwarnings("ignore::bdlsparse.DataWarning")
def test_options_choose_the_label_and_the_columns(load):
    data = load(CLEAN, label="COLOUR", categorical="count", ignore=["größe"])
    assert data.classes == ("dark; blue", "grün", "red")
    assert [(column.name, bool(column.categories)) for column in data.preprocessing.columns] == [
        ("count", True),
        ("kind", True),
    ]
    russian = CLEAN.replace("café", "чай").encode("cp1251", "replace")
    assert "чай" in load(russian, encoding="cp1251").classes


def test_an_ambiguous_number_needs_the_decimal_mark(load):
    content = "size;kind\n" + "".join(f"{1 + i % 2},250;{i % 2}\n" for i in range(10))
    with pytest.raises(ValueError, match=r"row 2, column 'size': '1,250' could have a decimal mark"):
        load(content)
    assert [load(content, decimal=mark).preprocessing.columns[0].mean for mark in ",."] == [1.75, 1750]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (edited(7, "größe", "n/a"), "'größe' is missing in row 7; the training mean"),
        (edited(9, "colour", ""), "'colour' is empty .* in row 9"),
        (edited(9, "kind", "Café"), "'café', 'Café' in 'kind' are taken as spellings"),
        (edited(2, "colour", "Red."), "'red', 'Red.' in 'colour' are taken as different"),
        ("Drinks\n" + CLEAN, "row 2 is taken as the header"),
        (FRAME.assign(count="").to_csv(index=False), "'count' has no value"),
    ],
    ids=range(6),
)
def test_a_treatment_is_stated_and_loses_no_row(load, content, message):
    with pytest.warns(bs.DataWarning, match=f"table.csv: .*{message}"):
        data = load(content)
    assert len(data.train) + len(data.test) == 30
    assert data.train.x.isfinite().all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "no rows of data"),
        (b"PK\x03\x04\0\0", "not a text table"),
        (FRAME.to_csv(index=False, header=False), "row 1: .* look like data"),
        (edited(6, "größe", "tall"), "row 6, column 'größe': 'tall' is not a plain number"),
        (edited(6, "größe", "1,5"), "row 6, column 'größe': '1,5' is no number with the decimal mark"),
        (edited(6, "größe", "1e99"), "row 6, .* too large"),
        (edited(6, "größe", "inf"), "row 6, .* not a plain number"),
        (CLEAN + CLEAN, "row 32, .* repeats the header"),
        (CLEAN + "1,red,1,tea,extra\n", "row 32: column 5 has a value, but no name"),
        (CLEAN + '1,"red\n', "not a regular table"),
        (CLEAN.replace("count", "colour"), "two columns are named 'colour'"),
        (CLEAN.replace("count", "label").replace("kind", "Target"), "any of 'label', 'Target'"),
        (FRAME.assign(kind="tea").to_csv(index=False), "only the class 'tea'"),
        (FRAME.assign(kind=FRAME["größe"]).to_csv(index=False), "hardly a class"),
        (
            FRAME.assign(colour=[f"name {i}" for i in range(30)]).to_csv(index=False),
            "most rows have their own",
        ),
        (FRAME.assign(count="12%").to_csv(index=False), "number with a sign or unit"),
        (FRAME[["kind"]].replace("tea, green", "tea").to_csv(index=False), "no column to learn from"),
        ('a\tlabel\n"cut\tx\nb\ty\n"off\tx\nb\ty\n', "row 2: a quoted cell runs over"),
        ("only,red,yes\n" + "x,red,no\ny,blue,yes\n" * 3, "look like data"),
        (
            "w,label\n" + "".join(f"{i},a\nunknown,b\nunknown,a\n" for i in range(25)),
            "'unknown' is not a plain",
        ),
        (
            "w,label\n" + "".join(f"{i} kg,a\n{i} kg,b\n{i} kg,a\n" for i in range(25)),
            "a date or a measurement",
        ),
    ],
    ids=range(22),
)
def test_an_error_names_the_file_and_the_place(load, content, message):
    with pytest.raises(ValueError, match=f"table.csv.*{message}"):
        load(content)


def test_a_list_in_one_column_does_not_set_the_decimal_mark_of_another(load):
    data = load(
        "x,tags,label\n" + '1.024,"0,1",a\n1.024,"2,1",b\n2.024,"2,1",b\n2.024,"0,1",a\n' * 3,
        ignore=pd.Index(["tags"]),
    )
    assert data.preprocessing.columns[0].range == [1.024, 2.024]


def test_a_row_may_be_longer_than_the_longest_cell_that_csv_allows(load):
    row, other = (",".join(["0." + digit * 1500] * 100) for digit in "34")
    header = ",".join(f"c{i}" for i in range(100))
    assert load(f"{header},label\n" + f"{row},a\n{other},b\n" * 2).train.x.shape == (2, 100)


def test_new_rows_match_codes_by_value_and_columns_by_their_own_name(load, tmp_path):
    inputs = load("x,X,label\n" + "1.0,5,a\n2.0,6,b\n" * 3, categorical=["x"]).preprocessing
    (new := tmp_path / "new.csv").write_text("x,X\n2,5\n")
    assert next(inputs.read(new, None, None, 9)[1]).x.tolist() == [[0, 1, -1]]
    new.write_text("x\n2\n")
    with pytest.raises(ValueError, match="lacks the column 'X'"):
        inputs.read(new, None, None, 9)


def test_bad_options_and_paths_are_named(load, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="Did you mean 'kind'"):
        load(CLEAN, label="kin")
    with pytest.raises(ValueError, match="image_size does not apply"):
        load(CLEAN, image_size=8)
    with pytest.raises(FileNotFoundError, match="no file or folder"):
        bs.load_data(str(tmp_path / "absent.csv"))
    monkeypatch.setattr(warnings_and_limits, "MAX_TABLE_BYTES", 100)
    monkeypatch.setattr(Path, "read_bytes", None)
    with pytest.raises(ValueError, match="the limit for a table is 100"):
        load(CLEAN)


@given(st.floats(-1e12, 1e12), st.sampled_from(["{!r}", "{:,.3f}", "{:.4e}"]))
def test_a_printed_number_reads_back_with_either_mark(value, pattern):
    text = pattern.format(value)
    for mark, cell in ((".", text), (",", text.translate(str.maketrans(".,", ",.")))):
        assert numerals.parse([cell], mark)[0] == float(text.replace(",", ""))


@pytest.mark.filterwarnings("ignore::bdlsparse.DataWarning")
@given(st.lists(st.text('01a,;."\t ', max_size=9), max_size=8))
def test_any_text_loads_or_gets_an_error_that_names_the_cause(lines):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "any.csv")
        path.write_text("\n".join(["x,label", "1,a", "2,a", "3,b", *lines]))
        try:
            outcome = bs.load_data(path).train.x.isfinite().all()
        except ValueError as error:
            outcome = "any.csv" in str(error)
    assert outcome
