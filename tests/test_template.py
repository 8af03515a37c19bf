"""The template for your own data, run as its page says."""

import html
import io
import json
import re

import numpy as np
import pandas as pd
import papermill
from toys import ROOT

import bdlsparse as bs
from bdlsparse.cli import main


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
    }
    parameters |= {"effort": "0.1", "max_kilobytes": "20"}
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
    assert "the commonest class gets" in markup
    assert "'&lt;b&gt;' is missing in row 5" in markup
    assert names[0] not in markup

    posterior = bs.Ensemble.load(tmp_path / "$x^$.safetensors")
    assert list(posterior.classes) == names
    assert posterior.nbytes <= 30_000


def test_a_sheet_with_a_numeric_target_gives_an_answer_and_intervals_for_new_rows(tmp_path, capsys):
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"area": random.uniform(-50, 50, 400), "town": random.choice(["a", "b"], 400)})
    frame["price"] = 1000 + 10 * frame["area"].abs() + random.normal(0, 20, 400)
    frame[:300].to_excel(tmp_path / "houses.xlsx", index=False)
    frame[300:].drop(columns="price").to_excel(tmp_path / "new.xlsx", index=False)
    parameters = {"path": "houses.xlsx", "task": "regression", "effort": 0.1}
    report = papermill.execute_notebook(
        ROOT / "notebooks" / "your_data.ipynb",
        tmp_path / "out.ipynb",
        parameters,
        cwd=tmp_path,
        progress_bar=False,
    )
    first = next(output for cell in report.cells for output in cell.get("outputs", []))
    assert re.search(r"in the worst fifth.*\n.*it beats a linear model", first["data"]["text/markdown"])

    printed = json.dumps([cell.get("outputs") for cell in report.cells])
    assert "The model is saved in houses.safetensors" in printed
    assert re.search(r"typical error is \d\d, where", printed)

    assert main(["predict", str(tmp_path / "houses.safetensors"), str(tmp_path / "new.xlsx")]) == 0
    answers = pd.read_csv(io.StringIO(capsys.readouterr().out))
    assert frame["price"][300:].reset_index(drop=True).between(answers["low"], answers["high"]).mean() > 0.8
    assert (answers["high"] - answers["low"]).mean() < 120
