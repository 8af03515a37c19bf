"""Computed prose and tables."""

import html
from typing import Any

import pandas as pd

from ..study.lookup import find_rows


def say(markdown: str) -> None:
    """Show a paragraph whose numbers are computed, so that they cannot drift from the results."""
    from IPython.display import Markdown, display

    display(Markdown(markdown))


def mean_of(results: pd.DataFrame, column: str, **wanted: Any) -> float:
    """The mean over seeds of one column, in the rows that match; `T="1/N"` picks a temperature.

    `level=83` picks one of the paper's sparsities, however many rounds a profile takes to reach it.
    By default those are the rows of single SGHMC chains on Fashion-MNIST.
    """
    rows = find_rows(results, **{"T": 1, "dataset": "fmnist", "inference": "SGHMC", "chains": 1} | wanted)
    if rows.empty:
        raise LookupError(f"No result matches {wanted}.")
    return float(rows[column].mean())


def show_table(table: pd.DataFrame, caption: str, digits: int = 2, *, mark: str = "") -> None:
    """Show a table under its caption. Cells stay text; those starting with a word of `mark` get a colour."""
    from IPython.display import display

    text = table.map(lambda cell: f"{cell:,.{digits}f}" if isinstance(cell, float) else str(cell))
    text = text.where(table.notna(), "–")
    if any(text.index.names):
        text = text.reset_index()
    body = text.to_html(index=False, border=0, classes="results", justify="left", index_names=False)
    for word in mark.split():
        body = body.replace(f"<td>{word}", f'<td class="{word}">{word}')
    page = f'<p class="results-caption">{html.escape(caption)}</p>{body}'
    display({"text/html": page, "text/plain": f"{caption}\n{text.to_string(index=False)}"}, raw=True)
