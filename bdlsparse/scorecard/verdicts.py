"""From checks to verdicts: holds, fails, inconclusive, or not run."""

from collections.abc import Container, Iterable, Mapping
from itertools import product

import pandas as pd

from ..study.profiles import DATASETS
from ..study.records import recorded_table
from .claims import CLAIMS
from .evidence import Evidence
from .intervals import Interval, Quantity

TEMPERATURES = ("1", "1/N")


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
) -> pd.DataFrame:
    """One row for each check of each claim, data set and temperature; by default from the recorded tables.

    Rows of the `reduced` profile decide nothing: none of its runs has converged.
    """
    chosen = [claim for claim in CLAIMS if claims is None or claim.number in claims]
    tables = tables or {name: recorded_table(name) for name in {"metrics", *(c.table for c in chosen)}}
    tables = {name: table[table["profile"] != "reduced"] for name, table in tables.items()}
    rows = []
    for claim in chosen:
        for dataset, temperature in product(filter(datasets.__contains__, claim.datasets), TEMPERATURES):
            evidence = Evidence(tables, dataset, temperature)
            where = {
                "claim": claim.number,
                "dataset": dataset,
                "profile": evidence.profile(claim.table),
                "temperature": temperature,
            }
            for label, measured, accepted in claim.checks(evidence):
                interval = measured.interval() if isinstance(measured, Quantity) else measured
                outcome = {"accepted": accepted, "verdict": verdict_of(interval, accepted)}
                rows.append(where | {"check": label} | interval._asdict() | outcome)
    checks = pd.DataFrame(rows)
    return checks.assign(
        claim_verdict=checks.groupby(["claim", "dataset", "temperature"])["verdict"].transform(overall)
    )
