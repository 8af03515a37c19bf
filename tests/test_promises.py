"""What release 0fb2d3a offered still holds, and the package stays quick to start."""

import json
import pickle

import pytest
import released
from toys import FIXTURES, python

from bdlsparse.former_paths import MOVED


def test_runs_and_rows_keep_their_released_names(tmp_path, monkeypatch):
    monkeypatch.setenv("BDLSPARSE_OFFERS", "")
    assert released.names(tmp_path) == json.loads((FIXTURES / "names-0fb2d3a.json").read_text())


def test_the_imports_of_the_released_notebooks_work():
    code = """import bdlsparse as bs
from bdlsparse.study import baselines, claims
from bdlsparse.study.benchmark import race
from bdlsparse.study.evidence import at_temperature
from bdlsparse.study.intervals import Quantity
from bdlsparse.study.parameters import as_temperature
from bdlsparse.study.provenance import code_version, hardware
from bdlsparse.study.verdicts import judge
from bdlsparse.data.published import SUBSET_FILE, read_images
claims.SAME_NLL = (0.5, 2.0)
print(judge(claims=[8])["accepted"][0], callable(baselines.dense_mlp), bs.study.Study.__name__)"""
    assert python(code).strip() == "(-inf, 2.0) True Study"


@pytest.mark.parametrize(
    "name",
    [
        "data.arrays\nArrayInputs",
        "data.columns\nTableInputs",
        "chain\nChain",
        "chain\nBackend",
        "ensemble\nEnsemble",
        "sampler\nSGHMC",
    ],
)
def test_a_pickle_finds_a_class_that_has_moved(name):
    assert f"bdlsparse.{name.split()[0]}" in MOVED
    assert pickle.loads(f"cbdlsparse.{name}\n.".encode()).__name__ == name.split()[1]


def test_the_method_loads_without_the_study_and_the_help_without_pytorch():
    code = """import sys, contextlib
import bdlsparse as bs, bdlsparse.cli
with contextlib.suppress(SystemExit):
    bdlsparse.cli.main(["--help"])
print("torch" in sys.modules)
bs.MLP, bs.sample_sghmc, bs.Ensemble
print([name for name in "bdlsparse.study distributed numba matplotlib".split() if name in sys.modules])
from bdlsparse import *
print(callable(recorded_results), "train_sgd" in dir(bs), hasattr(bs, "nothing"))"""
    assert python(code).splitlines()[-3:] == ["False", "[]", "True True False"]
