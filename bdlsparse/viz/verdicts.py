"""Tables of verdicts, and the notice that says at what scale they were reached."""

import math
import re
from itertools import chain

import pandas as pd

from ..scorecard.claims import CLAIMS
from ..scorecard.verdicts import UNDECIDED
from ..study import get_profile
from ..study.profiles import CIFAR, DATASET_NAMES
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
    images = "every image" if ours.cases is None else f"{row['train_cases']:,} images"
    return (
        f"**Short schedules.** The `{ours.name}` runs on {{}} use {images}, but {ours.sgd.epochs} epochs of "
        f"SGD instead of {papers.sgd.epochs}, {ours.sghmc.samples} samples instead of "
        f"{papers.sghmc.samples}, and {max(ours.chain_counts)} chains wherever the paper has "
        f"{max(papers.chain_counts)}. The manual lists [all that was cut, and what is on "
        "record](../book/manual/cifar.md)."
    )


def _rates(checks: pd.DataFrame) -> str:
    """A chain at a small rate stays near its start, which a verdict at T = 1 must not hide."""
    run = checks[checks["dataset"].isin(CIFAR) & (checks["verdict"] != "not run")]
    papers = get_profile("paper", CIFAR[0]).sghmc.lr
    return "".join(
        f" On CIFAR, T = 1 at the {name} profile has a rate of {get_profile(name, CIFAR[0]).sghmc.lr:g}, "
        f"where the paper's is {papers:g}."
        for name in sorted({*run["profile"]} - {"paper"})
    )


def _lacking(checks: pd.DataFrame) -> str:
    """What an open claim needs, in short: each kind of run once with all its levels, and then seeds."""
    lacks = chain.from_iterable(checks.loc[checks["claim_verdict"].isin(UNDECIDED), "lacks"])
    levels: dict[str, list[str]] = {}
    for lack in dict.fromkeys(re.sub("(?<=^a second seed).*", "", each) for each in lacks):
        kind, _, level = lack.partition(" at ")
        levels.setdefault(kind, []).append(level)
    needs = [f"{kind} at {', '.join(sorted(at))}" if all(at) else kind for kind, at in levels.items()]
    return "; ".join(sorted(needs, key=lambda need: "seed" in need))


def _scale_of(checks: pd.DataFrame) -> pd.Series:
    is_marked = (checks["profile"] != "paper") & (checks["claim_verdict"] != "not run")
    return (" (" + checks["profile"] + ")").where(is_marked, "")


def show_verdicts(
    checks: pd.DataFrame, caption: str = "Verdicts by the scorecard's rules", *, linked: bool = False
) -> None:
    """From what `judge` makes: a table for each data set, of its claims by temperature.

    With `linked`, a claim's number leads to its table from `show_evidence` on the same page.
    """
    checks = checks.assign(cell=checks["claim_verdict"].replace("not run", _UNTESTED) + _scale_of(checks))
    for dataset, rows in checks.groupby("dataset"):
        card = rows.pivot_table("cell", "claim", "temperature", aggfunc="first").rename_axis("#")
        card = card.add_prefix("T\N{NBSP}=\N{NBSP}")
        card.insert(0, "The paper says", card.index.map(_SAYS))
        if any(lacking := [_lacking(claim) for _, claim in rows.groupby("claim")]):
            card["What is lacking"] = lacking
        if linked:
            run = set(rows.query("claim_verdict != 'not run'")["claim"])
            numbers = [_number(claim, dataset) if claim in run else claim for claim in card.index]
            card.index = pd.Index(numbers, object, name="#")
        name = DATASET_NAMES[str(dataset)]
        title = caption if name in caption else f"{caption}, on {name}"
        show_table(card, f"{title}.{_rates(rows)}", mark=_COLOURED)


def _number(claim: int, dataset: object) -> Links:
    return Links({str(claim): f"evidence-{dataset}-{claim}"}, f"verdict-{dataset}-{claim}")


def show_tally(checks: pd.DataFrame) -> None:
    """Which claims get each verdict, with links to them in `show_verdicts(..., linked=True)`."""
    rows: dict[tuple[str, str], dict[str, Links | str]] = {}
    for (dataset, temperature), card in checks.groupby(["dataset", "temperature"], sort=False):
        claims = card.drop_duplicates("claim").groupby("claim_verdict")["claim"].agg(list)
        row = rows[DATASET_NAMES[dataset], temperature] = {}
        for verdict in _COLOURED.split():
            targets = {str(n): f"verdict-{dataset}-{n}" for n in claims.get(verdict, [])}
            row[verdict] = Links(targets) if targets else "none"
        row[_UNTESTED] = f"{len(claims.get('not run', []))} claims"
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis(["data set", "T"])
    show_table(table, f"The claims that get each verdict, by number.{_rates(checks)}")


def show_evidence(checks: pd.DataFrame) -> None:
    """For each claim and data set that was run: what its checks need, and what was measured."""
    checks = checks.assign(
        needs=[_needs(*accepted) for accepted in checks["accepted"]], measured=checks.apply(_measured, axis=1)
    )
    checks = checks[checks["claim_verdict"] != "not run"]
    for (number, dataset, profile), rows in checks.groupby(["claim", "dataset", "profile"], sort=False):
        table = rows.pivot_table("measured", ["check", "needs"], "temperature", aggfunc="first", sort=False)
        where = DATASET_NAMES[dataset]
        if profile != "paper":
            where += f", {profile} profile; T = 1 at a rate of {get_profile(profile, dataset).sghmc.lr:g}"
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
    lacks = f"; lacks {', '.join(check['lacks'])}" if check["lacks"] else ""
    if check["verdict"] == "not run":
        return _UNTESTED + lacks
    digits = 3 if abs(check["estimate"]) < 10 and not check["check"].startswith("points") else 1
    estimate, low, high = (f"{check[name]:.{digits}f}" for name in ("estimate", "low", "high"))
    if check["low"] == check["high"]:
        interval = " (exact)"
    else:
        interval = "" if low == "-inf" else f" ({low}\N{NBSP}to\N{NBSP}{high})"
    return f"{check['verdict']}: {estimate}{interval}{lacks}"
