"""The scorecard's tables of verdicts."""

import pandas as pd
import pytest

from bdlsparse import viz
from bdlsparse.viz import verdicts


@pytest.fixture
def tables(monkeypatch):
    shown = []
    monkeypatch.setattr(verdicts, "show_table", lambda table, *_, **__: shown.append(table))
    return shown


@pytest.mark.parametrize(
    ("warm", "cold", "expected"),
    [
        ("holds", "holds", "holds"),
        ("fails", "holds", "depends: fails at T = 1, holds at T = 1/N"),
        ("holds in one seed", "not run", "holds in one seed at T = 1; not tested at T = 1/N"),
        ("not run", "fails", "fails at T = 1/N; not tested at T = 1"),
    ],
)
def test_a_verdict_at_one_temperature_does_not_pass_for_both(warm, cold, expected, tables):
    found = [warm, cold, "not run", "not run"]
    checks = pd.DataFrame({"claim": [14, 14, 15, 15], "temperature": ["1", "1/N"] * 2, "verdict": found})
    viz.show_tally(checks.assign(claim_verdict=found, dataset="cifar10", profile="paper"))
    (table,) = tables
    assert table["verdict"].str.replace("\N{NBSP}", " ").tolist() == [expected]


def test_runs_that_one_temperature_has_are_not_called_lacking(tables):
    found = ["inconclusive", "not run"]
    checks = pd.DataFrame({"temperature": ["1", "1/N"], "lacks": [("a second seed of Full",), ("Full",)]})
    checks = checks.assign(verdict=found, claim_verdict=found, caveat="")
    viz.show_verdicts(checks.assign(claim=14, dataset="cifar10", profile="paper"))
    (table,) = tables
    assert table["What is lacking"].item().replace("\N{NBSP}", " ") == "the runs at T = 1/N; a second seed"
