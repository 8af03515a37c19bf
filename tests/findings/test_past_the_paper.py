"""The chapters on HMC, uncertainty and regression."""

from itertools import product

import torch

from bdlsparse.study import on_record

LEVELS, BOTH = (83, 89, 95), ("1", "1/N")
NETWORK, FULL = ("Full", 1, 0, "SGD"), ("Full", 1, 0, "1")
PRUNED, TEN = ("IPR", 1, 95, "1"), ("RLM(F)", 10, 95, "1")


def test_more_starts_beat_a_better_sampler():
    recorded = on_record("posterior").groupby(["method", "chains", "inference"]).mean(numeric_only=True)
    assert (on_record("posterior").query("chains == 1").groupby(["method", "inference"]).size() == 5).all()
    for method in ("IPR", "RLM(F)"):
        one, ten = (recorded.loc[method, size] for size in (1, 10))
        distance = one["total_variation"]
        assert ten["total_variation"]["SGD"] < distance.min()
        assert max(ten["passes"]["SGD"], one["passes"]["MCLMC"]) < 0.27 * one["passes"]["HMC"]
        brief = distance[["SGHMC", "cold SGHMC", "SWAG", "subspace", "Laplace"]]
        assert (brief - distance["SGD"]).abs().max() < 0.005 < distance["IVON"] - distance["SGD"]
        assert distance[["MCLMC", "SGHMC, long"]].max() < distance["HMC"] + 0.01
        assert ten["total_variation"].median() < ten["total_variation"].min() + 0.011


def test_only_ten_chains_with_the_full_noise_disagree_enough():
    means = on_record("posterior").groupby(["chains", "inference", "method"]).mean(numeric_only=True)
    one, ten = (means["variance_ratio"][size].unstack() for size in (1, 10))
    assert ten.loc["SGD"].between(0.66, 0.75).all()
    assert (ten.loc["cold SGHMC"] - ten.loc["SGD"]).abs().max() < 0.05
    assert ((ten.loc["MCLMC"] - 1).abs() < (ten.loc["SGHMC"] - 1).abs()).all()
    assert ten.loc["SGHMC"].between(0.87, 1.13).all()
    assert one.loc["SGHMC"].between(0.45, 0.55).all()
    assert one.loc["cold SGHMC"].between(0.08, 0.12).all()
    assert min(one.loc["IVON"].min(), ten.loc["IVON"].min()) > 1.1
    correlations = means["variance_correlation"].xs("SGHMC", level="inference").round(1)
    assert (set(correlations[1]), set(correlations[10])) == ({0.7}, {0.9})


def test_the_two_sets_agree_where_single_chains_do_not():
    pools = on_record("reference")
    assert set(pools[["train_cases", "chains", "prior_precision"]].itertuples(index=False)) == {
        (6_000, 64, 60)
    }
    assert (pools["between_chains"] / pools["between_pools"]).between(4, 6).all()
    assert pools["early_to_late"].max() < 0.01
    assert pools["between_pools"].max() < 0.02


def test_disagreement_finds_digits_but_not_errors(means):
    recorded = on_record("uncertainty")
    errors, entropy, disagreement = means(recorded, "error_auroc", "foreign_auroc", "foreign_epistemic_auroc")
    assert errors.max() < errors[NETWORK] + 0.01
    assert errors[TEN] < errors[PRUNED]
    gain, cold = entropy - entropy[NETWORK], [("IPR", 1, 95, "1/N"), ("Full", 1, 0, "1/N")]
    assert gain[[FULL, TEN, ("RLM(F)", 10, 95, "1/N")]].between(0.015, 0.035).all()
    assert gain[cold].abs().max() < 0.01
    assert (disagreement - entropy)[cold].max() < 0 < (disagreement - entropy)[[FULL, PRUNED, TEN]].min()
    assert (disagreement["RLM(F)"] > entropy["RLM(F)"]).all()


def test_pruning_shrinks_the_epistemic_part(means):
    epistemic, aleatoric, brier = means(on_record("uncertainty"), "epistemic", "aleatoric", "brier")
    assert epistemic[NETWORK] == 0 < epistemic.drop(NETWORK).min()
    assert epistemic[PRUNED] < epistemic["IPR", 1, 83, "1"] < epistemic[FULL]
    assert aleatoric[TEN] > aleatoric["RLM(F)", 10, 83, "1"] > aleatoric[FULL]
    assert brier["Full", 1, 0, "1/N"] < brier[NETWORK] < min(brier[FULL], brier["IPR", 1, 83, "1"])


def test_rejecting_keeps_the_ranking_and_a_shift_turns_it_over(means):
    recorded = on_record("uncertainty")

    def at(series, strength):
        along = series.partition("_")[0]
        point = recorded.apply(lambda row: row[series][row[along].index(strength)], axis=1)
        return means(recorded.assign(point=point), "point")[0]

    kept, turned, noisy = at("rejected_accuracy", 20), at("rotation_nll", 30), at("noise_nll", 2)
    assert kept[TEN] < kept[PRUNED] < kept[NETWORK]
    assert turned[TEN] < turned[FULL] < turned[NETWORK]
    assert noisy[TEN] < noisy[NETWORK] < noisy[PRUNED]
    assert at("noise_ece", 0.5)[TEN] > 2 * at("noise_ece", 0.5)[NETWORK]
    assert at("rotation_ece", 60).min() > 0.3
    for nll, level, T in product((turned, noisy), LEVELS, BOTH):
        assert nll["RLM(F)", 10, level, T] < nll["IPR", 1, level, T]
    assert set(recorded["noise"].str[3]) == {2}  # as the chapter picks them
    assert set(recorded["rotation"].str[2]) == {30}


def test_all_are_overconfident_at_60_degrees():
    recorded = on_record("predictions")
    accuracy = recorded.groupby("strength")["accuracy"].mean()
    assert accuracy[0] > accuracy[4]
    assert (recorded.query("corruption == 'rotation' and strength == 3")["ece"] > 0.39).all()


def test_the_coats_bars_grow_at_the_first_step():
    rows = on_record("predictions").query("corruption == 'rotation' and T == '1'")
    widest = rows.apply(
        lambda row: (torch.tensor(row["high"]) - torch.tensor(row["low"]))[40:50].max(), axis=1
    )
    assert widest[rows["strength"] == 0].max() < 0.15 < 0.5 < widest[rows["strength"] == 1].min()


def test_the_band_shows_growing_noise_and_doubt_in_the_gap(live):
    posteriors = live("regression", "posteriors", profile="quick")["posteriors"]
    densest, _, sparsest = (each.uncertainty(torch.tensor([[-2.3]])).epistemic for each in posteriors)
    assert sparsest < densest
    for posterior in posteriors:
        found = posterior.uncertainty(torch.tensor([[-1.2], [0.0], [1.2]]))
        assert found.aleatoric[2] > 2 * found.aleatoric[0]
        assert found.epistemic[1] > 2 * found.epistemic[[0, 2]].max()
