"""`bdlsparse record --minutes`, cut off and taken up again."""

import _thread
import shutil
import signal
import sys
import threading
import time
from functools import partial

import filelock
import pandas as pd
import pytest
from toys import wait_until

import bdlsparse as bs
from bdlsparse.cli import main, timed_record
from bdlsparse.method.training.trajectory import Trajectory
from bdlsparse.study import Study, agenda, recorded_table
from bdlsparse.study.execution import networks

TIMES = ["train_seconds", "wall_seconds", "predict_seconds"]


def record(folder, cache, minutes="inf", methods="IPR,RLM(F)"):
    places = ["--records", folder / "records", "--networks", folder / "networks", "-p", "cache_dir", cache]
    chosen = ["-p", "methods", methods, "-p", "sparsities", "0.83", "-p", "workers", "1"]
    return main(["record", "--minutes", minutes, *map(str, places), *chosen])


def tables(folder):
    found = (recorded_table(name, folder / "records") for name in ("metrics", "traces", "mixing"))
    return [table.drop(columns=TIMES, errors="ignore").set_index("id").sort_index() for table in found]


def checkpoints(folder):
    return sorted(path.name for path in (folder / "networks" / "checkpoints").glob("*.safetensors"))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    """The tables of a call that was never stopped."""
    folder = tmp_path_factory.mktemp("unbroken")
    assert record(folder, folder / "cache") == 0
    return tables(folder)


# IPR takes 12 epochs of SGD and a chain of 11. Then ten random masks take 2 of SGD each, and their chains 2.
FIRST_NETWORK = 1
PRUNED_CHAIN = 12 + 5
RANDOM_CHAINS = 12 + 11 + 10 * 2 + 6 * 2 + 1  # six chains are finished, and the seventh is not
ALL_EPOCHS = 12 + 11 + 10 * 4 + 4 + 9  # at the end, four chains go on to 2 samples and one to 10


def before_epoch(monkeypatch, epochs_run, count, action):
    """Call `action` once, when `count` epochs are done."""
    advance, waiting = Trajectory.advance, [action]

    def watched(trajectory):
        if len(epochs_run) == count and waiting:
            waiting.pop()()
        advance(trajectory)

    monkeypatch.setattr(Trajectory, "advance", watched)


def check_that_it_goes_on_with_an_empty_cache(folder, unbroken, epochs_run, done):
    epochs_run.clear()
    assert record(folder, folder / "empty cache") == 0
    assert len(epochs_run) == ALL_EPOCHS - done
    for got, expected in zip(tables(folder), unbroken, strict=True):
        pd.testing.assert_frame_equal(got, expected)
    assert checkpoints(folder) == []


@pytest.mark.parametrize("done", [FIRST_NETWORK, PRUNED_CHAIN, RANDOM_CHAINS])
def test_sigterm_loses_no_finished_epoch(tmp_path, monkeypatch, epochs_run, unbroken, done, capsys):
    before_epoch(monkeypatch, epochs_run, done, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(SystemExit, match="143"):
        record(tmp_path, tmp_path / "cache")
    assert "The same command goes on" in capsys.readouterr().err
    assert len(checkpoints(tmp_path)) == (7 if done == RANDOM_CHAINS else 1)
    check_that_it_goes_on_with_an_empty_cache(tmp_path, unbroken, epochs_run, done)


def test_a_call_whose_time_was_up_goes_on_elsewhere(tmp_path, monkeypatch, epochs_run, unbroken, capsys):
    for tool in ("papermill", "nbformat", "jupytext"):
        monkeypatch.setitem(sys.modules, tool, None)
    expired = threading.Event()

    def ring():
        expired.set()
        _thread.interrupt_main()
        time.sleep(1)

    before_epoch(monkeypatch, epochs_run, RANDOM_CHAINS, ring)
    with monkeypatch.context() as patch:
        patch.setattr(timed_record, "Event", iter([expired, threading.Event()]).__next__)
        assert record(tmp_path, tmp_path / "cache") == 0
    assert "The time is up" in capsys.readouterr().out
    assert tables(tmp_path)[0]["method"].tolist() == ["IPR", "IPR", "RLM(F)"]
    check_that_it_goes_on_with_an_empty_cache(tmp_path, unbroken, epochs_run, RANDOM_CHAINS)

    epochs_run.clear()
    assert record(tmp_path, tmp_path / "a third cache") == 0
    assert not epochs_run


def test_a_machine_that_vanishes_has_left_its_runs_behind(tmp_path, monkeypatch, epochs_run, unbroken):
    first, second = tmp_path / "first", tmp_path / "second"

    def vanish():
        """The second machine gets the folder as it is while the second network is half trained."""
        wait_until(lambda: any("IPR" in name for name in checkpoints(first)))
        shutil.copytree(first / "networks", second / "networks")
        raise KeyboardInterrupt

    monkeypatch.setattr(networks, "SECONDS_BETWEEN_COPIES", 0.01)
    before_epoch(monkeypatch, epochs_run, 3, vanish)
    assert record(first, first / "cache") == 130
    (dense,) = (second / "networks").glob("*.safetensors")
    assert len(bs.Ensemble.load(dense).chains[0].trace) == 2
    check_that_it_goes_on_with_an_empty_cache(second, unbroken, epochs_run, 3)


def test_a_second_command_does_not_wait_for_a_run_of_the_first(tmp_path, monkeypatch, epochs_run):
    """The manual runs two commands side by side, and the second may start hours after the first."""

    def interrupt():
        raise KeyboardInterrupt

    def run_one_epoch_of_the_second():
        wait_until(lambda: any("IPR" in name for name in checkpoints(tmp_path)))
        # Waiting for a lock now raises an error, where it would hang the test.
        monkeypatch.setattr(filelock, "FileLock", partial(filelock.FileLock, timeout=0))
        before_epoch(monkeypatch, epochs_run, 4, interrupt)
        assert record(tmp_path, tmp_path / "cache", methods="RLM(F)") == 130
        interrupt()

    monkeypatch.setattr(networks, "SECONDS_BETWEEN_COPIES", 0.01)
    before_epoch(monkeypatch, epochs_run, 3, run_one_epoch_of_the_second)
    assert record(tmp_path, tmp_path / "cache") == 130
    pruned, random = checkpoints(tmp_path)
    assert "IPR" in pruned
    assert "RLM-F" in random


def test_a_damaged_checkpoint_is_named_and_left_alone(tmp_path, capsys):
    damaged = tmp_path / "networks" / "checkpoints" / "fmnist-seed0-Full-OPT-0123.safetensors"
    damaged.parent.mkdir(parents=True)
    damaged.write_bytes(b"cut short")
    assert record(tmp_path, tmp_path / "cache") == 1
    assert str(damaged) in capsys.readouterr().err
    assert damaged.read_bytes() == b"cut short"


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
        (["--minutes", "1", "-p", "sparsities", "83"], "such as 0.83"),
    ],
)
def test_bad_arguments_exit_2(arguments, message, capsys):
    assert main(["record", *arguments]) == 2
    assert message in capsys.readouterr().err
