import signal
import subprocess
import sys

import nbformat
import papermill
import pytest
from toys import wait_until

import bdlsparse as bs
from bdlsparse.cli import main
from bdlsparse.study import recorded_table

SETUP = "import pathlib, time\nfrom bdlsparse.study import Study, as_list, check_parameters, offer"
PARAMETERS = 'dataset = "fmnist"\nprofile = "smoke"\nseed = 0\ntemperatures = [1]\ncache_dir = None'
LIVE = """check_parameters()
study = Study(dataset, profile, seed, cache_dir=cache_dir)
starts = [study.sgd("RGM", 4, draw=draw) for draw in range(2)]
ensembles = [[study.sghmc(start, t, samples=5) for start in starts] for t in as_list(temperatures)]
offer("metrics", study.evaluate(ensembles))"""


def write_chapter(root, name, *cells):
    notebook = nbformat.v4.new_notebook(
        metadata={"kernelspec": {"name": "python3", "display_name": "", "language": "python"}}
    )
    notebook.cells = [nbformat.v4.new_code_cell(source, metadata={"tags": tags}) for source, *tags in cells]
    (root / "notebooks").mkdir(exist_ok=True)
    nbformat.write(notebook, root / "notebooks" / f"{name}.ipynb")


@pytest.fixture
def root(tmp_path, monkeypatch):
    write_chapter(tmp_path, "toy", [SETUP], [PARAMETERS, "parameters"], [LIVE], ["1 / 0", "recorded"])
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_estimate_record_and_verify(root, capsys):
    options = ["toy", "-p", "temperatures", "[1e-3, 1/N]", "-p", "cache_dir", "cache"]
    assert main(["estimate", *options]) == 0
    assert "In all: 6 runs" in capsys.readouterr().out
    assert not (root / "cache").exists()

    assert main(["record", *options, "--records", "records"]) == 0
    rows = bs.recorded_results("records")
    assert rows["temperature"].tolist() == pytest.approx([1e-3, 1 / 300])
    assert main(["cache", "--cache-dir", "cache"]) == 0
    assert "6 files" in capsys.readouterr().out

    verify = ["verify", rows["id"][1], "--records", "records"]
    assert main(verify) == 0
    table = root / "records" / "metrics.csv"
    table.write_text(table.read_text().replace(f"{rows['nll'][1]:.12g}", "0.1"))
    assert main(verify) == 1


def test_estimate_counts_the_runs_of_every_part(root, capsys):
    live = "for part in as_list(parts):\n    study.compute([study.sgd(part, 4)])"
    study = 'study = Study("fmnist", "smoke", cache_dir="cache")'
    cells = [SETUP], ['parts = ["ER", "RGM"]  # masks', "parameters"], [f"{study}\n{live}"], ["", "recorded"]
    write_chapter(root, "two", *cells)
    assert main(["estimate", "two"]) == 0
    assert "In all: 2 runs" in capsys.readouterr().out


def test_verify_also_knows_chains_that_share_a_start(root, capsys):
    pool = 'runs = [study.sghmc(study.sgd("ER", 4), samples=2, repeat=i) for i in range(3)]'
    live = (
        f'study = Study(dataset, profile)\n{pool}\noffer("budget", study.evaluate([runs]).assign(starts=1))'
    )
    write_chapter(root, "shared", [SETUP], [PARAMETERS, "parameters"], [live], ["", "recorded"])
    assert main(["record", "shared", "--records", "records"]) == 0
    row = recorded_table("budget", "records").iloc[0]
    assert main(["verify", row["id"], "--records", "records"]) == 0
    assert capsys.readouterr().out.count(f"{row['nll']:.6f}") == 2


def test_a_batch_goes_on_after_a_failure_and_exits_1(root, capsys):
    write_chapter(root, "odd", ["seed = 0", "parameters"], ["assert seed == 2, 'not that seed'"])
    assert main(["run", "odd", "--seed", "1", "2"]) == 1
    printed = capsys.readouterr()
    assert "odd-1 failed: AssertionError: not that seed" in printed.err
    assert "odd-2 took" in printed.out
    assert main(["run", "odd", "--seed", "2"]) == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "-p", "temperature", "1"], "Did you mean 'temperatures'"),
        (["run", "tyo"], "Did you mean 'toy'"),
        (["run", "--profile", "papr"], "Did you mean 'paper'"),
        (["run", "--profile", "reduced"], "is for CIFAR"),
        (["estimate", "--dataset", "cifar"], "Unknown data set"),
        (["record", "--seed", "x"], "A seed must be a whole number"),
        (["run", "--root", "nowhere"], "no notebooks"),
        (["verify", "nothing"], "No row has the id"),
    ],
)
def test_bad_arguments_exit_2_before_anything_runs(root, capsys, arguments, message):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err
    assert not (root / "runs").exists()


def test_help_lists_the_commands(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    assert "{" not in (text := capsys.readouterr().out)
    assert all(
        command in text for command in ("run", "estimate", "record", "verify", "cache", "book", "predict")
    )


def test_plain_papermill_also_refuses_a_misspelt_parameter(root):
    with pytest.raises(papermill.PapermillExecutionError, match="Did you mean 'seed'"):
        papermill.execute_notebook("notebooks/toy.ipynb", "out.ipynb", {"sede": 1}, progress_bar=False)


def test_ctrl_c_exits_130(root):
    write_chapter(root, "slow", ["import time; open('started', 'w'); time.sleep(100)"])
    heed_ctrl_c = "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    with subprocess.Popen(
        [sys.executable, "-c", f"{heed_ctrl_c}; import bdlsparse.cli.__main__", "run", "slow"]
    ) as process:
        wait_until((root / "started").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(timeout=60) == 130
