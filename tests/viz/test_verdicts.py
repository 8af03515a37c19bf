"""The scorecard's summary table."""

import pandas as pd
import pytest

from bdlsparse import viz
from bdlsparse.viz import verdicts


@pytest.mark.parametrize(
    ("warm", "cold", "expected"),
    [
        ("holds", "holds", "holds"),
        ("fails", "holds", "depends: fails at T = 1, holds at T = 1/N"),
        ("holds in one seed", "not run", "holds in one seed at T = 1; not tested at T = 1/N"),
        ("not run", "fails", "fails at T = 1/N; not tested at T = 1"),
    ],
)
def test_a_verdict_at_one_temperature_does_not_pass_for_both(warm, cold, expected, monkeypatch):
    tables = []
    monkeypatch.setattr(verdicts, "show_table", lambda table, *_, **__: tables.append(table))
    found = [warm, cold, "not run", "not run"]
    checks = pd.DataFrame({"claim": [14, 14, 15, 15], "temperature": ["1", "1/N"] * 2, "verdict": found})
    viz.show_tally(checks.assign(claim_verdict=found, dataset="cifar10", profile="paper"))
    (table,) = tables
    assert table["verdict"].str.replace("\N{NBSP}", " ").tolist() == [expected]
