"""The four experiments, the masks, and the first page."""

from itertools import product

import numpy as np
import pytest

from bdlsparse.scorecard import judge
from bdlsparse.study import CIFAR, get_profile, on_record, recorded_table, summary
from bdlsparse.study.intervals import Quantity

LEVELS, BOTH, RANDOM = (83, 89, 95), ("1", "1/N"), ("RLM(F)", "RGM", "RLM(IPR)")


def test_no_chain_diverges(fmnist, short):
    assert fmnist["nll"].notna().all()
    assert short["nll"].notna().all()


def test_pruning_spares_the_last_layer():
    masks = on_record("masks")
    assert (masks.groupby("rounds")["sparsity"].nunique() == 1).all()
    kept = (
        masks.query("level == 95").groupby("method")["kept"].apply(lambda rows: np.mean(list(rows), axis=0))
    )
    assert kept["IPR"][0] < kept["IP"][0]
    assert kept["IPR"][2] > 3 * kept["RLM(F)"][2]


def test_accuracy_barely_moves_and_nll_depends_on_temperature(fmnist, means):
    accuracy, nll, ece = (each.xs(1, level="chains") for each in means(fmnist, "accuracy", "nll", "ece"))
    lost_83, lost_95 = (
        max(accuracy["Full", 0, T] - accuracy[method, level, T] for method in ("IP", "IPR") for T in BOTH)
        for level in (83, 95)
    )
    assert lost_83 < lost_95 < 0.015
    assert abs(accuracy["IPR", 95, "1"] - accuracy["Full", 0, "1"]) < 0.01
    assert nll["IP", 83, "1"] < nll["Full", 0, "1"] < nll["IP", 95, "1"]
    for level in LEVELS:
        assert nll["Full", 0, "1/N"] < nll["IPR", level, "1/N"] < nll["IP", level, "1/N"]
    assert ece["IP", 83, "1"] < ece["Full", 0, "1"] < ece["IP", 83, "1/N"]
    assert ece["Full", 0, "1/N"] < ece["IP", 83, "1/N"]


def test_pruning_costs_little_on_cifar10_and_much_on_cifar100(short):
    cold = short.query("T == '1/N' and chains == 1")
    accuracy = summary(cold, "accuracy", by=["dataset", "method", "level"])["accuracy"]
    ten, hundred = accuracy["cifar10"], accuracy["cifar100"]
    assert ten["Full", 0] - 0.025 < ten["IPR", 95] < ten["Full", 0] < ten["IPR", 83]
    assert ten["IPR", 95] < ten["IP", 95] < ten["Full", 0]
    lost = 100 * (hundred["Full", 0] - hundred.xs(95, level="level"))
    assert lost[["IP", "IPR"]].round().tolist() == [6, 15]


def test_the_headline_depends_on_temperature(fmnist, means):
    (nll,) = means(fmnist, "nll")
    for method in RANDOM:
        assert nll[method, 10, 83, "1/N"] < nll["IPR", 1, 83, "1/N"]
        assert nll[method, 10, 83, "1"] > 1.02 * nll["IPR", 1, 83, "1"]
        assert all(nll[method, 10, 95, T] > nll["IPR", 1, 95, T] for T in BOTH)
    for T in BOTH:
        fixed, copied, pruned = nll["RLM(F)", 10, 95, T], nll["RLM(IPR)", 10, 95, T], nll["IPR", 1, 95, T]
        assert (fixed + pruned) / 2 < copied < fixed
    assert nll["RLM(F)", 1, 83, "1/N"] < nll["IPR", 1, 83, "1/N"]


def test_the_first_chains_gain_most(fmnist, means):
    nll, ece = (each.loc["RLM(F)", :, 83, "1/N"] for each in means(fmnist, "nll", "ece"))
    assert nll[1] - nll[5] > nll[5] - nll[10] > 0
    assert ece[1] < ece[10]


def test_random_masks_take_more_epochs_and_less_time(fmnist, means):
    epochs, seconds = means(fmnist, "train_epochs", "train_seconds")
    random, pruned = ("RLM(F)", 10, 89, "1"), ("IPR", 1, 89, "1")
    assert epochs[random] > epochs[pruned]
    assert seconds[random] < seconds[pruned]


@pytest.mark.parametrize("dataset", ["cifar10", "cifar100"])
def test_pruning_wins_on_short_schedules(short, means, dataset):
    nll, epochs = means(short[short["dataset"] == dataset], "nll", "train_epochs")
    behind = nll["RLM(F)", 5] / nll["IPR", 1]
    assert all(behind[83, T] > 1.1 for T in (*BOTH, "SGD"))
    assert behind[95, "1/N"] > behind[83, "1/N"]
    assert 0.8 < epochs["RLM(F)", 5, 83, "1"] / epochs["IPR", 1, 83, "1"] < 1.25


def test_longer_training_closes_most_of_the_gap(short, means):
    rows = short.query("dataset == 'cifar10' and level == 83")
    controlled = rows.query("method == 'RLM(F)' and T == 'SGD-long'")["seed"]
    entrants = [
        ("RLM(F)", 1, 83, "SGD"),
        ("RLM(F)", 5, 83, "SGD"),
        ("RLM(F)", 1, 83, "SGD-long"),
        ("IPR", 1, 83, "SGD"),
    ]
    nll, epochs = (
        each[entrants] for each in means(rows[rows["seed"].isin(controlled)], "nll", "train_epochs")
    )
    brief, pooled, longer, pruned = nll
    assert pruned < longer < min(pooled, (brief + pruned) / 2)
    assert (epochs / epochs.min()).tolist() == [1, 5, 5, 5]


def test_the_traces_are_level():
    traces = on_record("traces", dataset="fmnist").query("level < 95")
    inll = traces.groupby(["method", "level", "T"])["inll"].apply(lambda rows: np.mean(list(rows), axis=0))
    assert all(abs(trace[75:].mean() / trace[50:75].mean() - 1) < 0.03 for trace in inll)
    assert inll["RGM", 89, "1/N"][:10].mean() > inll["RGM", 89, "1/N"][50:].mean()


def test_it_matters_what_the_ess_is_of(means):
    single = on_record("mixing", dataset="fmnist").query("chains == 1")
    columns = "bulk_ess_weights", "bulk_ess_predictions", "rank_rhat_weights", "rank_rhat_predictions"
    weights, predictions, rhat, rhat_predictions, heat = means(single, *columns, "kinetic_temperature")
    hot, cold = ("IPR", 1, 95, "1"), ("IPR", 1, 95, "1/N")
    assert (heat > 0).all()
    assert weights[cold] < weights[hot] < predictions[hot] < predictions[cold]
    assert 2.5 < predictions[hot] / weights[hot] < 3.5
    assert predictions.xs("1", level="T").idxmax() == ("Full", 1, 0)
    assert rhat[hot] > 1.1 > rhat_predictions[hot]
    correction = 1 - get_profile("paper").sghmc.friction / 2
    assert abs(correction * (heat[hot] - heat[cold]) - 1) < 0.05 < correction * heat[cold]


def test_five_cold_chains_have_the_papers_pattern_and_do_not_agree(means):
    (ess,) = means(on_record("mixing", dataset="fmnist"), "ess_weights")
    hot, cold = (ess.xs((5, T), level=["chains", "T"]) for T in BOTH)
    assert cold["Full", 0] < cold["IPR", 89] < cold["IPR", 95]
    for method in RANDOM:
        assert 0.4 < cold[method, 95] / cold["IPR", 95] < min(0.6, hot[method, 95] / hot["IPR", 95])
    assert hot.idxmax() == ("IPR", 95)
    assert min(hot.min(), cold.min()) > 5.78  # the largest in the paper's Table 5
    assert hot.max() < min(15, 5 * ess["IPR", 1, 95, "1"])


def test_one_dense_network_is_hard_to_beat(fmnist, means):
    nll, size = means(fmnist, "nll", "bytes")
    network, ten = ("Full", 1, 0, "SGD"), ("RLM(IPR)", 10, 83, "1/N")
    assert nll["Full", 1, 0, "1/N"] < nll[network] < nll["Full", 1, 0, "1"]
    for method, level in product(("IP", "IPR"), LEVELS):
        assert nll[method, 1, level, "1"] < nll[method, 1, level, "SGD"]
    assert nll[network] < min(nll["IPR", 1, level, "1/N"] for level in LEVELS)
    assert abs(nll[ten] / nll[network] - 1) < 0.02
    assert round(size[ten] / size[network]) == 10


@pytest.mark.parametrize("dataset", ["cifar10", "cifar100"])
def test_only_the_cold_chain_gains_on_cifar(short, means, dataset):
    nll = means(short[short["dataset"] == dataset], "nll")[0]["IPR", 1, 83]
    assert nll["1/N"] < 0.98 * nll["SGD"] < nll["1"] < 1.02 * nll["SGD"]


def in_seeds_with_a_control(rows):
    rows = rows[rows["seed"].isin(rows.query("T == 'SGD-long'")["seed"])]
    return summary(rows, ["train_epochs", "nll", "accuracy", "ece"], by="T")


def test_longer_sgd_does_not_match_the_cold_chain(short):
    table = in_seeds_with_a_control(short.query("dataset == 'cifar10' and method == 'IPR' and level == 83"))
    cold, control, plain = (table.loc[T] for T in ("1/N", "SGD-long", "SGD"))
    assert control["train_epochs"] == cold["train_epochs"]
    assert cold["nll"] < 0.95 * plain["nll"] < 0.95 * control["nll"]
    assert abs(cold["accuracy"] - control["accuracy"]) < 0.005
    assert cold["ece"] < control["ece"]


def test_longer_sgd_matches_the_dense_cold_chain_on_cifar100(short):
    table = in_seeds_with_a_control(short.query("dataset == 'cifar100' and method == 'Full'"))
    cold, control = table.loc["1/N"], table.loc["SGD-long"]
    assert control["seeds"] == 1
    assert control["train_epochs"] == cold["train_epochs"]
    assert control["accuracy"] > cold["accuracy"]
    assert 0.98 * cold["nll"] < control["nll"] < cold["nll"]
    assert 2 * cold["ece"] < control["ece"]
    verdicts = judge(claims=[14], datasets=["cifar100"], profile="short").set_index("temperature")[
        "claim_verdict"
    ]
    assert verdicts["1/N"] == "holds"


def test_batch_norm_is_not_why_the_papers_rate_loses():
    rows = recorded_table("metrics", variants=True)
    rows = rows.query("dataset == 'cifar10' and profile == 'short'")
    rows = rows.query("method == 'IPR' and level == 83 and T == '1'")
    nll = rows.pivot(index="seed", columns="variant", values="nll").dropna().mean()
    fitted = nll["lr=0.2, batch_norm='fitted'"]
    assert fitted == pytest.approx(nll["lr=0.2"], rel=0.01)
    assert fitted > 1.1 * nll[""]


def test_fitted_statistics_cost_the_cold_chain_a_little():
    rows = recorded_table("metrics", variants=True).query("dataset == 'cifar10' and T == '1/N'")
    nll = rows.groupby("variant")["nll"].mean()
    assert 1.01 < nll["batch_norm='fitted'"] / nll["batch_norm='running'"] < 1.03


def test_the_scorecard_on_the_headline():
    checks = judge()
    assert set(checks["claim"]) == set(range(1, 18))
    headline = checks.query("claim == 8 and check.str.contains('RLM.F')").set_index(
        ["dataset", "temperature"]
    )
    assert headline.loc["fmnist", "claim_verdict"].to_dict() == {"1": "fails", "1/N": "holds"}
    assert headline.loc["cifar10", ["profile", "verdict"]].to_numpy().tolist() == [["short", "fails"]] * 2
    assert (headline.loc["cifar100", "estimate"] > 1).all()
    assert (checks["lacks"].map(bool) == checks["verdict"].isin(["inconclusive", "not run"])).all()


def test_the_shortened_protocol_says_that_pruned_chains_trained_longer():
    caveats = judge(claims=[1, 2], datasets=["cifar10"], profile="short").groupby("claim")["caveat"].first()
    assert caveats.str.findall(r"\d+").tolist() == [["93", "29"], ["141", "29"]]


def dense_at_the_papers_schedule(table):
    return recorded_table(table).query("dataset == 'cifar10' and profile == 'paper' and method == 'Full'")


def test_on_cifar_only_the_dense_network_is_judged_at_the_papers_schedule():
    """When more is, rewrite the README's limits, the first page, the scorecard and the page on CIFAR."""
    run = judge(datasets=CIFAR, profile="paper").query("verdict != 'not run'")
    assert run[["claim", "temperature", "verdict"]].to_numpy().tolist() == [
        [12, "1", "inconclusive"],
        [12, "1/N", "inconclusive"],
        [14, "1", "inconclusive"],
        [14, "1/N", "holds in one seed"],
    ]
    drifts = run.query("claim == 12")["estimate"]
    assert drifts.round(2).tolist() == [0.93, 0.95]


def test_the_cold_dense_chain_at_the_papers_schedule_beats_sgd_on_every_score():
    dense = dense_at_the_papers_schedule("metrics")
    network, chain = dense.query("T == 'SGD'"), dense.query("T == '1/N'")
    gain = (Quantity.of(chain, "accuracy") - Quantity.of(network, "accuracy")).interval_in_one_seed()
    assert gain.low > 0
    assert round(gain.estimate, 2) == 0.02
    for score, share in {"nll": 2 / 3, "ece": 1 / 2}.items():
        ratio = (Quantity.of(chain, score) / Quantity.of(network, score)).interval_in_one_seed()
        assert ratio.high < 1
        assert ratio.estimate == pytest.approx(share, abs=0.02)
    assert chain["accuracy"].item() < 0.917  # published for SGD at a learning rate of 0.1


def test_one_sample_of_the_cold_dense_chain_is_about_as_good_as_the_sgd_network():
    network = dense_at_the_papers_schedule("metrics").query("T == 'SGD'")
    trace = dense_at_the_papers_schedule("traces").query("T == '1/N'").iloc[0]
    of_samples = trace["inll"][int(trace["burn_in"]) :]
    assert np.mean(of_samples) == pytest.approx(network["nll"].item(), rel=0.02)
    assert round(network["nll"].item(), 3) == 0.435


def test_only_pyros_ess_of_the_cold_dense_predictions_comes_near_the_papers():
    columns = ["ess_weights", "bulk_ess_weights", "ess_predictions", "bulk_ess_predictions"]
    ess = dense_at_the_papers_schedule("mixing").set_index("T")[columns].stack()
    papers = 39.8  # Table 3
    nearest = ess.pop(("1/N", "ess_predictions"))
    assert nearest == pytest.approx(papers, rel=0.2)
    assert ess.max() < papers / 2
    assert ess["1/N", "bulk_ess_predictions"] < nearest / 4


def test_pyros_ess_of_the_cold_dense_predictions_has_almost_the_same_median_as_mean():
    cold = dense_at_the_papers_schedule("mixing").query("T == '1/N'").iloc[0]
    assert cold["median_ess_predictions"] == pytest.approx(cold["ess_predictions"], rel=0.03)


def test_the_dense_chain_at_the_papers_schedule_trades_accuracy_for_calibration_at_the_same_nll():
    dense = dense_at_the_papers_schedule("metrics")
    network, chain = dense.query("T == 'SGD'"), dense.query("T == '1'")
    assert 0.035 < network["accuracy"].item() - chain["accuracy"].item() < 0.04
    assert chain["ece"].item() < network["ece"].item() / 5
    ratio = (Quantity.of(chain, "nll") / Quantity.of(network, "nll")).interval_in_one_seed()
    assert [round(value, 2) for value in (ratio.estimate, ratio.low, ratio.high)] == [1.0, 0.93, 1.07]


def test_the_dense_network_at_the_papers_schedule_is_as_accurate_as_a_published_one():
    dense = recorded_table("metrics").query("dataset == 'cifar10' and method == 'Full' and T == 'SGD'")
    papers, short = (dense[dense["profile"] == profile] for profile in ("paper", "short"))
    accuracy = Quantity.of(papers, "accuracy").interval_in_one_seed()
    assert accuracy.low < 0.888 < accuracy.high  # Frankle et al. (2020), Table 1, ResNet-20 "Low"
    assert 0 < accuracy.estimate - short["accuracy"].mean() < 0.01
    assert Quantity.of(papers, "nll").interval_in_one_seed().low > short["nll"].max()
    assert papers["ece"].item() > 2 * short["ece"].mean()


def test_on_cifar_10_ip_is_ahead_of_ipr_at_every_level_but_not_surely(short, means):
    (nll,) = means(short.query("dataset == 'cifar10'"), "nll")
    for level, T in product(LEVELS, ("SGD", *BOTH)):
        assert nll["IP", 1, level, T] < nll["IPR", 1, level, T]
    ratios = judge(claims=[4], datasets=["cifar10"], profile="short").query("check.str.contains('IP ÷ IPR')")
    assert ratios["estimate"].between(0.96, 0.97).tolist() == [True, True]
    assert (ratios["high"] - 1).abs().max() < 0.02


def test_on_cifar_10_the_pruned_chain_is_behind_a_dense_network_only_at_95():
    checks = judge(claims=[16], datasets=["cifar10"], profile="short")
    assert (checks["estimate"] > 1).tolist() == [False, False, True] * 2
    assert set(checks["claim_verdict"]) == {"fails"}


def test_on_cifar_10_five_rlm_ipr_chains_are_behind_the_pruned_chain_and_a_dense_network():
    checks = judge(claims=[8, 17], datasets=["cifar10"], profile="short").query(
        "check.str.contains('RLM.IPR')"
    )
    checks = checks.set_index(["claim", "temperature"]).sort_index()
    assert (checks["estimate"] > 1).all()
    assert checks["verdict"].tolist()[:3] == ["fails"] * 3


def test_on_cifar_only_the_cold_chains_still_improve():
    halves = (
        judge(claims=[12], datasets=CIFAR, profile="short")
        .query("check.str.contains('half')")
        .dropna(subset="estimate")
    )
    hot, cold = (halves.loc[halves["temperature"] == T, "estimate"] for T in BOTH)
    assert (hot - 1).abs().max() < 0.02
    assert cold.max() < 0.97
    assert set(halves.query("temperature == '1/N'")["claim_verdict"]) == {"fails"}


def test_on_cifar_10_copied_layer_rates_close_under_a_third_of_the_gap(short, means):
    (nll,) = means(short.query("dataset == 'cifar10'"), "nll")
    for T in BOTH:
        fixed, copied, pruned = nll["RLM(F)", 5, 83, T], nll["RLM(IPR)", 5, 83, T], nll["IPR", 1, 83, T]
        assert 0 < (fixed - copied) / (fixed - pruned) < 1 / 3
