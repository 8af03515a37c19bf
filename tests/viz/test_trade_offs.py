import math
from dataclasses import replace

import pandas as pd
import pytest

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.benchmarks.tuned import tune
from bdlsparse.study import Study, get_profile
from bdlsparse.study.verification import recompute

OWN = pd.DataFrame(
    {"method": "mine", "sparsity": 0.9, "accuracy": [0.8, 0.9], "nll": 0.5, "ece": 0.1, "bytes": 2e6}
)


def test_a_readers_table_is_averaged_and_offers_only_the_costs_that_it_has():
    data = viz.TradeOffExplorer(OWN).data
    (row,) = data["rows"]
    assert (row["accuracy"], row["megabytes"], row["code"], data["costs"]) == (0.85, 2, "", ["megabytes"])


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (OWN.drop(columns="nll"), r"lacks the columns \['nll'\]"),
        (OWN.drop(columns="bytes"), "needs a cost"),
        (OWN.assign(sparsity=90), "not percentages"),
        (OWN.assign(nll=[0.5, math.nan]), r"Rows \[1\]"),
        (OWN[:0], "no rows"),
    ],
)
def test_a_table_that_cannot_be_drawn_is_refused(table, message):
    with pytest.raises(ValueError, match=message):
        viz.TradeOffExplorer(table)


def test_the_form_adds_a_posterior_whose_shown_code_reproduces_it():
    explorer = viz.TradeOffExplorer(OWN)
    form = viz.TrainingForm(Study("fmnist", "smoke", seed=3), explorer)
    form.method.value, form.chains.value, form.temperature.value = "RGM", 2, "1/N"
    form.button.click()
    assert (explorer.dataset, explorer.temperature, explorer.chains) == (
        "Fashion-MNIST (smoke)",
        "T = 1/N",
        [1, 2],
    )
    row, names = explorer.data["rows"][-1], {}
    exec(row["code"], names)
    test = names["study"].data.test
    assert bs.nll(names["ensemble"].predict(test.x), test.y) == pytest.approx(row["nll"])
    assert form.progress.value == form.progress.max == 4

    form.temperature.value = "1"
    form.button.click()
    assert explorer.temperature == "all temperatures"


@pytest.mark.parametrize("method", ["Full", "Narrow", "RLM(F)", "ER", "SET", "IPR"])
def test_the_code_of_a_tuned_row_trains_with_its_hyperparameters(method, monkeypatch):
    tuned = tune(method, 0.83, "SGHMC", members=2, profile="smoke", trials=1)
    ((study, ensemble),), row = tuned.ensembles.items(), tuned.rows.iloc[0]
    monkeypatch.setattr(bs, "load_data", lambda _: study.data)
    exec(viz.TradeOffExplorer(tuned.rows).data["rows"][0]["code"], names := {})
    assert (names["sgd"]["lr"], names["sgd"]["weight_decay"]) == (row["sgd_lr"], row["weight_decay"])
    assert ("rewire" in names["sgd"]) == (method == "SET")
    pruning = names.get("pruning", {"rounds": 0, "epochs": 0})
    epochs = pruning["rounds"] * pruning["epochs"] + names["sgd"]["epochs"] + len(names["member"].trace)
    assert 2 * epochs == row["train_epochs"]
    assert names["member"].trace["lr"].tolist() == ensemble.chains[0].trace["lr"].tolist()
    assert names["ensemble"].nbytes == pytest.approx(ensemble.nbytes, rel=0.01)


def test_verify_trains_a_tuned_row_again(tmp_path):
    row = tune("IPR", 0.83, "SGHMC", members=2, profile="smoke", seeds=[1], images=200).rows.iloc[0]
    found = recompute(row, None, tmp_path)
    assert found["recomputed"].tolist() == pytest.approx(found["recorded"].tolist())


def test_every_recorded_row_has_code_and_that_of_a_pool_asks_for_its_runs():
    rows = viz.TradeOffExplorer().data["rows"]
    assert all(row["code"] for row in rows)
    code = next(row["code"] for row in rows if row["label"] == "RLM(F)-SGHMC at 89.3% sparsity, 10 chains")
    profile = replace(get_profile("paper"), name="paper's schedules", shipped_subset=True)
    names = {"study": Study("fmnist", profile)}
    exec("\n".join(code.splitlines()[2:-1]), names)
    assert [(run.method, run.samples) for run in {*names["runs"]}] == [("RLM(F)", 5)] * 10


def test_an_interrupted_form_says_that_it_stopped(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(Study, "evaluate", interrupt)
    form = viz.TrainingForm(Study("fmnist", "smoke"), viz.TradeOffExplorer())
    form.button.click()
    assert (form.status.value[:7], form.button.disabled) == ("Stopped", False)
