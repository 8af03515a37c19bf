"""Computed prose and tables."""

import html
import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..study.lookup import find_rows


@dataclass(frozen=True)
class Links:
    """A table's cell of links within its page: each one's words, and its target. `anchor` names the cell."""

    targets: dict[str, str]
    anchor: str = ""

    def __str__(self) -> str:
        return ", ".join(self.targets)

    def to_html(self) -> str:
        links = (
            f'<a href="#{html.escape(to)}">{html.escape(words)}</a>' for words, to in self.targets.items()
        )
        return f"<span{_named(self.anchor)}>{', '.join(links)}</span>"


def _escaped(cell: Any) -> str:
    return html.escape(str(cell), quote=False)


def _cell_html(cell: Any) -> str:
    """A line may break before an interval in brackets, but not within it."""
    if isinstance(cell, Links):
        return cell.to_html()
    return re.sub(r"\([-+\d.]+(–| to )[-+\d.]+\)", r'<span class="interval">\g<0></span>', _escaped(cell))


def _named(anchor: str) -> str:
    return f' id="{html.escape(anchor)}"' * bool(anchor)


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


def show_table(
    table: pd.DataFrame, caption: str, digits: int = 2, *, mark: str = "", anchor: str = ""
) -> None:
    """Show a table under its caption. Cells stay text; those starting with a word of `mark` get a colour."""
    from IPython.display import display

    cells = table.map(lambda cell: f"{cell:,.{digits}f}" if isinstance(cell, float) else cell).astype(object)
    cells = cells.where(table.notna(), "–")
    if any(cells.index.names):
        cells = cells.reset_index()
    text, marked = cells.map(str), cells.map(_cell_html)
    marked = marked.rename(columns=_escaped).rename_axis(columns=[None] * cells.columns.nlevels)
    body = marked.to_html(index=False, border=0, classes="results", justify="left", escape=False)
    for word in mark.split():
        body = body.replace(f"<td>{word}", f'<td class="{word}">{word}')
    page = f'<p class="results-caption"{_named(anchor)}>{html.escape(caption)}</p>{body}'
    display({"text/html": page, "text/plain": f"{caption}\n{text.to_string(index=False)}"}, raw=True)
