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


def test_everyone_had_as_many_trials_and_no_winner_is_at_an_edge(recorded):
    team = ["train_cases", "method", "level", "chains", "inference"]
    searches = on_record("trials").groupby(team)
    assert set(searches.groups) >= set(recorded.query("chains != 3").groupby(team).groups)
    for (images, *_, inference), tried in searches:
        dials = {"OPT": ["sgd_lr", "weight_decay"], "Laplace": ["prior_precision", "temperature"]}
        values = tried[dials.get(inference, ["lr", "prior_precision", "temperature"])]
        winner = values[tried["won"] == 1].iloc[0]
        assert len(tried) == (10 if images == 54_000 else 15)
        assert ((values.min() < winner) & (winner < values.max())).all()
    seeds = recorded.query("level in [83, 95]").groupby(team)["seed"].nunique()
    assert (set(seeds), set(recorded.query("diverged > 0")["train_cases"])) == ({5}, {600})


def test_teams_win_and_sparse_ones_most(recorded, gap):
    full = recorded.query("train_cases == 54_000")
    nll = full.pivot_table("nll", ["method", "level", "inference"], "chains").dropna()
    assert (nll[10] < nll[1]).all()
    for kind in ("OPT", "SGHMC"):
        assert all(gap(("IPR", level, 10, kind), ("Full", 0, 10, kind))["nll"] < 0 for level in (83, 95, 98))
        assert nll[1].xs(kind, level="inference").idxmin() == ("Full", 0)
    assert gap(("IPR", 98, 10, "OPT"), ("Full", 0, 1, "OPT"))["high"] < 0
    seconds = full.query("level == 95 and chains == 10").groupby("method")["train_seconds"].mean()
    assert 4.5 < seconds["IPR"] / seconds["SET"] < 6


def test_the_mask_matters_but_ten_random_ones_make_up_for_it(gap):
    for size in (1, 10):
        behind = [gap((method, 95, size, "SGHMC"), ("IPR", 95, size, "SGHMC")) for method in MASKS[1:]]
        assert 0 < behind[0]["low"] < behind[0]["nll"] < behind[1]["nll"] < behind[2]["nll"]
        for method in MASKS[1:]:
            assert abs(gap((method, 83, size, "SGHMC"), ("IPR", 83, size, "SGHMC"))["nll"]) < 0.01
    moderate, high = (gap(("RLM(F)", level, 10, "SGHMC"), ("IPR", level, 1, "SGHMC")) for level in (83, 95))
    assert max(moderate["high"], high["low"]) < 0 < high["high"]


def test_sampling_adds_little_to_a_team(recorded, gap):
    def gain(method, level, size=10, **options):
        return gap((method, level, size, "SGHMC"), (method, level, size, "OPT"), **options)

    teams = [("Full", 0), *((method, level) for method in MASKS for level in (83, 95))]
    assert min(gain(*team)["nll"] for team in teams) > -0.007
    assert max(gain(*team)["high"] for team in [("Full", 0), ("IPR", 83), ("IPR", 95), ("SET", 83)]) < 0
    assert min(gain(method, 95)["low"] for method in ("ER", "RLM(F)")) > 0
    assert [team for team in teams if gain(*team, measure="recalibrated_nll")["high"] < 0] == [("IPR", 83)]
    assert all(gain("ER", 95, images=images)["high"] > 0 for images in (600, 6_000))
    assert max(gain("IPR", 95, 1)["nll"], gain("ER", 95, 1, images=6_000)["nll"]) < -0.02
    assert recorded.query("inference == 'SGHMC' and level < 98")["temperature"].max() < 0.5


def test_no_rival_gains_half_as_much_as_ten_networks(gap):
    def gain(inference, size=1):
        return gap(("Full", 0, size, inference), ("Full", 0, 1, "OPT"))["nll"]

    assert all(gain("OPT", 10) / 2 < gain(name) < -0.005 for name in ("IVON", "SWAG", "SGHMC"))
    assert abs(gain("Laplace")) < 0.001
    assert gap(("SET", 95, 1, "subspace"), ("SET", 95, 1, "OPT"))["nll"] > 0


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
