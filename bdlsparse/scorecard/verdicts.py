"""From checks to verdicts: holds or fails, perhaps in one seed only; inconclusive; or not run."""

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
IN_ONE_SEED = " in one seed"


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
    for failure in ("fails", "fails" + IN_ONE_SEED):
        if failure in distinct:
            return failure
    if distinct == {"holds", "holds" + IN_ONE_SEED}:
        return "holds" + IN_ONE_SEED
    return distinct.pop() if len(distinct) == 1 else "inconclusive"


def judge(
    tables: Mapping[str, pd.DataFrame] | None = None,
    *,
    claims: Container[int] | None = None,
    datasets: Container[str] = DATASETS,
    profile: str | None = None,
) -> pd.DataFrame:
    """One row for each check of each claim, data set and temperature; by default from the recorded tables.

    A `verdict` is "holds", "fails", "inconclusive" or "not run". With a single seed it may also be "holds in
    one seed" or "fails in one seed", and `low` and `high` then allow only for the luck of the test set.

    Each claim is judged at the largest profile at which any of its checks was run, unless `profile` forces
    one. Only a verdict at "paper" is a verdict on the paper: "short" is a shortened protocol. Rows of
    "reduced" decide nothing, since none of its runs has converged.
    """
    chosen = [claim for claim in CLAIMS if claims is None or claim.number in claims]
    tables = tables or {name: recorded_table(name) for name in {"metrics", *(c.table for c in chosen)}}
    tables = {name: table[table["profile"] != "reduced"] for name, table in tables.items()}
    rows = []
    for claim in chosen:
        for dataset in filter(datasets.__contains__, claim.datasets):
            present = set(find_rows(tables[claim.table], dataset=dataset)["profile"])
            profiles = [profile] if profile else [name for name in reversed(PROFILES) if name in present]
            options = [_checks_at(name, claim, dataset, tables) for name in profiles or ["paper"]]
            rows += next((checks for checks in options if _were_run(checks)), options[0])
    checks = pd.DataFrame(rows)
    return checks.assign(
        claim_verdict=checks.groupby(["claim", "dataset", "temperature"])["verdict"].transform(overall)
    )


def only_tested(checks: pd.DataFrame) -> pd.DataFrame:
    """Drop from the table of `judge` each claim that is "not run" on a data set at both temperatures."""
    by_claim = checks.groupby(["dataset", "claim"])
    return by_claim.filter(lambda rows: rows["claim_verdict"].ne("not run").any())


def _checks_at(
    profile: str, claim: Claim, dataset: str, tables: Mapping[str, pd.DataFrame]
) -> list[dict[str, Any]]:
    rows = []
    for temperature in TEMPERATURES:
        where = {"claim": claim.number, "dataset": dataset, "profile": profile, "temperature": temperature}
        evidence = Evidence(tables, dataset, temperature).at(profile)
        caveat = claim.caveat(evidence) if claim.caveat and profile != "paper" else ""
        for label, measured, accepted in claim.checks(evidence):
            interval, verdict = decided(measured, accepted)
            lacks = _lacks(measured, interval) if verdict in UNDECIDED else ()
            wanted = {"accepted": accepted, "needs": _in_words(*accepted)}
            outcome = {"verdict": verdict, "lacks": lacks, "caveat": caveat}
            rows.append(where | {"check": label} | interval._asdict() | wanted | outcome)
    return rows


def _in_words(low: float, high: float) -> str:
    if math.isinf(low):
        return f"below {high:g}"
    return f"above {low:g}" if math.isinf(high) else f"{low:g} to {high:g}"


def decided(measured: Quantity | Interval, accepted: tuple[float, float]) -> tuple[Interval, str]:
    if isinstance(measured, Interval):
        return measured, verdict_of(measured, accepted)
    if interval := measured.interval_in_one_seed():
        verdict = verdict_of(interval, accepted)
        return interval, verdict if verdict in UNDECIDED else verdict + IN_ONE_SEED
    interval = measured.interval()
    return interval, verdict_of(interval, accepted)


def _lacks(measured: Quantity | Interval, interval: Interval) -> tuple[str, ...]:
    if isinstance(measured, Interval):
        return ("more rounds of the benchmark" if interval.seeds else "the benchmark",)
    return tuple(dict.fromkeys(measured.lacks())) or ("more seeds",)


def _were_run(checks: list[dict[str, Any]]) -> bool:
    return any(check["seeds"] > 0 for check in checks)
