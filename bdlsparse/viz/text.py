"""Computed prose and tables."""

import hashlib
import html
import math
import re
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from typing import Any

import pandas as pd

from ..study.lookup import find_rows
from ..study.profiles import DATASET_NAMES
from .style import source_of

_COLUMNS = {  # the heading, and the format unless that is the table's own
    "accuracy": ("accuracy", "{:.1%}"),
    "acceptance": ("accepted", "{:.0%}"),
    "agreement": ("agreement", "{:.1%}"),
    "coverage": ("coverage", "{:.1%}"),
    "ece": ("ECE", "{:.1%}"),
    "sparsity": ("sparsity", "{:.1%}"),
    "share_mixed": ("R-hat < 1.1", "{:.0%}"),
    "level": ("sparsity", "{:g}%"),
    "lr": ("learning rate", "{:g}"),
    "prior_precision": ("prior precision", "{:g}"),
    "parameters": ("parameters", "{:,.0f}"),
    "train_cases": ("images", "{:,.0f}"),
    "train_epochs": ("epochs", "{:,.0f}"),
    "train_seconds": ("compute (s)", "{:,.0f}"),
    "wall_seconds": ("wall clock (s)", "{:,.0f}"),
    "divergences": ("divergences", "{:.0f}"),
    "steps": ("steps", "{:.0f}"),
    "nll": ("NLL", "{:.3f}"),
    "recalibrated_nll": ("NLL after temperature scaling", "{:.3f}"),
    "dataset": ("data set", ""),
    "low": ("95% interval: from", ""),
    "high": ("to", ""),
}
_CAPITALS = {"nll": "NLL", "ess": "ESS", "rhat": "R-hat", "rmse": "RMSE", "auroc": "AUROC", "ece": "ECE"}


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
        return _anchored(", ".join(links), self.anchor)


def _anchored(markup: str, anchor: str) -> str:
    return f'<span id="{html.escape(anchor)}">{markup}</span>' if anchor else markup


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
    table: pd.DataFrame,
    caption: str,
    digits: int = 2,
    *,
    source: pd.DataFrame | None = None,
    mark: str = "",
    anchor: str = "",
) -> None:
    """Show a table under its caption. The records' columns get readable headings and their usual formats.

    Cells stay text; those starting with a word of `mark` get a colour. With the rows that are its `source`,
    the caption also says whether they are live or recorded, and at what scale.
    """
    from IPython.display import display

    if source is not None:
        sources = [source_of(rows) for _, rows in source.groupby(["dataset", "profile"])]
        caption = f"{caption}. {'; '.join(sources).replace('; Recorded:', ';')}."
    if table.columns.nlevels > 1:
        table = table.set_axis(
            [" ".join(map(_heading, names, ["", *table.columns.names[1:]])) for names in table], axis=1
        )
    cells = table.reset_index(drop=not any(table.index.names))
    texts = pd.DataFrame(
        {
            place: column.map(partial(_text, name, digits))
            for place, (name, column) in enumerate(cells.items())
        }
    )
    headings = [_heading(name, table.columns.name if name in table else "") for name in cells]
    colours = texts.map(lambda cell: next((word for word in mark.split() if str(cell).startswith(word)), ""))
    styled = (
        texts.style.format(
            lambda cell: cell.to_html() if isinstance(cell, Links) else html.escape(cell, quote=False)
        )
        .format_index(lambda place: html.escape(headings[place]), axis="columns")
        .hide()
        .set_td_classes(colours)
        .set_caption(_anchored(html.escape(caption), anchor))
        .set_table_attributes('class="results"')
        .set_uuid(hashlib.sha256(caption.encode()).hexdigest()[:8])
    )
    styled.cell_ids = False
    plain = texts.map(str).set_axis(headings, axis="columns").to_string(index=False)
    display({"text/html": styled.to_html(), "text/plain": f"{caption}\n{plain}"}, raw=True)


def _heading(name: Any, of: Any = "") -> str:
    """`of` is the column whose value it is, in a table that was unstacked."""
    if of == "T" and not str(name).startswith("SGD"):
        return f"T\N{NBSP}=\N{NBSP}{name}"
    if of in _COLUMNS:
        return str(_text(of, 3, name))
    if name in _COLUMNS:
        return _COLUMNS[name][0]
    words = str(name).split("_") if re.fullmatch(r"[a-z_'±]+", str(name)) else [str(name)]
    return " ".join(_CAPITALS.get(word, word) for word in words)


def _text(column: Any, digits: int, cell: Any) -> str | Links:
    if isinstance(cell, Links):
        return cell
    if cell is None or (isinstance(cell, Real) and not math.isfinite(cell)):
        return "–"
    if isinstance(cell, bool) or not isinstance(cell, Real):
        return DATASET_NAMES.get(str(cell), str(cell)) if column == "dataset" else str(cell)
    if column in _COLUMNS and _COLUMNS[column][1]:
        return _COLUMNS[column][1].format(cell)
    return f"{cell:,}" if isinstance(cell, Integral) else f"{cell:z,.{digits}f}"
