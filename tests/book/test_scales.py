"""The chapters' CIFAR sections say their scale, and take records at the paper's with no edit."""

import ast
import re
import shutil

import IPython.display
import jupytext
import matplotlib.pyplot as plt
import pandas as pd
import pytest
from toys import ROOT

from bdlsparse.study import records
from bdlsparse.study.lookup import cifar_on_record

CHAPTERS = ["optimized_masks", "random_masks", "mixing", "sampling_or_optimizing", "scorecard"]
NEEDED = re.compile(r"cifar|CIFAR(?!-)|on_record|papers_seconds")  # the cells on CIFAR, and what they use


@pytest.fixture
def cifar10_at_the_papers_scale(tmp_path, monkeypatch):
    """Fashion-MNIST's rows stand in for what someone with a GPU would record."""
    shutil.copytree(records.RECORDS_FOLDER, tmp_path, dirs_exist_ok=True)
    for name in ("metrics", "traces", "mixing"):
        table = pd.read_csv(tmp_path / f"{name}.csv", dtype=str)
        added = table.query("dataset == 'fmnist' and seed == '0'").assign(dataset="cifar10")
        pd.concat([table, added]).to_csv(tmp_path / f"{name}.csv", index=False)
    monkeypatch.setattr(records, "RECORDS_FOLDER", tmp_path)


def shown_about_cifar(chapter, monkeypatch):
    """The texts and figure titles of the recorded cells that speak of CIFAR."""
    shown, names, is_live = [], {}, chapter != "scorecard"

    def show_figure():
        shown.append(plt.gcf().get_suptitle())
        plt.close()

    def display(output, **_):
        shown.append(output["text/plain"] if isinstance(output, dict) else output.data)

    monkeypatch.setattr(plt, "show", show_figure)
    monkeypatch.setattr(IPython.display, "display", display)
    for cell in jupytext.read(ROOT / "notebooks" / f"{chapter}.py").cells:
        is_live &= "recorded" not in cell.metadata.get("tags", [])
        if cell.cell_type == "code":
            tree = ast.parse(cell.source)
            if is_live or not NEEDED.search(cell.source):
                definitions = ast.Import | ast.ImportFrom | ast.FunctionDef
                tree.body = [node for node in tree.body if isinstance(node, definitions)]
            exec(compile(tree, chapter, "exec"), names)
    return "\n".join(shown)


@pytest.mark.parametrize("chapter", CHAPTERS[:-1])  # the scorecard draws on no reduced record
def test_reduced_records_are_shown_as_such(chapter):
    cells = jupytext.read(ROOT / "notebooks" / f"{chapter}.ipynb").cells
    is_reduced = "reduced" in set(cifar_on_record("metrics")["profile"])
    assert ("**Reduced scale.**" in str([cell.get("outputs") for cell in cells])) == is_reduced


@pytest.mark.usefixtures("cifar10_at_the_papers_scale")
@pytest.mark.parametrize("chapter", CHAPTERS)
def test_records_at_the_papers_scale_replace_the_reduced_ones(chapter, monkeypatch):
    shown = shown_about_cifar(chapter, monkeypatch)
    assert "CIFAR-10, paper profile" in shown
    assert "CIFAR-10, at reduced scale" not in shown
    assert "The runs on CIFAR-10 " not in shown


def test_a_dense_network_alone_does_not_displace_the_figures(tmp_path, monkeypatch):
    table = pd.read_csv(records.RECORDS_FOLDER / "metrics.csv", dtype=str)
    rehearsal = table.query("dataset == 'cifar100' and profile == 'reduced'")
    dense = rehearsal.query("method == 'Full'").assign(profile="paper")
    pd.concat([rehearsal, dense]).to_csv(tmp_path / "metrics.csv", index=False)
    monkeypatch.setattr(records, "RECORDS_FOLDER", tmp_path)
    assert cifar_on_record("metrics")["profile"].tolist() == ["reduced"] * len(rehearsal)
