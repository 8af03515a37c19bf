"""Real processes: several workers, shared caches, signals, and a Dask cluster on loopback."""

import json
import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack

import pandas as pd
import psutil
import pytest
import torch
from toys import ROOT, tiny_study, wait_until

from bdlsparse.study.execution import scheduling
from bdlsparse.study.execution.pools import default_workers

EPOCHS = 150
SCRIPT = f"""
import sys
sys.path.insert(0, {str(ROOT / "tests")!r})
from toys import tiny_study

from bdlsparse.study.execution.pools import default_workers
from bdlsparse.method.training.trajectory import Trajectory
cache, workers, epochs = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
advance = Trajectory.advance
Trajectory.advance = lambda run: (print("epoch", flush=True), advance(run))
study = tiny_study(cache, epochs, workers=workers, checkpoint_seconds=0)
study.compute([study.sghmc(study.sgd("RGM", 4, draw=draw)) for draw in range(2)])
"""


@pytest.fixture
def launch():
    with ExitStack() as stack:

        def start(*arguments):
            command = [sys.executable, *map(str, arguments)]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return samples_in(tiny_study(tmp_path_factory.mktemp("unbroken"), EPOCHS))


def samples_in(study):
    runs = [study.sghmc(study.sgd("RGM", 4, draw=draw)) for draw in range(2)]
    return torch.stack([chain.values for chain in study.ensemble(runs).chains])


def scores_in(study):
    ensembles = [[study.sghmc(study.sgd("RLM(IP)", 4, draw=d), t) for d in range(3)] for t in (1, "1/N")]
    return study.evaluate(ensembles)[["accuracy", "nll", "ece"]]


def test_results_do_not_depend_on_the_number_of_workers(tmp_path, monkeypatch, epochs_run):
    monkeypatch.setattr(scheduling, "WORTH_A_PROCESS_SECONDS", 0)
    parallel = scores_in(tiny_study(tmp_path / "two", workers=2))
    assert not epochs_run
    assert parallel.equals(scores_in(tiny_study(tmp_path / "one")))


def test_after_kill_9_a_rerun_gives_the_very_result_and_repeats_no_work(
    tmp_path, launch, unbroken, epochs_run
):
    started = 0
    for epochs_allowed in (40, 283, 161):  # in SGD, in another SGD or a burn-in, and near a chain's end
        process = launch("-c", SCRIPT, tmp_path, 1, EPOCHS)
        for _ in range(epochs_allowed):
            assert process.stdout.readline()
        process.kill()
        started += epochs_allowed + len(process.stdout.readlines())
    assert torch.equal(samples_in(tiny_study(tmp_path, EPOCHS)), unbroken)
    assert started + len(epochs_run) <= 2 * (2 * EPOCHS + 4) + 3
    assert not list(tmp_path.rglob("*.part"))


def test_two_processes_share_a_cache_and_the_work(tmp_path, launch, unbroken):
    processes = [launch("-c", SCRIPT, tmp_path, 1, EPOCHS) for _ in range(2)]
    assert sum(process.communicate(timeout=300)[0].count("epoch") for process in processes) == 2 * (
        2 * EPOCHS + 4
    )
    assert [process.returncode for process in processes] == [0, 0]
    assert torch.equal(samples_in(tiny_study(tmp_path, EPOCHS)), unbroken)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_no_worker_outlives_its_study(tmp_path, launch, stop):
    # A test runner in the background inherits an ignored SIGINT, and would pass that on.
    heed_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    process = launch("-c", heed_ctrl_c + SCRIPT, tmp_path, 2, 100_000)
    wait_until(lambda: len(list(tmp_path.glob("run/*.safetensors"))) == 2)
    children = psutil.Process(process.pid).children(recursive=True)
    assert len(children) >= 2
    process.send_signal(stop)
    assert process.wait(timeout=30) != 0

    def is_gone(child):
        try:
            return child.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(is_gone, children)), seconds=30)


def test_a_dask_cluster_finishes_although_a_worker_is_killed_midway(tmp_path, launch, epochs_run):
    distributed = pytest.importorskip("distributed", reason="Dask is not installed")
    contact, loopback = (
        tmp_path / "scheduler.json",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    launch("-m", "dask", "scheduler", "--port", 0, "--scheduler-file", contact, *loopback)
    wait_until(lambda: contact.exists() and contact.read_text().rstrip().endswith("}"))
    address = json.loads(contact.read_text())["address"]
    workers = [
        launch("-m", "dask", "worker", address, "--nthreads", 1, "--no-nanny", *loopback) for _ in range(2)
    ]

    def kill_a_busy_worker():
        wait_until(lambda: len(list(tmp_path.glob("dask/run/*.safetensors"))) >= 2)
        os.kill(workers[0].pid, signal.SIGKILL)

    with distributed.Client(address) as client:
        client.wait_for_workers(2, timeout=120)
        killer = threading.Thread(target=kill_a_busy_worker)
        killer.start()
        by_address = tiny_study(tmp_path / "dask", EPOCHS, scheduler=address, checkpoint_seconds=0)
        samples = samples_in(by_address)
        killer.join()
        assert workers[0].wait() == -signal.SIGKILL
        scores = scores_in(tiny_study(tmp_path / "dask", scheduler=client))
        assert client.status == "running"
    assert not epochs_run
    assert torch.equal(samples, samples_in(tiny_study(tmp_path / "here", EPOCHS)))
    pd.testing.assert_frame_equal(scores, scores_in(tiny_study(tmp_path / "here")), check_exact=True)


@pytest.mark.parametrize(("gpus", "cores", "workers"), [(1, 1, 1), (1, 16, 4), (2, 6, 6), (4, 2, 4)])
def test_a_gpu_gets_several_runs_if_there_are_cores_to_feed_them(monkeypatch, gpus, cores, workers):
    monkeypatch.setattr("torch.cuda.device_count", lambda: gpus)
    monkeypatch.setattr("joblib.cpu_count", lambda **_: cores)
    assert default_workers("cuda") == workers
