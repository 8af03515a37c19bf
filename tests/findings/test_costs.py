"""The chapters on cost and on budgets."""

import re

import pytest
from toys import ROOT

import bdlsparse as bs
from bdlsparse.method.samplers.defaults import PAPERS
from bdlsparse.samplers import SGDSettings, SGHMCSettings
from bdlsparse.study import on_record, recorded_table, summary
from bdlsparse.study.runs import in_words


def speed_ups(table):
    return on_record(table).groupby(["work", "implementation", "mask", "level"])["speed_up"].mean()


@pytest.mark.parametrize(
    ("model", "papers"),
    [
        (bs.MLP200(), [9_960_500, 1_695_300, 1_085_700, 468_150]),
        (bs.ResNet20(), [13_623_700, 2_318_800, 1_485_000, 640_350]),
    ],
)
def test_the_counts_are_the_papers(model, papers):
    weights = sum(parameter.numel() for parameter in model.parameters() if parameter.ndim > 1)
    others = sum(parameter.numel() for parameter in model.parameters()) - weights
    assert [50 * (weights * 0.8**rounds + others) for rounds in (0, 8, 10, 14)] == pytest.approx(
        papers, rel=0.07
    )


def test_our_kernels_beat_scipys_and_time_scales():
    ratio = speed_ups("timings")
    ours, scipys = (ratio["one image", name, "pruned", 95] for name in ("bdlsparse", "scipy CSR"))
    assert ours > scipys > 1
    assert ours > 1 / (1 - 0.956)
    assert 0.7 < ratio["test set", "scipy CSR", "pruned", 83] < 1.2
    assert all(
        8 < ratio["scaling", f"a tenth of the {what}", "random", 89] < 12 for what in ("cases", "samples")
    )


def test_a_mask_speeds_resnet_up_less():
    ratio, gain = speed_ups("timings"), speed_ups("resnet_timings")["ResNet20 SGD", "bdlsparse"]
    assert ratio["ResNet20", "bdlsparse", "pruned", 95] < ratio["ResNet20", "bdlsparse", "random", 95]
    assert 1.5 < gain["none", 0] < gain["pruned", 83] < gain["random", 83]
    assert gain["random", 83] < gain["random", 95] < ratio["SGD epoch", "bdlsparse", "random", 95]


def race_on(dataset):
    rows = recorded_table("race", variants=True)
    return rows[rows["dataset"] == dataset]


def test_the_posterior_wins_the_race_and_sampling_adds_nothing():
    raced = race_on("fmnist")
    entrants = dict(list(raced.groupby("variant")))
    gap = {
        name: summary(entrants["posterior"], "nll", "dataset", minus=rows).iloc[0]
        for name, rows in entrants.items()
    }
    costs = summary(raced, ["bytes", "train_seconds", "batch_time", "image_time"], "variant").drop(
        columns="seeds"
    )
    assert gap["dense"]["high"] < 0
    assert (raced["nll"] - raced["float32_nll"]).abs().max() < 0.001
    assert (costs.loc["posterior"] < costs.loc["dense"]).tolist() == [True, True, True, False]
    assert gap["recalibrated"]["nll"] < 0 < gap["recalibrated"]["high"]
    assert gap["narrow ensemble"]["high"] < 0
    assert gap["distilled"]["nll"] < 0
    by_seed = raced.pivot(index="seed", columns="variant", values="nll")
    assert (by_seed["posterior"] - by_seed["sparse ensemble"]).dropna().between(0, 0.002).all()


def test_the_recipe_loses_on_cifar():
    means = race_on("cifar10").groupby("variant")[["nll", "train_seconds"]].mean()
    assert (means.loc["posterior"] > means.loc["dense"]).all()


def test_the_recipe_has_the_chosen_settings():
    recipe = {}
    exec(
        "\n".join(
            re.findall(r"^(?:sgd|sghmc) \|?= .*", (ROOT / "notebooks/budget.py").read_text(), re.MULTILINE)
        ),
        recipe,
    )
    sgd, sghmc = SGDSettings(**recipe["sgd"]), SGHMCSettings(**recipe["sghmc"]).filled(**PAPERS)
    assert set(race_on("fmnist").query("variant == 'posterior'")["settings"]) == {
        f"{in_words(sgd)} {in_words(sghmc)}"
    }
