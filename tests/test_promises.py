"""What release 0fb2d3a offered still holds, and the package stays quick to start."""

import json

import released
from toys import FIXTURES, python


def test_runs_and_rows_keep_their_released_names(tmp_path, monkeypatch):
    monkeypatch.setenv("BDLSPARSE_OFFERS", "")
    assert released.names(tmp_path) == json.loads((FIXTURES / "names-0fb2d3a.json").read_text())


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
