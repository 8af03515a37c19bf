"""The explorers in the built book, and in JupyterLab."""

import json
import os
import random
import re
import subprocess
import sys

import nbformat
import pandas as pd
import pytest
from playwright.sync_api import expect
from toys import wait_until

import bdlsparse as bs
from bdlsparse import viz
from bdlsparse.study import on_record
from bdlsparse.study.lookup import SPARSE_CHAIN
from bdlsparse.viz.style import dataset_labels

CHAPTERS = ["masks", "mixing", "temperature", "regression", "uncertainty"]
PAGES = ["book/introduction", *(f"notebooks/{name}" for name in CHAPTERS)]


@pytest.fixture
def explorer_on(page, built):
    def visit(name, unfolded=True, place=0):
        page.goto(f"{built.as_uri()}/{name}.html")
        explorer = page.locator("[data-explorer]:not(:has(.playground))").nth(place)
        explorer.locator("svg").first.wait_for()
        for fold in explorer.locator("summary").all() if unfolded else []:
            fold.click()
        return explorer

    yield visit
    assert page.problems == []


def marks(explorer):
    return explorer.locator("[data-value]").evaluate_all("(marks) => marks.map((mark) => mark.dataset.value)")


def choose(explorer, trait, label):
    explorer.locator(f"[data-trait={trait}] select").select_option(label=label)


@pytest.mark.parametrize("name", PAGES)
def test_every_control_changes_the_figure_by_keyboard_and_reset_undoes_it(explorer_on, page, name):
    explorer = explorer_on(name)
    address, controls = page.url, explorer.locator(".controls input, .controls select").all()

    def figure():
        return marks(explorer), explorer.locator(".plots").text_content()

    start = figure()
    assert len(controls) >= 2
    for control in controls:
        kind = control.get_attribute("type")
        if kind == "number":
            control.fill("0.001")
        elif kind == "checkbox":
            control.press("Space")
        else:
            before = control.input_value()
            control.press("End")
            if control.input_value() == before:
                control.press("Home")
        assert figure() != start, control.evaluate("(input) => input.parentElement.innerText")
        explorer.get_by_role("button", name="Reset").press("Enter")
        assert figure() == start

    plot = explorer.locator("svg:has([data-value])").first
    plot.press("ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(explorer.locator(".readout")).to_have_text(page.evaluate("document.activeElement.dataset.value"))
    assert explorer.locator(".readout").inner_text() != marks(plot)[0]

    def hovering_shows_a_value():  # tried again if the page was still scrolling under the pointer
        plot.locator("[data-value]").last.hover(force=True)
        return explorer.locator(".readout").inner_text() in marks(plot)[2:]

    wait_until(hovering_shows_a_value, seconds=30)
    assert page.url == address


@pytest.mark.parametrize("name", PAGES)
def test_it_fits_a_phone_and_is_light_on_the_dark_theme(explorer_on, page, name):
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    explorer = explorer_on(name)
    for part in explorer.locator("svg, .controls > *").all():
        box = part.bounding_box()
        assert 0 <= box["x"] < box["x"] + box["width"] <= 360
    text, ground = (
        int(
            re.findall(
                r"\d+", explorer.locator(selector).first.evaluate(f"(node) => getComputedStyle(node).{style}")
            )[0]
        )
        for selector, style in (("text", "fill"), (".bdl-explorer", "backgroundColor"))
    )
    assert ground < 60 < 180 < text
    explorer.locator("[data-value]").first.focus()
    expect(explorer.locator(".readout.beside")).to_be_in_viewport(ratio=0.99)
    page.mouse.click(2, 400)
    expect(explorer.locator(".readout.beside")).to_have_count(0)


def test_trade_offs_show_the_records_and_the_best_within_a_budget(explorer_on):
    explorer, run = (
        explorer_on("notebooks/frontier", place=1),
        ["method", "inference", "rounds", "chains", "T", "samples"],
    )
    results = on_record("metrics", dataset="fmnist")
    choose(explorer, "dataset", "Fashion-MNIST, tuned")
    expect(explorer.locator(".code")).to_contain_text("bs.iterative_pruning")
    choose(explorer, "dataset", "Fashion-MNIST")
    results = results[results["T"].isin(["1", "1/N", "SGD"])]
    means = results.groupby(run)[["nll", "accuracy", "bytes", "predict_seconds"]].mean()
    shown = [float(re.search(r"NLL (\S+),", mark)[1]) for mark in marks(explorer)]
    assert sorted(shown) == pytest.approx(sorted(means["nll"]), abs=5.1e-4)

    explorer.locator("[data-trait=max_megabytes] input").fill("5")
    explorer.locator("[data-trait=max_milliseconds] input").fill("0.1")
    affordable = means.query("bytes <= 5e6 and predict_seconds <= 1e-4")
    method, inference, rounds, *_ = affordable["nll"].idxmin()
    expect(explorer.locator(".answer")).to_contain_text(
        re.compile(rf"{re.escape(method)}-{inference}.*NLL {affordable['nll'].min():.3f}")
    )
    expect(explorer.locator(".code")).to_contain_text(f'study.sgd("{method}", {1 - 0.8**rounds:.4g},')
    explorer.get_by_role("button", name="Copy the code").click()
    assert explorer.evaluate("getSelection().toString()").endswith("study.ensemble(runs)")
    explorer.locator("[data-trait=max_megabytes] input").fill("2")
    expect(explorer.locator(".answer")).to_contain_text("Full-OPT")
    explorer.locator("[data-trait=max_milliseconds] input").fill("")
    choose(explorer, "among", "posteriors")
    best = means.query("bytes <= 2e6 and T != 'SGD'")["nll"].min()
    expect(explorer.locator(".answer")).to_contain_text(re.compile(f"SGHMC.*NLL {best:.3f}"))

    explorer.get_by_role("button", name="Reset").click()
    choose(explorer, "dataset", "Fashion-MNIST")
    choose(explorer, "metric", "finding out-of-distribution images")
    measured = on_record("uncertainty")
    aurocs = measured.groupby(run[:-1])["foreign_auroc"].mean()
    assert len(marks(explorer)) == len(aurocs)
    for trait in ("max_megabytes", "max_milliseconds"):
        explorer.locator(f"[data-trait={trait}] input").fill("")
    expect(explorer.locator(".answer")).to_contain_text(
        f"finding out-of-distribution images {aurocs.max():.3f}"
    )
    expect(explorer.locator(".answer")).to_contain_text(
        f"Only {len(aurocs)} of the {len(means)} have this score"
    )


def test_another_data_set_brings_its_own_temperature_and_burn_in(explorer_on):
    results = on_record("metrics", having=SPARSE_CHAIN)
    results = results[results["dataset"] == max(set(results["dataset"]) - {"fmnist"})]
    explorer, label = explorer_on("notebooks/frontier", place=1), dataset_labels(results).iloc[0]
    choose(explorer, "dataset", "Fashion-MNIST")
    choose(explorer, "metric", "finding out-of-distribution images")
    choose(explorer, "dataset", label)
    assert len(marks(explorer)) == results.groupby(["method", "inference", "rounds", "chains", "T"]).ngroups
    expect(explorer.locator("option", has_text="Brier")).to_be_disabled()

    explorer = explorer_on("notebooks/mixing")
    choose(explorer, "dataset", label)
    expect(explorer.locator("svg").first).to_contain_text(f"at {named_by(explorer, 'sparsity')}")
    expect(explorer).to_contain_text(f"The {results['samples'].max()} samples after burn-in")
    explorer.locator("[data-trait=burn_in] input").press("End")
    epochs = sum(mark.startswith("Epoch") for mark in marks(explorer))
    expect(explorer).to_contain_text(re.compile(f"Burn-in: {epochs - 4} epochs.*The 4 samples"))


def test_a_choice_of_chain_that_is_not_on_record_leads_to_the_nearest(explorer_on):
    explorer = explorer_on("notebooks/mixing")
    choose(explorer, "seed", "2")
    choose(explorer, "sparsity", "83.2%")
    expect(explorer.locator("svg").first).to_contain_text("RGM at 83.2%")
    expect(explorer.locator("[data-trait=seed] select")).to_have_value("0")


def test_the_budget_explorer_opens_with_two_controls_which_agree_with_its_picture_after_back(
    explorer_on, page, built
):
    explorer = explorer_on("book/introduction", unfolded=False)
    assert explorer.locator("[data-trait]").filter(visible=True).count() == 2
    choose(explorer, "metric", "accuracy")
    page.goto(f"{built.as_uri()}/book/glossary.html")
    page.go_back()
    expect(explorer.locator("svg")).to_contain_text(
        explorer.locator("[data-trait=metric] select").input_value()
    )


def named_by(explorer, trait):
    control = explorer.locator(f"[data-trait={trait}]")
    if control.locator("select").count():
        return control.locator("option:checked").inner_text()
    return control.locator("input").get_attribute("aria-valuetext")


DRAWN_IN_WORDS = {
    "frontier": ["dataset", "temperature"],
    "masks": ["random_method"],
    "mixing": ["dataset", "method", "sparsity", "temperature"],
    "temperature": ["metric"],
    "uncertainty": ["image", "strength", "ensemble"],
}


@pytest.mark.parametrize("chapter", DRAWN_IN_WORDS)
def test_wherever_the_controls_are_moved_the_figure_is_what_they_say(explorer_on, chapter):
    explorer, dice = explorer_on(f"notebooks/{chapter}", place=int(chapter == "frontier")), random.Random(0)
    move = """(input, share) => {
        const open = [...input.options ?? []].filter((option) => !option.disabled);
        if (open.length) input.selectedIndex = open[Math.floor(share * open.length)].index;
        else input.value = Math.round(share * input.max);
        input.dispatchEvent(new Event("input", { bubbles: true }));
    }"""
    controls = explorer.locator("select, input[type=range]").all()
    for _ in range(25):
        dice.choice(controls).evaluate(move, dice.random())
        drawn = explorer.locator(".plots").text_content()
        for trait in [] if drawn.startswith("No result matches") else DRAWN_IN_WORDS[chapter]:
            said = named_by(explorer, trait)
            assert {"dense": "Full, T"}.get(said, said.split(" (")[0]) in drawn


def test_dense_models_obey_the_filters(explorer_on):
    explorer = explorer_on("book/introduction")
    explorer.locator("[data-trait=max_megabytes] input").fill("")
    for count in ("3", "10"):
        explorer.locator("[data-trait=chains]").get_by_label(count, exact=True).uncheck()
    assert not any(re.search(r"\d (chains|networks)", mark) for mark in marks(explorer))
    explorer.get_by_label("Full", exact=True).uncheck()
    assert not any(mark.startswith("Full") for mark in marks(explorer))


def test_a_budget_that_nothing_fits_names_the_limit(explorer_on):
    explorer = explorer_on("notebooks/frontier", place=1)
    explorer.locator("[data-trait=max_milliseconds] input").fill("1e-9")
    expect(explorer.locator(".answer")).to_contain_text("ms an image, which is under More controls")
    explorer.locator("[data-trait=max_megabytes] input").fill("0.001")
    expect(explorer.locator(".answer")).to_contain_text("Nothing fits in 0.001 MB. The smallest takes")


def test_in_the_grid_arrows_go_where_they_point_and_nobody_wins_by_nothing(explorer_on, page):
    explorer = explorer_on("notebooks/temperature")
    choose(explorer, "metric", "accuracy (%)")
    assert not re.search(r"by 0\.0\b", " ".join(explorer.locator("text").all_text_contents()))
    explorer.locator("[data-value]").first.focus()
    for key, moved, still in (("ArrowRight", "x", "y"), ("ArrowDown", "y", "x")):
        before = page.locator(":focus").evaluate("(cell) => cell.getBBox().x + ' ' + cell.getBBox().y")
        page.keyboard.press(key)
        was = dict(zip("xy", map(float, before.split()), strict=True))
        assert float(page.locator(":focus").get_attribute(moved)) > was[moved]
        assert float(page.locator(":focus").get_attribute(still)) == was[still]


def test_masks_show_the_records(explorer_on):
    explorer = explorer_on("notebooks/masks")
    explorer.locator("[data-trait=rounds] input").fill("7")
    row = on_record("masks").query("method == 'IPR' and rounds == 8 and seed == 0").iloc[0]
    shown = marks(explorer)
    assert [int(mark.split()[-2]) for mark in shown if mark.startswith("IPR: ")] == row["pixels"]
    assert f"IPR keeps {row['kept'][2]:.1%} of layer 3" in shown


def test_chains_show_the_records_and_the_packages_autocorrelation(explorer_on):
    explorer = explorer_on("notebooks/mixing")
    choose(explorer, "method", "RLM(F)")
    explorer.locator("[data-trait=burn_in] input").fill("20")
    inll = (
        on_record("traces")
        .query(
            "dataset == 'fmnist' and method == 'RLM(F)' and rounds == 14 and temperature == 1 and seed == 0"
        )["inll"]
        .item()
    )
    shown = [float(mark.split()[-1]) for mark in marks(explorer)]
    assert shown == pytest.approx(inll + bs.acf(inll[20:], 40).tolist(), abs=5.1e-4)


def test_predictions_show_the_records(explorer_on):
    explorer = explorer_on("notebooks/uncertainty")
    choose(explorer, "image", "Trouser")
    choose(explorer, "corruption", "noise")
    explorer.locator("[data-trait=strength] input").fill("1")
    row = (
        on_record("predictions")
        .query("method == 'Full' and temperature == 1 and corruption == 'noise' and strength == 1")
        .iloc[0]
    )
    shown = [float(mark.split(": ")[1].split()[0]) for mark in marks(explorer) if mark.startswith("Dense, ")]
    assert shown == pytest.approx(row["mean"][10:20], abs=5.1e-4)
    expect(explorer.locator(".note").first).to_contain_text(f"Dense: accuracy {row['accuracy']:.1%}")


def test_a_readers_labels_stay_text(page, tmp_path):
    label = '</script><img src=x onerror="window.hacked=1"><b>$module'
    table = pd.DataFrame(
        {
            "method": [label, "b"],
            "sparsity": 0.5,
            "accuracy": 0.9,
            "nll": [0.1, 0.2],
            "ece": 0.0,
            "bytes": 1e6,
        }
    )
    (tmp_path / "own.html").write_text(
        '<meta charset="utf-8">' + viz.TradeOffExplorer(table.assign(dataset=label)).to_html() * 2
    )
    page.goto((tmp_path / "own.html").as_uri())
    expect(page.locator(".answer")).to_contain_text([label, label])
    assert (page.locator("img, b").count(), page.evaluate("window.hacked"), page.problems) == (0, None, [])


def test_in_jupyterlab_the_page_and_python_follow_each_other(page, tmp_path):
    cell = """import ipywidgets
from bdlsparse import viz
from bdlsparse.study import Study
explorer, heard = viz.TradeOffExplorer(), ipywidgets.Label()
explorer.observe(lambda change: setattr(heard, "value", f"Python heard {change['new']}"), "metric")
display(explorer, heard, viz.TrainingForm(Study("fmnist", "smoke"), explorer))"""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    nbformat.write(
        nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)], metadata=kernel),
        tmp_path / "live.ipynb",
    )
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--LabApp.news_url=None",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.expose_app_in_browser=True",
    ]
    private = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("RUNTIME", "CONFIG", "DATA")}
    with subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=os.environ | private
    ) as lab:
        try:
            wait_until(lambda: list(tmp_path.glob("RUNTIME/jpserver-*-open.html")))
            server = json.loads(next(tmp_path.glob("RUNTIME/jpserver-*.json")).read_text())
            page.set_default_timeout(120_000)
            page.goto(f"{server['url']}lab/tree/live.ipynb?token={server['token']}")
            page.wait_for_function(
                "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
            )
            page.evaluate("() => { jupyterapp.commands.execute('notebook:run-all-cells') }")
            explorer = page.locator(".bdl-explorer")
            choose(explorer, "metric", "ECE")
            page.get_by_text("Python heard ece").wait_for()
            explorer.locator("[data-trait=metric] select").press("ArrowUp")
            page.get_by_text("Python heard nll").wait_for()
            page.keyboard.press("r")
            assert page.locator(".jp-RawCell").count() == 0
            page.get_by_role("button", name="Train and add").click()
            explorer.locator("svg", has_text="Fashion-MNIST (smoke)").wait_for()
            assert marks(explorer)[0].startswith("RLM(F)-SGHMC at 83.2%")
            explorer.get_by_role("button", name="Reset").click()
            expect(explorer.locator("svg")).to_contain_text("Fashion-MNIST (smoke)")
        finally:
            lab.terminate()
