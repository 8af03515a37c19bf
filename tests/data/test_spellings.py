"""A value is the same however it is spelt or typed, in training and in predicting."""

import datetime as dt
import struct
import warnings
import zlib
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toys import chain_of

import bdlsparse as bs
from bdlsparse.tables.inputs.arrays import ArrayReader
from bdlsparse.tables.reading import pictures

pytestmark = pytest.mark.filterwarnings("error::bdlsparse.DataWarning")
random = np.random.default_rng(0)
SHOP = pd.DataFrame(
    {
        "town": np.repeat(["Ayr", "Bath", "Cork"], 20),
        "grams": random.integers(900, 3000, 60),
        "price": random.uniform(1, 9, 60).round(3),
        "label": ["a", "b"] * 30,
    }
)


def inputs_for(data, cases):
    """The network's inputs for a DataFrame or a file."""
    reader = data.preprocessing if data.source == "table" else ArrayReader(data.preprocessing)
    _, pieces = (
        reader.take(cases, 2) if isinstance(cases, pd.DataFrame) else reader.read(cases, None, None, 2)
    )
    return torch.cat([piece.x for piece in pieces])


def one_column(values, **options):
    return bs.load_data(
        pd.DataFrame(
            {"x": pd.Series(list(values) * 10, dtype=object), "label": ["a", "b"] * 5 * len(values)}
        ),
        **options,
    )


def sheet(path, rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(list(row))
    book.save(path)
    return book


DAYS = [dt.date(2024, 1, 13), dt.date(2024, 2, 3)]
SAME = {
    "truth": [[False, True], [0, 1], ["FALSE", "TRUE"], ["0.0", "1.0"]],
    "case": [["car", "big van"], ["Car", "BIG  Van"]],
    "days": [DAYS, list(map(pd.Timestamp, DAYS)), ["13.01.2024", "03.02.2024"], ["1/13/24", "2/3/24"]],
    "codes": [["00501", "01234"], [501, 1234], [501.0, 1234.0]],
    "sizes": [[1.5, 2.25], ["1,50", "2,25"], [Decimal("1.50"), Decimal("2.25")]],
}


@pytest.mark.parametrize("kind", SAME)
def test_any_spelling_of_a_category_finds_any_other(kind):
    for trained in SAME[kind]:
        data = one_column(trained, categorical="x")
        first, *others = (inputs_for(data, pd.DataFrame({"x": new}, dtype=object)) for new in SAME[kind])
        assert first.sum(dim=0).tolist() == [1, 1]
        assert all(map(first.equal, others)), trained


def test_true_is_one_in_a_column_of_numbers():
    data = one_column([0, 1])
    assert inputs_for(data, pd.DataFrame({"x": ["TRUE", "false"]})).equal(
        inputs_for(data, pd.DataFrame({"x": [1, 0]}))
    )


def test_spellings_are_one_category_in_training_unless_case_is_all_there_is():
    with pytest.warns(bs.DataWarning, match="'van', 'Van' in 'x' are taken as spellings"):
        assert one_column(["van", "van", "Van", "car"]).preprocessing.columns[0].categories == ["car", "van"]
    assert one_column(["AA", "Aa", "aa"]).preprocessing.columns[0].categories == ["AA", "Aa", "aa"]


@pytest.mark.parametrize(
    ("trained", "new"), [(["007", "07"], 7), (["2024-01-02", "2024-02-01"], "01/02/2024")]
)
def test_a_value_that_could_be_two_categories_is_refused(trained, new):
    with pytest.raises(ValueError, match="could be any of"):
        inputs_for(one_column(trained, categorical="x"), pd.DataFrame({"x": [new]}))


@given(st.sets(st.integers(-30, 300), min_size=2, max_size=12))
def test_numbers_as_categories_are_in_numerical_order(numbers):
    (column,) = one_column(numbers, categorical="x", test_fraction=0.1).preprocessing.columns
    assert column.categories == list(map(str, sorted(numbers)))


@given(st.floats(1, 3).map(lambda value: round(value, 3)))
def test_a_typed_number_is_itself_beside_any_text(value):
    data = one_column([1.0, 2.0, 3.0])
    mixed = inputs_for(data, pd.DataFrame({"x": [value, "1,5"]}))
    assert mixed.equal(inputs_for(data, pd.DataFrame({"x": [value, 1.5]})))


def test_a_file_that_shows_no_mark_is_read_as_training_was_and_one_that_does_by_its_own(tmp_path):
    SHOP.round(1).to_csv(tmp_path / "t.csv", sep=";", decimal=",", index=False)
    data, new = bs.load_data(tmp_path / "t.csv"), tmp_path / "new.csv"
    expected = inputs_for(data, pd.DataFrame({"town": ["Ayr"], "grams": 2100, "price": 4.125}))
    for row in ("Ayr;2.100;4,125", "Ayr;2,100;4.1250"):
        new.write_text(f"town;grams;price\n{row}\n")
        assert inputs_for(data, new).equal(expected)
    new.write_text("town,grams,price\nAyr,2100,4.125\n")
    with pytest.raises(ValueError, match="'4.125' could have a decimal mark"):
        inputs_for(data, new)


def with_subtotals(path, name=lambda town: f"{town} Total", above=False):
    parts = []
    for town, rows in SHOP.groupby("town"):
        total = pd.DataFrame({"town": [name(town)], "price": rows["price"].sum().round(2)})
        parts += [total, rows] if above else [rows, total]
    parts.append(pd.DataFrame({"town": [name("Grand")], "price": SHOP["price"].sum()}))
    pd.concat(parts)[list(SHOP)].to_csv(path, index=False)


def merged_beside_a_hidden_sheet(path):
    book = sheet(path, [["Shops"], list(SHOP), *SHOP.to_numpy().tolist()])
    for cells in ("A1:D1", "A3:A22", "A23:A42", "A43:A62"):
        book.active.merge_cells(cells)
    hidden = book.create_sheet("old")
    hidden.sheet_state, hidden["Z99"], hidden["A1"] = "hidden", 1, 1
    book.save(path)


def as_r_writes(path, separator):
    SHOP.set_axis([f"car {i}" for i in range(60)]).to_csv(path, sep=separator, index_label=False, quoting=2)


FORMS = {
    "below.csv": with_subtotals,
    "above.csv": lambda path: with_subtotals(path, lambda _: "Summe", above=True),
    "unnamed.csv": lambda path: with_subtotals(path, lambda _: ""),
    "merged.xlsx": merged_beside_a_hidden_sheet,
    "r.tsv": lambda path: as_r_writes(path, "\t"),
    "r.txt": lambda path: as_r_writes(path, " "),
    "index.parquet": lambda path: SHOP.set_index("town").to_parquet(path),
    "names.parquet": lambda path: SHOP.set_axis(
        pd.Index([f"n{i}" for i in range(60)], name="name")
    ).to_parquet(path),
    "filtered.parquet": lambda path: SHOP.set_axis(np.arange(60) ** 2).to_parquet(path),
    "parts": lambda path: SHOP.to_parquet(path, partition_cols=["town"]),
}


@pytest.mark.parametrize("name", FORMS)
def test_a_table_trains_and_predicts_as_it_is_meant(tmp_path, name):
    FORMS[name](tmp_path / name)
    clean = bs.load_data(SHOP)
    with warnings.catch_warnings(action="ignore", category=bs.DataWarning):
        assert bs.load_data(tmp_path / name).fingerprint() == clean.fingerprint()
        assert inputs_for(clean, tmp_path / name).equal(inputs_for(clean, SHOP))


def test_a_category_named_total_stays():
    data = bs.load_data(SHOP.assign(town=["Total", "Shell", "Esso"] * 20))
    assert len(data.train) + len(data.test) == 60


def test_a_column_that_is_not_used_is_not_decoded(tmp_path):
    class Opaque:
        def __str__(self):
            raise AssertionError("it was decoded")

    frame = SHOP.assign(photo=Opaque())
    data = bs.load_data(frame, ignore="photo")
    assert inputs_for(data, frame).equal(inputs_for(bs.load_data(SHOP), SHOP))


@pytest.mark.parametrize("value", [5, "EUR"])
def test_a_constant_column_is_no_input(value):
    with pytest.warns(bs.DataWarning, match="'fee' is always"):
        assert bs.load_data(SHOP.assign(fee=value)).fingerprint() == bs.load_data(SHOP).fingerprint()


def test_a_constant_feature_of_an_array_does_not_move_the_answer():
    data = bs.load_data((np.column_stack([SHOP["price"], np.full(60, 7)]), SHOP["label"]))
    posterior = bs.Ensemble(chain_of(bs.MLP([2, 8, 2], seed=0), 0, data=data.train), data=data)
    first, second = posterior.predict_raw([[3, 7], [3, 70]])["p(a)"]
    assert first == second


@pytest.mark.parametrize("as_arrays", [False, True])
def test_a_far_value_is_named_in_training_and_in_predicting(as_arrays):
    def load(frame):
        pair = frame[["grams"]].to_numpy(), frame["price"].to_numpy()
        return bs.load_data(pair if as_arrays else frame, task="regression")

    clean = SHOP[["grams", "price"]]
    for column in clean:
        with pytest.warns(bs.DataWarning, match=r"is 1e\+07 in row \d+, far outside"):
            data = load(clean.assign(**{column: clean[column].where(clean.index != 3, 1e7)}))
        with pytest.warns(bs.DataWarning, match="is 900000 in row 0, far outside"):
            inputs_for(data, pd.DataFrame({"grams": [900_000]}))


@pytest.mark.parametrize(
    ("town", "encoding"),
    [("Bodø", "cp1252"), ("España €", "cp1252"), ("Łódź", "utf-16")],
)
def test_an_encoding_that_is_not_utf_8_is_named(tmp_path, town, encoding):
    SHOP.replace("Ayr", town).to_csv(tmp_path / "t.csv", index=False, encoding=encoding)
    with pytest.warns(bs.DataWarning, match="not in UTF-8, and is read as"):
        assert town in bs.load_data(tmp_path / "t.csv").preprocessing.columns[0].categories


def test_the_notice_shows_a_word_by_which_to_check_the_encoding(tmp_path):
    SHOP.replace("Ayr", "Тверь").to_csv(tmp_path / "t.csv", index=False, encoding="cp1251")
    with pytest.warns(bs.DataWarning, match="If 'Òâåðü' is misspelt, set encoding"):
        bs.load_data(tmp_path / "t.csv")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_an_accent_in_the_last_row_of_a_long_file_counts(tmp_path, encoding):
    (tmp_path / "t.csv").write_bytes(
        ("x,label\n" + "1.5,tea\n2.5,tea\n" * 20_000 + "3,café\n" * 2).encode(encoding)
    )
    with warnings.catch_warnings(action="ignore"):
        assert bs.load_data(tmp_path / "t.csv").classes == ("café", "tea")


@pytest.mark.parametrize(("channels", "colour_type"), [(1, 0), (3, 2), (4, 6)])
def test_every_level_of_a_16_bit_image_survives(tmp_path, channels, colour_type):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    pixels = random.integers(1024, size=(5, 4, channels)).astype(">u2")
    pixels[..., 3:] = 65_535
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", 4, 5, 16, colour_type, 0, 0, 0),
        b"IDAT" + zlib.compress(rows),
        b"IEND",
    ]
    (path := tmp_path / "deep.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))
    (decoded,) = pictures.decode(tmp_path, [path], pictures.common_shape([path], None))
    np.testing.assert_allclose(257 * decoded.transpose(1, 2, 0), pixels[..., :3], atol=0.01)
