import pandas as pd
import pytest
from scipy import stats

from bdlsparse import viz
from bdlsparse.study import on_record, summary

ROWS = pd.DataFrame(
    {"method": ["a"] * 3 + ["b"] * 3, "seed": [0, 1, 2] * 2, "nll": [1, 1.4, 0.7, 2, 2.5, 1.6]}
)


def test_a_mean_and_a_paired_gap_have_students_intervals():
    a, b = ROWS["nll"][:3], ROWS["nll"][3:]
    expected = [a.mean(), *stats.ttest_1samp(a, 0).confidence_interval(), 3]
    assert summary(ROWS, "nll", by="method").loc["a"].tolist() == pytest.approx(expected)
    both = ROWS.assign(level=83)
    gap = summary(both[:3], "nll", by="level", minus=both[3:][::-1]).loc[83]
    assert [gap["low"], gap["high"]] == pytest.approx(list(stats.ttest_rel(a, b).confidence_interval()))


def test_unlike_rows_are_never_averaged():
    with pytest.raises(ValueError, match="add a column to by"):
        summary(on_record("metrics"), "nll")


def test_levels_and_temperatures_read_as_in_the_paper():
    rows = on_record("metrics", dataset="fmnist")
    assert set(rows["level"]) == {0, 83, 89, 95}
    assert set(rows["T"]) == {"SGD", "1/N", "0.001", "0.01", "0.1", "1"}


def test_a_tables_text_stays_text(monkeypatch):
    shown = []
    monkeypatch.setattr("IPython.display.display", lambda output, **_: shown.append(output["text/html"]))
    table = pd.DataFrame({"<b>": ["<script>"], "accuracy": 0.5}, pd.Index(["<i>"], name="<u>"))
    viz.show_table(table, "<img>")
    assert not any(tag in shown[0] for tag in ("<b>", "<script>", "<i>", "<u>", "<img>"))
    assert "50.0%" in shown[0]
