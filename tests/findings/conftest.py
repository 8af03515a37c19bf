"""What the chapters say in words, held to the records. A new seed fails a test only by changing that."""

import jupytext
import matplotlib.pyplot as plt
import pytest
from toys import ROOT

from bdlsparse.study import cifar_on_record, on_record, summary


@pytest.fixture(scope="session")
def fmnist():
    return on_record("metrics", dataset="fmnist")


@pytest.fixture(scope="session")
def short():
    return cifar_on_record("metrics").query("profile == 'short'")


@pytest.fixture(scope="session")
def means():
    """Each measure's mean over seeds, by method, chains, level and T."""
    return lambda rows, *measures: [summary(rows, measure)[measure] for measure in measures]


@pytest.fixture
def live(monkeypatch):
    """A chapter's variables, from running its cells until `name` is among them, or its live part ends."""
    monkeypatch.setattr(plt, "show", lambda: plt.close("all"))

    def until(chapter, name, **parameters):
        variables = {}
        for cell in jupytext.read(ROOT / "notebooks" / f"{chapter}.py").cells:
            tags = cell.metadata.get("tags", [])
            if name in variables or "recorded" in tags:
                break
            if cell.cell_type == "code":
                exec(cell.source, variables)
                if "parameters" in tags:
                    variables |= parameters
        plt.close("all")
        return variables

    return until
