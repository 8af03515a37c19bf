"""From checks to verdicts: holds, fails, inconclusive, or not run."""

import math
from collections.abc import Container, Iterable, Mapping
from typing import Any

import pandas as pd

from ..study.intervals import Interval, Quantity
from ..study.lookup import find_rows
from ..study.profiles import DATASETS, PROFILES
from ..study.records import recorded_table
from .claims import CLAIMS, Claim
from .evidence import Evidence

TEMPERATURES = ("1", "1/N")
UNDECIDED = ("inconclusive", "not run")


def verdict_of(interval: Interval, accepted: tuple[float, float]) -> str:
    """A check holds if its whole interval is accepted, and fails if none of it is."""
    if interval.seeds == 0:
        return "not run"
    if accepted[0] < interval.low and interval.high < accepted[1]:
        return "holds"
    return "fails" if interval.high <= accepted[0] or interval.low >= accepted[1] else "inconclusive"


def overall(verdicts: Iterable[str]) -> str:
    """A claim holds if all its checks do, and fails if one does."""
    distinct = set(verdicts)
    if "fails" in distinct:
        return "fails"
    return distinct.pop() if len(distinct) == 1 else "inconclusive"


def judge(
    tables: Mapping[str, pd.DataFrame] | None = None,
    *,
    claims: Container[int] | None = None,
    datasets: Container[str] = DATASETS,
    profile: str | None = None,
) -> pd.DataFrame:
    """One row for each check of each claim, data set and temperature; by default from the recorded tables.

    Each claim is judged at one profile: that in which most of its checks have an interval or, failing that,
    a value, and of equals the largest. `profile` forces one. Rows of `reduced` decide nothing, since none
    of its runs has converged.
    """
    chosen = [claim for claim in CLAIMS if claims is None or claim.number in claims]
    tables = tables or {name: recorded_table(name) for name in {"metrics", *(c.table for c in chosen)}}
    tables = {name: table[table["profile"] != "reduced"] for name, table in tables.items()}
    rows = []
    for claim in chosen:
        for dataset in filter(datasets.__contains__, claim.datasets):
            present = set(find_rows(tables[claim.table], dataset=dataset)["profile"])
            profiles = [profile] if profile else [name for name in reversed(PROFILES) if name in present]
            options = (_checks_at(name, claim, dataset, tables) for name in profiles or ["paper"])
            rows += max(options, key=_coverage)
    checks = pd.DataFrame(rows)
    return checks.assign(
        claim_verdict=checks.groupby(["claim", "dataset", "temperature"])["verdict"].transform(overall)
    )


def _checks_at(
    profile: str, claim: Claim, dataset: str, tables: Mapping[str, pd.DataFrame]
) -> list[dict[str, Any]]:
    rows = []
    for temperature in TEMPERATURES:
        where = {"claim": claim.number, "dataset": dataset, "profile": profile, "temperature": temperature}
        for label, measured, accepted in claim.checks(Evidence(tables, dataset, temperature).at(profile)):
            interval = measured.interval() if isinstance(measured, Quantity) else measured
            outcome: dict[str, Any] = {"accepted": accepted, "verdict": verdict_of(interval, accepted)}
            outcome["lacks"] = _lacks(measured, interval) if outcome["verdict"] in UNDECIDED else ()
            rows.append(where | {"check": label} | interval._asdict() | outcome)
    return rows


def _lacks(measured: Quantity | Interval, interval: Interval) -> tuple[str, ...]:
    if isinstance(measured, Interval):
        return ("more rounds of the benchmark" if interval.seeds else "the benchmark",)
    return tuple(dict.fromkeys(measured.lacks())) or ("more seeds",)


def _coverage(checks: list[dict[str, Any]]) -> tuple[int, int]:
    """It looks at what was run, and never at how that came out."""
    return sum(math.isfinite(check["low"]) for check in checks), sum(check["seeds"] > 0 for check in checks)
