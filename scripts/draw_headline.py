"""Draw the README's figure, and write its table, from the recorded results."""

import re
import warnings
from pathlib import Path

import matplotlib.pyplot as plt

from bdlsparse import viz
from bdlsparse.viz.headline import headline_table

ROOT = Path(__file__).parents[1]


def table_in_markdown() -> str:
    table = headline_table().reset_index()
    rows = [table.columns, ["---"] * len(table.columns), *table.to_numpy()]
    text = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return re.sub(r"\| ([a-z ]+):", r"| **\1**:", text)


if __name__ == "__main__":
    plt.switch_backend("agg")
    viz.use_style()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # there is no screen to show it on
        viz.plot_headline()
    plt.savefig(ROOT / "book" / "headline.png")

    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    readme = re.sub(r"\| data and sparsity.*\n(\|.*\n)+", table_in_markdown(), readme)
    (ROOT / "README.md").write_text(readme, encoding="utf-8")
