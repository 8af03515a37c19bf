"""`bdlsparse record --minutes`, cut off and taken up again."""

import _thread
import sys
import threading
import time

import pandas as pd
import pytest

from bdlsparse.cli import main, timed_record
from bdlsparse.study import Study, agenda, recorded_table
from bdlsparse.training.trajectory import Trajectory

TIMES = ["train_seconds", "wall_seconds", "predict_seconds"]


def record(folder, cache, minutes="inf"):
    places = ["--records", folder / "records", "--networks", folder / "networks", "-p", "cache_dir", cache]
    chosen = ["-p", "methods", "IPR,RLM(F)", "-p", "levels", "4", "-p", "workers", "1"]
    return main(["record", "--minutes", minutes, *map(str, places), *chosen])


def tables(folder):
    found = (recorded_table(name, folder / "records") for name in ("metrics", "traces", "mixing"))
    return [table.drop(columns=TIMES, errors="ignore").set_index("id").sort_index() for table in found]


def test_a_call_that_was_cut_off_goes_on_elsewhere_to_the_same_rows(
    tmp_path, monkeypatch, epochs_run, capsys
):
    for tool in ("papermill", "nbformat", "jupytext"):
        monkeypatch.setitem(sys.modules, tool, None)
    assert record(tmp_path / "whole", tmp_path / "first") == 0
    sgd_epochs = epochs_run.count("SGD")
    epochs_run.clear()

    expired, advance = threading.Event(), Trajectory.advance

    def until_the_third_random_network(trajectory):
        if epochs_run.count("SGD") == 14 and not expired.is_set():
            expired.set()
            _thread.interrupt_main()
            time.sleep(1)
        advance(trajectory)

    with monkeypatch.context() as patch:
        patch.setattr(Trajectory, "advance", until_the_third_random_network)
        patch.setattr(timed_record, "Event", iter([expired, threading.Event()]).__next__)
        assert record(tmp_path / "cut", tmp_path / "second") == 0
    assert "The time is up" in capsys.readouterr().out
    assert tables(tmp_path / "cut")[0]["method"].tolist() == ["IPR", "IPR"]

    assert record(tmp_path / "cut", tmp_path / "third") == 0
    assert epochs_run.count("SGD") == sgd_epochs  # none ran twice
    for got, expected in zip(tables(tmp_path / "cut"), tables(tmp_path / "whole"), strict=True):
        pd.testing.assert_frame_equal(got, expected)

    epochs_run.clear()
    assert record(tmp_path / "cut", tmp_path / "fourth") == 0
    assert not epochs_run


def test_the_clock_ends_a_run_that_would_never_end(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(Trajectory, "advance", lambda _: time.sleep(0.01))
    assert record(tmp_path, tmp_path / "cache", minutes="0.02") == 0
    assert "The time is up" in capsys.readouterr().out


def test_the_headline_comes_first_and_nothing_twice(tmp_path):
    study = Study("fmnist", "smoke", cache_dir=tmp_path)
    first = [(pool[0].method, len(pool)) for pool in agenda.headline(study) if pool[0].inference == "SGHMC"]
    assert first == [("Full", 1), ("IPR", 1), ("RLM(F)", 10)]
    rest = [tuple(pool) for pool in agenda.the_rest(study)]
    assert len(set(rest)) == len(rest)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--minutes", "0"], "above 0"),
        (["--minutes", "1", "mixing"], "name no chapter"),
        (["--minutes", "1", "-p", "method", "IP"], "Did you mean 'methods'"),
        (["--minutes", "1", "-p", "levels", "83"], "in rounds of pruning"),
    ],
)
def test_bad_arguments_exit_2(arguments, message, capsys):
    assert main(["record", *arguments]) == 2
    assert message in capsys.readouterr().err
