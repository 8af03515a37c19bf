import shutil

import pandas as pd
import pytest
from toys import FIXTURES, tiny_study

import bdlsparse as bs
from bdlsparse.study import offer, records
from bdlsparse.study.configuration import configuration_of


def test_offers_are_added_to_what_is_there_and_replace_only_on_request(tmp_path, monkeypatch):
    study = tiny_study(tmp_path / "cache")
    rows = study.evaluate([study.sgd("RGM", 4), study.sghmc(study.sgd("RGM", 4), "1/N")])
    folder = tmp_path / "records"

    def record(offered, name, **options):
        monkeypatch.setenv(records.OFFERS_VARIABLE, str(tmp_path / name))
        offer("metrics", offered)
        return records.add_offers(tmp_path / name, folder, **options)["metrics"]

    assert record(rows[:1], "a") == (1, 0)
    first_text = (folder / "metrics.csv").read_text()
    assert record(rows.assign(nll=9.0), "b") == (1, 1)
    assert (folder / "metrics.csv").read_text().startswith(first_text)
    assert record(rows, "c", replace=True) == (0, 2)
    read = bs.recorded_results(folder)
    pd.testing.assert_frame_equal(read.drop(columns="id"), rows[read.columns[1:]])


def test_format_1_still_opens_and_a_newer_one_is_refused(tmp_path):
    table = records.recorded_table("metrics", FIXTURES / "records-1")
    assert table[["method", "inference", "chains"]].to_numpy().tolist() == [
        ["RLM(F)", "OPT", 1],
        ["RLM(F)", "SGHMC", 1],
    ]
    assert table["temperature"].isna().tolist() == [True, False]
    assert len(table["nll_jackknife"][0]) == 20
    path = shutil.copytree(FIXTURES / "records-1", tmp_path / "newer") / "metrics.csv"
    path.write_text(path.read_text().replace(",1,fmnist", ",4,fmnist"))
    with pytest.raises(bs.FileFormatError, match="metrics.csv has format version 4"):
        bs.recorded_results(path.parent)


@pytest.mark.parametrize(("version", "table"), [(2, "metrics"), (3, "frontier")])
def test_a_stored_row_says_how_it_was_trained(version, table):
    rows = records.recorded_table(table, FIXTURES / f"records-{version}", variants=True)
    row = rows.assign(profile="paper").iloc[0]  # one fixture has a profile of its own
    (members,) = configuration_of(row).members
    assert (members.method, len(members.draws), members.sampler) == (row["method"], row["chains"], "SGHMC")
    assert members.chain["prior_precision"] == row["prior_precision"]


def test_numbers_that_a_spreadsheet_rewrote_are_refused(tmp_path):
    table = pd.read_csv(FIXTURES / "records-1" / "metrics.csv", dtype=str)
    table.assign(bytes="9,152").to_csv(tmp_path / "metrics.csv", index=False)
    with pytest.raises(bs.FileFormatError, match="damaged value.*9,152"):
        bs.recorded_results(tmp_path)
