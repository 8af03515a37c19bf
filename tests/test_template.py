"""The template for your own data, run as its page says."""

import html
import json

import numpy as np
import pandas as pd
import papermill
from toys import ROOT

import bdlsparse as bs


def test_a_messy_table_gives_a_report_in_which_names_stay_text_and_a_posterior_within_the_budget(tmp_path):
    size, names = np.random.default_rng(0).normal(size=60).round(2), ["<img src=x>", "=1+1"]
    frame = pd.DataFrame(
        {"a name": range(60), "kind": np.where(size > 0, *names), "<b>": size, "noise": size[::-1]}
    )
    frame.loc[3, "<b>"] = np.nan
    frame.to_csv(tmp_path / "$x^$.csv", sep=";", decimal=",", encoding="utf-16")
    parameters = {
        "path": "$x^$.csv",
        "label": "kind",
        "ignore": "a name",
        "hidden": "[40]",
        "sparsities": "0.5",
    }
    parameters |= {"epochs": "9", "burn_in": 1, "samples": 10, "chains": 2, "max_megabytes": "0.007"}
    report = papermill.execute_notebook(
        ROOT / "notebooks" / "your_data.ipynb",
        tmp_path / "report.ipynb",
        parameters,
        cwd=tmp_path,
        progress_bar=False,
    )
    shown = [output.get("data", {}) for cell in report.cells for output in cell.get("outputs", [])]
    markup = json.dumps([data.get(kind) for data in shown for kind in ("text/html", "text/markdown")])
    assert html.escape(names[0]) in markup
    assert "'&lt;b&gt;' is missing in row 5" in markup
    assert names[0] not in markup

    posterior = bs.Ensemble.load(tmp_path / "posterior.safetensors")
    assert (list(posterior.classes), len(posterior)) == (names, 10)
    assert posterior.nbytes <= 7_000
