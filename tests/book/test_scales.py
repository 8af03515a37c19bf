"""The chapters' CIFAR sections say their scale, and take records at the paper's with no edit."""

import shutil

import IPython.display
import jupytext
import matplotlib.pyplot as plt
import pandas as pd
import pytest
import seaborn as sns
from toys import ROOT

from bdlsparse.study import records
from bdlsparse.study.lookup import cifar_on_record

CHAPTERS = ["optimized_masks", "random_masks", "mixing", "sampling_or_optimizing", "scorecard"]


@pytest.fixture
def cifar10_at_the_papers_scale(tmp_path, monkeypatch):
    """Fashion-MNIST's rows stand in for what someone with a GPU would record."""
    shutil.copytree(records.RECORDS_FOLDER, tmp_path, dirs_exist_ok=True)
    for name in ("metrics", "traces", "mixing"):
        table = pd.read_csv(tmp_path / f"{name}.csv", dtype=str)
        kept = table.query("dataset != 'cifar10' or profile != 'paper'")  # the stand-ins replace these
        added = table.query("dataset == 'fmnist' and seed == '0'").assign(dataset="cifar10")
        pd.concat([kept, added]).to_csv(tmp_path / f"{name}.csv", index=False)
    monkeypatch.setattr(records, "RECORDS_FOLDER", tmp_path)


def shown_by(chapter, monkeypatch):
    """The texts and figure titles of a chapter, less its live part and the explorers."""
    shown, names, is_live = [], {}, False

    def show_figure():
        shown.append(plt.gcf().get_suptitle())
        plt.close()

    def display(output, **_):
        shown.append(output["text/plain"] if isinstance(output, dict) else output.data)

    monkeypatch.setattr(plt, "show", show_figure)
    monkeypatch.setattr(sns, "lineplot", lambda **_: None)  # which takes most of the time
    monkeypatch.setattr(IPython.display, "display", display)
    for cell in jupytext.read(ROOT / "notebooks" / f"{chapter}.py").cells:
        tags = cell.metadata.get("tags", [])
        is_live = "parameters" in tags or (is_live and "recorded" not in tags)
        if cell.cell_type == "code" and not is_live:
            exec(cell.source, names)
    return "\n".join(shown)


@pytest.mark.usefixtures("cifar10_at_the_papers_scale")
@pytest.mark.parametrize("chapter", CHAPTERS)
def test_records_at_the_papers_scale_are_shown_beside_the_short_ones(chapter, monkeypatch):
    shown = shown_by(chapter, monkeypatch)
    assert "CIFAR-10, paper profile" in shown or "at the paper's schedule, on CIFAR-10" in shown
    assert "**A shortened protocol.**" in shown
    assert "reduced" not in shown


def test_a_dense_network_alone_makes_no_figure(tmp_path, monkeypatch):
    table = pd.read_csv(records.RECORDS_FOLDER / "metrics.csv", dtype=str).query("profile == 'short'")
    dense = table.query("method == 'Full'").assign(profile="paper")
    pd.concat([table, dense]).to_csv(tmp_path / "metrics.csv", index=False)
    monkeypatch.setattr(records, "RECORDS_FOLDER", tmp_path)
    assert set(cifar_on_record("metrics")["profile"]) == {"short"}
