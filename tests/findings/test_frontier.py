"""What the tuned comparison, the first page and the README say, held to the records."""

import pytest
from toys import ROOT

from bdlsparse.scorecard import headline, judge
from bdlsparse.study import on_record, recorded_table, summary

MASKS = ["IPR", "SET", "ER", "RLM(F)"]
MODEL = ["method", "level", "chains", "inference"]


@pytest.fixture(scope="module")
def recorded():
    return on_record("frontier")


@pytest.fixture(scope="module")
def survey(recorded):
    """The rows of a model, given as its method, sparsity, members and inference."""
    rows = recorded.query("epochs not in [60, 600]").groupby([*MODEL, "train_cases"])
    return lambda *model, images=54_000: rows.get_group((*model, images))


@pytest.fixture(scope="module")
def dense(recorded):
    return recorded.query("method == 'Full' and chains == 1 and epochs == 60")


def gap(one, other):
    return summary(one, "nll", "dataset", minus=other).iloc[0]


def test_the_headline_table_says_what_the_prose_says():
    verdicts = headline().set_index(["dataset", "level", "setting"])["verdict"].sort_index()
    assert verdicts["fmnist"].tolist() == ["fails", "holds", "holds", "fails", "fails", "holds"]
    assert set(verdicts.drop("fmnist")) == {"not run"}
    scorecard = judge(claims=[8], datasets=["fmnist"]).groupby("temperature")["claim_verdict"].first()
    assert scorecard.to_dict() == verdicts["fmnist"][83][["1", "1/N"]].to_dict()


def test_the_tuned_headline_gives_both_sides_the_same(recorded, survey):
    equal = recorded.query("inference == 'SGHMC' and samples == 50")
    assert set(equal["train_epochs"]) == {600}
    assert equal.groupby(["level", "method"])["seed"].nunique().tolist() == [5] * 4
    trials = on_record("trials").query("epochs in [60, 600]")
    counts = trials.groupby(["inference", "level", "method", "chains"]).size()
    assert counts["OPT"].tolist() == [10] * 7
    assert counts.drop("OPT").tolist() == [15] * 5

    sides = dict(list(equal.groupby(["method", "level"])))
    at_83, at_95 = (gap(sides["RLM(F)", level], sides["IPR", level]) for level in (83, 95))
    assert max(at_83["high"], at_95["high"]) < 0
    assert at_83["nll"] < at_95["nll"]
    shorter = survey("IPR", 95, 1, "SGHMC")
    assert shorter["nll"].mean() < sides["IPR", 95]["nll"].mean()
    assert gap(sides["RLM(F)", 95], shorter)["nll"] < 0 < gap(sides["RLM(F)", 95], shorter)["high"]


def test_no_dense_network_in_the_book_beats_the_baseline(recorded, dense, fmnist):
    others = [recorded, fmnist, recorded_table("race", variants=True).query("variant == 'dense'")]
    for rows in others:
        single = rows.query("dataset == 'fmnist' and method == 'Full' and chains == 1 and inference == 'OPT'")
        assert dense["nll"].mean() <= single.groupby("settings")["nll"].mean().min() + 1e-9


def test_the_recommendation_and_its_limits(survey, dense):
    pruned, regrown = survey("IPR", 98, 10, "OPT"), survey("SET", 95, 10, "OPT")
    assert max(gap(pruned, dense)["high"], gap(regrown, dense)["high"]) < 0
    assert pruned["bytes"].mean() < dense["bytes"].mean() / 2
    assert [rows["train_epochs"].mean() for rows in (pruned, regrown, dense)] == [1_200, 480, 60]
    three, one = (gap(survey("IPR", 98, size, "OPT"), dense) for size in (3, 1))
    assert three["low"] < 0 < three["nll"] < one["low"]


def test_at_equal_training_ten_pruned_networks_match_ten_dense_ones(recorded, dense):
    rows = recorded.query("train_epochs == 600 and chains == 10 and inference == 'OPT'")
    pruned, ten_dense = rows.query("method == 'IPR'"), rows.query("method == 'Full'")
    assert gap(pruned, ten_dense)["nll"] < 0 < gap(pruned, ten_dense)["high"] < 0.005
    assert gap(pruned, dense)["high"] < 0
    assert 24 < ten_dense["bytes"].mean() / pruned["bytes"].mean() < 27
    assert (len(pruned), len(ten_dense)) == (5, 3)
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for each in (pruned, ten_dense, dense):
        assert f"{each['nll'].mean():.3f} in {each['bytes'].mean() / 1e6:.1f} MB" in readme


def test_ensembles_win_and_the_mask_matters_at_95(recorded, survey):
    rows = recorded.query("train_cases == 54_000 and epochs < 60")
    nll = rows.pivot_table("nll", ["method", "level", "inference"], "chains").dropna()
    assert (nll[10] < nll[1]).all()
    for kind in ("OPT", "SGHMC"):
        assert nll[1].xs(kind, level="inference").idxmin() == ("Full", 0)
        at_83, at_95 = ([nll.loc[(method, level, kind), 10] for method in MASKS] for level in (83, 95))
        assert max(at_83) - min(at_83) < 0.01
        assert at_95 == sorted(at_95)
    epochs = rows.query("chains == 10").pivot_table("train_epochs", "level", "method").dropna(subset="IPR")
    assert (epochs["IPR"] > 2 * epochs["SET"]).all()


def test_sampling_adds_little_to_an_ensemble(recorded, survey):
    def gain(method, level, size=10, **options):
        return gap(*(survey(method, level, size, kind, **options) for kind in ("SGHMC", "OPT")))

    ensembles = [("Full", 0), *((method, level) for method in MASKS for level in (83, 95))]
    assert min(gain(*each)["nll"] for each in ensembles) > -0.007
    assert min(gain(method, 95)["low"] for method in ("ER", "RLM(F)")) > 0
    assert all(gain("ER", 95, images=images)["high"] > 0 for images in (600, 6_000))
    assert gain("IPR", 95, 1)["nll"] < -0.02
    assert recorded.query("inference == 'SGHMC' and level < 98")["temperature"].max() < 0.5


def test_subspace_inference_gains_nothing_where_sghmc_gains_a_little(recorded):
    rows = dict(
        list(recorded.query("method == 'IPR' and level == 95 and epochs == 600").groupby("inference"))
    )
    assert abs(gap(rows["subspace"], rows["OPT"])["nll"]) < 0.001
    assert -0.007 < gap(rows["SGHMC"], rows["OPT"])["nll"] < -0.003
    assert set(rows["subspace"]["samples"]) == set(rows["SGHMC"]["samples"]) == {50}


def test_no_other_method_gains_half_as_much_as_ten_networks(survey, dense):
    def gain(inference, size=1):
        return gap(survey("Full", 0, size, inference), survey("Full", 0, 1, "OPT"))["nll"]

    for name in ("IVON", "SWAG", "SGHMC"):
        assert gain("OPT", 10) / 2 < gain(name) < -0.005
        assert survey("Full", 0, 1, name)["nll"].mean() > dense["nll"].mean()
    assert abs(gain("Laplace")) < 0.001


def test_five_sparse_networks_are_the_best_use_of_one_networks_memory_but_not_on_cifar():
    rows = recorded_table("race", variants=True)
    models = dict(list(rows.query("dataset == 'fmnist'").groupby("variant")))
    gaps = {name: gap(models["sparse ensemble"], other) for name, other in models.items()}
    assert max(each["nll"] for each in gaps.values()) == 0
    assert gaps["dense"]["high"] < 0 < gaps["recalibrated"]["high"]
    assert (rows["nll"] - rows["float32_nll"]).abs().max() < 0.001
    cifar = rows.query("dataset == 'cifar10'").groupby("variant")[["nll", "train_seconds"]].mean()
    assert (cifar.loc["sparse ensemble"] > cifar.loc["dense"]).all()
