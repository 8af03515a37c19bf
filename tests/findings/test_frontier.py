"""The chapter on which method to take, and the code that the explorer gives for its rows."""

from dataclasses import replace

import pytest

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.study import on_record, summary

MASKS = ["IPR", "SET", "ER", "RLM(F)"]


@pytest.fixture(scope="module")
def recorded():
    return on_record("frontier")


@pytest.fixture(scope="module")
def gap(recorded):
    """Between two teams, each given as method, level, members and inference."""

    def between(one, other, measure="nll", images=54_000):
        teams = recorded[recorded["train_cases"] == images].groupby(
            ["method", "level", "chains", "inference"]
        )
        return summary(teams.get_group(one), measure, "dataset", minus=teams.get_group(other)).iloc[0]

    return between


def test_everyone_had_ten_trials_and_no_winner_is_at_an_edge(recorded):
    team = ["train_cases", "method", "level", "chains", "inference"]
    searches = on_record("trials").groupby(team)
    assert set(searches.groups) >= set(recorded.query("chains != 3").groupby(team).groups)
    for (*_, inference), tried in searches:
        dials = {"OPT": ["sgd_lr", "weight_decay"], "Laplace": ["prior_precision", "temperature"]}
        values = tried[dials.get(inference, ["lr", "prior_precision", "temperature"])]
        winner = values[tried["won"] == 1].iloc[0]
        assert len(tried) == 10
        assert ((values.min() < winner) & (winner < values.max())).all()
    seeds = recorded.query("level in [83, 95]").groupby(team)["seed"].nunique()
    assert (set(seeds), recorded["diverged"].sum()) == ({5}, 0)


def test_teams_win_and_sparse_ones_most(recorded, gap):
    full = recorded.query("train_cases == 54_000")
    nll = full.pivot_table("nll", ["method", "level", "inference"], "chains").dropna()
    assert (nll[10] < nll[1]).all()
    for kind in ("OPT", "SGHMC"):
        assert gap(("IPR", 95, 10, kind), ("Full", 0, 10, kind))["high"] < 0
        assert nll[1].xs(kind, level="inference").idxmin() == ("Full", 0)
        assert nll[10].xs(kind, level="inference").groupby("level").min().diff()[95] < 0.003
    assert gap(("IPR", 95, 3, "OPT"), ("Full", 0, 1, "OPT"))["nll"] < 0
    seconds = full.query("level == 95 and chains == 10").groupby("method")["train_seconds"].mean()
    assert 4.5 < seconds["IPR"] / seconds["SET"] < 6


def test_the_mask_matters_but_ten_random_ones_make_up_for_it(gap):
    for size in (1, 10):
        behind = [gap((method, 95, size, "SGHMC"), ("IPR", 95, size, "SGHMC")) for method in MASKS[1:]]
        assert 0 < behind[0]["low"] < behind[0]["nll"] < behind[1]["nll"] < behind[2]["nll"]
        assert 0 < gap(("RLM(F)", 83, size, "SGHMC"), ("IPR", 83, size, "SGHMC"))["nll"] < behind[2]["nll"]
    moderate, high = (gap(("RLM(F)", level, 10, "SGHMC"), ("IPR", level, 1, "SGHMC")) for level in (83, 95))
    assert max(moderate["high"], high["low"]) < 0 < high["high"]


@pytest.mark.parametrize("method", ["Full", *MASKS])
def test_the_explorers_code_has_the_chapters_settings(method, live, monkeypatch):
    found = live("frontier", "live", methods=[method], teams=[2])
    monkeypatch.setattr(bs, "load_data", lambda _: found["study"].data)
    for row, (_, team) in zip(
        viz.TradeOffExplorer(found["live"]).data["rows"], found["live"].iterrows(), strict=True
    ):
        exec(row["code"], names := {})
        entry = found["Entry"](method, team["level"], team["inference"])
        *before, run = found["plan"](found["study"], entry, team.to_dict(), 0).lineage()
        if team["inference"] == "SGHMC":
            assert replace(run.settings, **names["sghmc"]) == run.settings
            run = before.pop()
        assert bool(names["sgd"].pop("rewire", None)) == (method == "SET")
        assert replace(run.settings, **names["sgd"]) == run.settings
        for step in before:
            pruning = names["pruning"]
            assert (pruning["rounds"], pruning["fraction"]) == (len(before), run.fraction)
            assert replace(step.settings, **{name: pruning[name] for name in names["sgd"]}) == step.settings
        assert len(names["posterior"]) == team["samples"]
        assert names["member"].sparsity == pytest.approx(team["sparsity"], abs=1e-3)
