"""The results that ship with the package, and the README's figures from them."""

import runpy
from itertools import product

import pytest
from toys import ROOT

import bdlsparse as bs
from bdlsparse.data import uci
from bdlsparse.method.data.published import DEBIAN_FMNIST
from bdlsparse.study import get_profile, on_record
from bdlsparse.study.lookup import at_temperature, find_rows
from bdlsparse.study.records import IDENTITY, recorded_table
from bdlsparse.study.verification import recompute

PRUNED_METHODS, RANDOM_METHODS = ("IP", "IPR"), ("RLM(IP)", "RLM(IPR)", "RLM(F)", "RGM")
COMPLETE_SEEDS = [0, 1, 2]
LEVELS = (8, 10, 14)
WATCHED = {("Full", 0), *product(("IPR", "RLM(IPR)", "RLM(F)", "RGM"), LEVELS[1:])}


@pytest.mark.parametrize(("seed", "temperature"), list(product(COMPLETE_SEEDS, [1, "1/N"])))
def test_the_records_cover_the_whole_grid(seed, temperature):
    def recorded(table, columns):
        rows = at_temperature(on_record(table), temperature).query(f"dataset == 'fmnist' and seed == {seed}")
        assert set(rows["profile"]) == {"paper"}
        return set(rows[columns].itertuples(index=False, name=None))

    single = [("Full", 0), *product(PRUNED_METHODS, LEVELS)]
    grid = {(method, rounds, 1, inference) for method, rounds in single for inference in ("OPT", "SGHMC")}
    grid |= set(product(RANDOM_METHODS, LEVELS, (1, 5, 10), ["SGHMC"]))
    assert recorded("metrics", ["method", "rounds", "chains", "inference"]) >= grid
    watched = WATCHED | {(method, LEVELS[0]) for method, rounds in WATCHED if rounds and seed == 0}
    assert recorded("traces", ["method", "rounds"]) == recorded("mixing", ["method", "rounds"]) >= watched


@pytest.mark.parametrize("temperature", [1, "1/N"])
def test_the_ess_of_five_chains_is_on_record(temperature):
    rows = at_temperature(on_record("mixing"), temperature).query("dataset == 'fmnist' and chains == 5")
    assert set(rows[["method", "rounds"]].itertuples(index=False)) >= WATCHED


def test_bdes_two_tables_are_on_record():
    splits = recorded_table("uci")[["dataset", "split"]].itertuples(index=False)
    assert set(splits) == set(product(uci.BDE_FILES, [0]))


def test_the_sweep_of_temperatures_is_on_record():
    swept = on_record("metrics").query("dataset == 'fmnist' and 1e-4 < temperature < 1")
    assert set(swept[["method", "temperature"]].itertuples(index=False)) == set(
        product(("Full", "IPR", "RLM(F)"), (1e-3, 1e-2, 1e-1))
    )


def test_the_chapter_on_uncertainty_has_every_row_for_three_seeds():
    table = on_record("uncertainty")
    assert set(table[["profile", "train_cases"]].itertuples(index=False)) == {("paper", 60_000)}
    alike = [column for column in IDENTITY["uncertainty"] if column != "seed"]
    assert (
        table.groupby(alike, dropna=False)["seed"].agg(lambda seeds: set(seeds) >= set(COMPLETE_SEEDS)).all()
    )


@pytest.mark.parametrize("temperature", [1, "1/N"])
@pytest.mark.parametrize(
    ("dataset", "level", "seeds"),
    [("cifar10", 83, {0, 1, 2}), ("cifar10", 95, {0}), ("cifar100", 83, {0}), ("cifar100", 95, {0})],
)
def test_the_headline_is_on_record_for_all_of_cifars_images(dataset, level, seeds, temperature):
    wanted = {"dataset": dataset, "profile": "short", "level": level, "T": temperature}
    metrics, *watched = (
        find_rows(recorded_table(name), **wanted) for name in ("metrics", "traces", "mixing")
    )
    assert set(metrics[["train_cases", "test_cases", "diverged"]].itertuples(index=False)) == {
        (50_000, 10_000, 0)
    }
    for (method, chains), inference in product([("IPR", 1), ("RLM(F)", 5)], ["OPT", "SGHMC"]):
        assert set(find_rows(metrics, method=method, chains=chains, inference=inference)["seed"]) >= seeds
    assert all(set(rows["method"]) >= {"IPR", "RLM(F)"} for rows in watched)


@pytest.mark.parametrize(("dataset", "seeds"), [("cifar10", {0, 1}), ("cifar100", {0})])
def test_every_recorded_seed_of_cifar_has_the_reduced_profiles_whole_grid(dataset, seeds):
    profile = get_profile("reduced", dataset)
    metrics, *watched = (
        recorded_table(name).query(
            "dataset == @dataset and profile == 'reduced'", local_dict={"dataset": dataset}
        )
        for name in ("metrics", "traces", "mixing")
    )
    single = [("Full", 0), *product(PRUNED_METHODS, profile.rounds)]
    grid = {(method, rounds, 1, inference) for method, rounds in single for inference in ("OPT", "SGHMC")}
    grid |= set(product(profile.random_methods, profile.rounds, profile.chain_counts, ["SGHMC"]))
    assert set(metrics[["train_cases", "test_cases", "diverged"]].itertuples(index=False)) == {
        (*profile.cases, 0)
    }
    assert metrics["data"].nunique() == 1
    assert set(metrics["seed"]) >= seeds
    for seed, temperature in product(set(metrics["seed"]), profile.temperatures):
        own, *others = (
            at_temperature(rows[rows["seed"] == seed], temperature) for rows in (metrics, *watched)
        )
        assert set(own[["method", "rounds", "chains", "inference"]].itertuples(index=False)) == grid
        assert [len(rows) for rows in others] == [len(WATCHED)] * 2


def test_the_short_profile_has_the_rates_that_scored_best_on_held_out_images():
    rates, profile = recorded_table("rates"), get_profile("short", "cifar10")
    assert set(rates[["train_cases", "test_cases"]].itertuples(index=False)) == {(48_000, 2_000)}
    choices = [("OPT", 1), ("SGHMC", 1), ("SGHMC", "1/N")]
    best = [list(find_rows(rates, inference=kind, T=T).nsmallest(1, "nll")["lr"]) for kind, T in choices]
    assert best == [[profile.sgd.lr], [profile.sghmc.lr], [profile.cold_lr]]


def test_claim_13_has_a_rank_normalised_ess_for_every_single_chain():
    single = on_record("mixing").query("dataset == 'fmnist' and chains == 1")
    assert (single[["bulk_ess_weights", "bulk_ess_predictions"]] > 0).all(axis=None)


def test_nothing_on_record_was_shortened_or_lost():
    results = bs.recorded_results().query("profile == 'paper' and dataset == 'fmnist'")
    assert set(results[["train_cases", "test_cases", "diverged"]].itertuples(index=False)) == {
        (60_000, 10_000, 0)
    }
    assert set(results.query("inference == 'SGHMC'")["samples"]) == {50}
    assert (results["parameters"] / results["samples"]).groupby(results["rounds"]).nunique().eq(1).all()


@pytest.mark.parametrize("name", [name for name in IDENTITY if name not in ("reports", "budget")])
def test_every_row_says_where_it_came_from(name):
    table = recorded_table(name, variants=True)
    assert table["id"].is_unique
    assert table[["profile", "settings", "version", "hardware"]].map(bool).all(axis=None)
    assert not table["version"].str.contains("edited").any()


@pytest.mark.skipif(not DEBIAN_FMNIST.exists(), reason="the full Fashion-MNIST is not installed")
@pytest.mark.filterwarnings("error:A worker stopped")
def test_todays_code_reproduces_a_recorded_row(tmp_path):
    wanted = "dataset == 'fmnist' and method == 'RGM' and rounds == 14 and chains == 1 and temperature == 1"
    assert recompute(on_record("metrics").query(wanted).iloc[0], None, tmp_path)["agrees"].all()


@pytest.mark.skipif(not DEBIAN_FMNIST.exists(), reason="the full Fashion-MNIST is not installed")
def test_todays_code_reproduces_a_tuned_row(tmp_path):
    wanted = (
        "train_cases == 54_000 and method == 'ER' and level == 98 and chains == 1 and inference == 'SGHMC'"
    )
    assert recompute(on_record("frontier").query(wanted).iloc[0], None, tmp_path)["agrees"].all()


def test_the_readme_has_the_headline_table_of_the_records():
    table = runpy.run_path(ROOT / "scripts" / "draw_headline.py")["table_in_markdown"]()
    assert table in (ROOT / "README.md").read_text(encoding="utf-8"), "run `make notebooks`"
