"""Tables of verdicts, and the notice that says at what scale they were reached."""

import math

import pandas as pd

from ..data.published import SOURCES
from ..scorecard.claims import CLAIMS
from ..study import get_profile
from ..study.profiles import CIFAR
from .style import DATASET_NAMES
from .text import Links, say, show_table

_SAYS = {claim.number: claim.says for claim in CLAIMS}
_UNTESTED = "not tested"
_COLOURED = "holds fails inconclusive"


def say_scale(results: pd.DataFrame) -> None:
    """Warn if CIFAR's recorded `results` are from a smaller profile than the paper's, or are missing."""
    notices: dict[str, list[str]] = {}
    for dataset in CIFAR:
        rows = results[results["dataset"] == dataset]
        if rows.empty:
            notices.setdefault("**Not tested:** nothing is on record here for {}.", []).append(dataset)
        for _, row in rows[rows["profile"] != "paper"].drop_duplicates("profile").iterrows():
            notices.setdefault(_notice(row), []).append(dataset)
    for notice, datasets in notices.items():
        say("> " + notice.format(" and ".join(DATASET_NAMES[dataset] for dataset in datasets)))


def _notice(row: pd.Series) -> str:
    ours, papers = (get_profile(name, row["dataset"]) for name in (row["profile"], "paper"))
    cuts = (
        f"{ours.sgd.epochs} epochs of SGD instead of {papers.sgd.epochs}, "
        f"{ours.sghmc.samples} samples instead of {papers.sghmc.samples}, "
        f"and {max(ours.chain_counts)} chains wherever the paper has {max(papers.chain_counts)}"
    )
    manual = "The manual lists [all that was cut, and what is on record](../book/manual/cifar.md)."
    if ours.cases is None:
        return f"**Short schedules.** The `short` runs on {{}} use every image, but {cuts}. {manual}"
    return (
        f"**Reduced scale.** The runs on {{}} use {row['train_cases']:,} of the "
        f"{SOURCES[row['dataset']].cases[0]:,} training images, {cuts}. None has converged, so they are only "
        f"a rehearsal, and no verdict comes from them. {manual}"
    )


def _scale_of(checks: pd.DataFrame) -> pd.Series:
    is_marked = (checks["profile"] != "paper") & (checks["claim_verdict"] != "not run")
    return (" (" + checks["profile"] + ")").where(is_marked, "")


def show_verdicts(
    checks: pd.DataFrame, caption: str = "Verdicts by the scorecard's rules", *, linked: bool = False
) -> None:
    """From the table that `judge` makes: a row for each claim, and a column for each setting that was run.

    With `linked`, a claim's number leads to its table from `show_evidence` on the same page.
    """
    checks = checks.assign(
        column=checks["dataset"].map(DATASET_NAMES) + ", T\N{NBSP}=\N{NBSP}" + checks["temperature"],
        cell=checks["claim_verdict"].replace("not run", _UNTESTED) + _scale_of(checks),
    )
    run = checks.groupby("column").filter(lambda rows: (rows["verdict"] != "not run").any())
    places = checks["column"].where(
        checks["dataset"].isin(run["dataset"]), checks["dataset"].map(DATASET_NAMES)
    )
    if untested := sorted({*places} - {*run["column"]}):
        first, last = checks["claim"].agg(["min", "max"])
        span = f"{first} {'and' if last == first + 1 else 'to'} {last}"
        say(f"**Claims {span} are {_UNTESTED}** on {'; '.join(untested)}.")
    if run.empty:
        return
    card = run.pivot_table("cell", "claim", "column", aggfunc="first").rename_axis("#")
    dash = " A dash: the paper makes no such claim for that data set." * int(card.isna().any(axis=None))
    card.insert(0, "The paper says", card.index.map(_SAYS))
    if linked:
        shown = run.query("claim_verdict != 'not run'").groupby("claim")["dataset"].first()
        card.index = pd.Index([_number(claim, shown.get(claim)) for claim in card.index], object, name="#")
    show_table(card, f"{caption}.{dash}", mark=_COLOURED)
    lone = run.query("seeds == 1 and verdict == 'inconclusive'")["dataset"].map(DATASET_NAMES).unique()
    if len(lone):
        say(
            f"On {' and '.join(lone)}, a comparison that rests on one seed has no interval, so it is "
            "*inconclusive* however large the difference. The scorecard's tables of evidence mark those, "
            "and show which way each points."
        )


def _number(claim: int, dataset: str | None) -> Links | int:
    if dataset is None:
        return claim
    return Links({str(claim): f"evidence-{dataset}-{claim}"}, f"verdict-{_card_of(dataset)}-{claim}")


def _card_of(dataset: str) -> str:
    return "cifar" if dataset in CIFAR else dataset


def show_tally(checks: pd.DataFrame) -> None:
    """Which claims get each verdict, with links to them in `show_verdicts(..., linked=True)`."""
    rows: dict[tuple[str, str], dict[str, Links | str]] = {}
    for (dataset, temperature), own in checks.groupby(["dataset", "temperature"], sort=False):
        claims = own.drop_duplicates("claim").groupby("claim_verdict")["claim"].agg(list)
        row = rows[DATASET_NAMES[dataset], temperature] = {}
        for verdict in _COLOURED.split():
            targets = {str(n): f"verdict-{_card_of(dataset)}-{n}" for n in claims.get(verdict, [])}
            row[verdict] = Links(targets) if targets else "none"
        row[_UNTESTED] = f"{len(claims.get('not run', []))} claims"
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["data set", "T"])
    show_table(table, "The claims that get each verdict, by number")


def show_evidence(checks: pd.DataFrame) -> None:
    """For each claim and data set that was run: what its checks need, and what was measured."""
    checks = checks.assign(
        needs=[_needs(*accepted) for accepted in checks["accepted"]], measured=checks.apply(_measured, axis=1)
    )
    checks = checks[checks["claim_verdict"] != "not run"]
    for (number, dataset, profile), rows in checks.groupby(["claim", "dataset", "profile"], sort=False):
        table = rows.pivot_table("measured", ["check", "needs"], "temperature", aggfunc="first", sort=False)
        where = DATASET_NAMES[dataset] + f", {profile} profile" * (profile != "paper")
        show_table(
            table.add_prefix("T = "),
            f"{number}. {_SAYS[number]} ({where})",
            mark=_COLOURED,
            anchor=f"evidence-{dataset}-{number}",
        )


def _needs(low: float, high: float) -> str:
    if math.isinf(low):
        return f"below {high:g}"
    return f"above {low:g}" if math.isinf(high) else f"{low:g} to {high:g}"


def _measured(check: pd.Series) -> str:
    if check["verdict"] == "not run":
        return _UNTESTED
    digits = 3 if abs(check["estimate"]) < 10 and not check["check"].startswith("points") else 1
    estimate, low, high = (f"{check[name]:.{digits}f}" for name in ("estimate", "low", "high"))
    interval = "one seed" if low == "-inf" else f"{low} to {high}"
    return f"{check['verdict']}: {estimate} ({'exact' if check['low'] == check['high'] else interval})"
