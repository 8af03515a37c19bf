"""Tables of verdicts, and the notice that says at what scale they were reached."""

import re
from itertools import chain

import pandas as pd

from ..scorecard.claims import CLAIMS
from ..scorecard.verdicts import UNDECIDED, only_tested
from ..study import get_profile
from ..study.profiles import CIFAR, DATASET_NAMES
from .text import Links, say, show_table

_SAYS = {claim.number: claim.says for claim in CLAIMS}
_UNTESTED = "not tested"
_SHORTENED = "shortened"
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
        f"**A shortened protocol.** The `{ours.name}` runs on {{}} use {images}, but {ours.sgd.epochs} "
        f"epochs of SGD where the paper has {papers.sgd.epochs}, {ours.sghmc.samples} samples where it has "
        f"{papers.sghmc.samples}, and {max(ours.chain_counts)} random masks where it has "
        f"{max(papers.chain_counts)}. We chose their learning rates on held-out images. Their results are "
        "therefore no verdict on the paper. The manual lists "
        "[all that was cut, and what is on record](../book/manual/cifar.md)."
    )


def _protocol(checks: pd.DataFrame) -> str:
    """A caption must say if its verdicts are not on the paper's own protocol."""
    run = checks[checks["dataset"].isin(CIFAR) & (checks["verdict"] != "not run")]
    papers = get_profile("paper", CIFAR[0])
    sentences = []
    for name in sorted({*run["profile"]} - {"paper"}):
        ours = get_profile(name, CIFAR[0])
        sentences.append(
            f" A result marked “{_SHORTENED}” describes our shortened runs, and is no verdict on the paper: "
            f"SGD ran for {ours.sgd.epochs} epochs and not {papers.sgd.epochs}, and the learning rate at "
            f"T = 1 was {ours.sghmc.lr:g} and not {papers.sghmc.lr:g}."
        )
    return "".join(sentences)


def _lacking(checks: pd.DataFrame) -> str:
    """What an open claim needs, in short: each kind of run once with all its sparsities, and then seeds."""
    is_open, is_untested = checks["claim_verdict"].isin(UNDECIDED), checks["claim_verdict"] == "not run"
    if is_untested.all():
        lacks = [*chain.from_iterable(checks["lacks"])]
    else:  # to name the runs that only one temperature lacks would deny that the other has them
        lacks = [*chain.from_iterable(checks.loc[is_open & ~is_untested, "lacks"])]
        lacks += [
            f"the runs at T\N{NBSP}=\N{NBSP}{each}"
            for each in checks.loc[is_untested, "temperature"].unique()
        ]
    levels: dict[str, list[str]] = {}
    for lack in dict.fromkeys(re.sub("(?<=^a second seed).*", "", each) for each in lacks):
        kind, _, level = lack.partition(" at ")
        levels.setdefault(kind, []).append(level)
    if "more seeds" in levels:
        levels.pop("a second seed", None)
    needs = [f"{kind} at {', '.join(sorted(at))}" if all(at) else kind for kind, at in levels.items()]
    return "; ".join(sorted(needs, key=lambda need: "seed" in need))


def _scale_of(checks: pd.DataFrame) -> pd.Series:
    is_marked = (checks["profile"] != "paper") & (checks["claim_verdict"] != "not run")
    return is_marked.map({True: f" ({_SHORTENED})", False: ""})


def show_verdicts(
    checks: pd.DataFrame, caption: str = "The paper's claims, put to our runs", *, linked: bool = False
) -> None:
    """From what `judge` makes: a table for each data set, of its claims by temperature.

    With `linked`, a claim's number leads to its table from `show_evidence` on the same page.
    """
    checks = checks.assign(cell=checks["claim_verdict"].replace("not run", _UNTESTED) + _scale_of(checks))
    for dataset, rows in checks.groupby("dataset"):
        card = rows.pivot_table("cell", "claim", "temperature", aggfunc="first").rename_axis("#")
        card = card.add_prefix("T\N{NBSP}=\N{NBSP}")
        card.insert(0, "The paper says", card.index.map(_SAYS))
        if (caveats := rows.groupby("claim")["caveat"].max()).any():
            card["Caveat"] = caveats
        if any(lacking := [_lacking(claim) for _, claim in rows.groupby("claim")]):
            card["What is lacking"] = lacking
        if linked:
            run = rows.query("claim_verdict != 'not run'").groupby("claim")["profile"].first()
            numbers = [_number(claim, dataset, run[claim]) if claim in run else claim for claim in card.index]
            card.index = pd.Index(numbers, object, name="#")
        name = DATASET_NAMES[str(dataset)]
        title = caption if name in caption else f"{caption}, on {name}"
        show_table(card, f"{title}.{_protocol(rows)}", mark=_COLOURED)


def _number(claim: int, dataset: object, profile: str) -> Links:
    place = _place(dataset, claim, profile)
    return Links({str(claim): f"evidence-{place}"}, f"verdict-{place}")


def _place(dataset: object, claim: int, profile: str) -> str:
    """One page may show a claim at two profiles."""
    return f"{dataset}-{claim}" if profile == "paper" else f"{dataset}-{profile}-{claim}"


def show_tally(checks: pd.DataFrame) -> None:
    """For each data set that was run: its claims in words, grouped by their verdicts at the two temperatures.

    A claim links to its evidence, which `show_evidence` must put on the same page.
    """
    for dataset, rows in only_tested(checks).groupby("dataset"):
        verdicts = rows.pivot_table("claim_verdict", ["claim", "profile"], "temperature", aggfunc="first")
        outcomes = verdicts.apply(_outcome, axis=1).sort_values(
            key=lambda each: each.map(_rank), kind="stable"
        )
        claims = [
            Links({f"{claim}. {_SAYS[claim]}": f"evidence-{_place(dataset, claim, profile)}"})
            for claim, profile in outcomes.index
        ]
        table = pd.DataFrame({"verdict": outcomes.to_numpy(), "The paper says": claims})
        caption = f"The paper's claims on {DATASET_NAMES[str(dataset)]}, sorted by verdict.{_protocol(rows)}"
        show_table(table, caption, mark=_COLOURED)


def _outcome(verdicts: pd.Series) -> str:
    """One claim's verdicts at both temperatures, in words."""
    if verdicts.nunique() == 1:
        return verdicts.iloc[0]
    each = verdicts.replace("not run", _UNTESTED) + " at T\N{NBSP}=\N{NBSP}" + verdicts.index
    was_run = verdicts != "not run"
    if was_run.all():
        return f"depends: {', '.join(each)}"
    return "; ".join([*each[was_run], *each[~was_run]])


def _rank(outcome: str) -> int:
    return ["holds", "depends", "fails", "inconclusive"].index(re.split("[ :]", outcome)[0])


def show_evidence(checks: pd.DataFrame) -> None:
    """For each claim and data set that was run: what its checks need, and what was measured."""
    checks = checks.assign(measured=checks.apply(_measured, axis=1))
    checks = checks[checks["claim_verdict"] != "not run"]
    for (number, dataset, profile), rows in checks.groupby(["claim", "dataset", "profile"], sort=False):
        table = rows.pivot_table("measured", ["check", "needs"], "temperature", aggfunc="first", sort=False)
        where = DATASET_NAMES[dataset]
        if profile != "paper":
            lr = get_profile(profile, dataset).sghmc.lr
            where += f", {_SHORTENED} protocol, with a learning rate of {lr:g} at T = 1"
        show_table(
            table.add_prefix("T = "),
            f"{number}. {_SAYS[number]} ({where}) {rows['caveat'].max()}".strip(),
            mark=_COLOURED,
            anchor=f"evidence-{_place(dataset, number, profile)}",
        )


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
