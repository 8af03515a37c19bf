"""A widget that works with a kernel, as ipywidgets do, and without one, in a built page."""

import hashlib
import json
from importlib import resources
from string import Template
from typing import Any

import anywidget
import pandas as pd
import traitlets

from ..method.common.checks import check_choice
from .style import COLOURS, looks_of


def _static(name: str) -> str:
    return resources.files(__package__).joinpath("static", name).read_text(encoding="utf-8")


def joined(*scripts: str) -> str:
    """As one module: a widget's module cannot import its neighbours."""
    return "\n".join(map(_static, scripts))


def module_of(script: str) -> str:
    """One explorer with the code that all share."""
    return joined("controls.js", "charts.js", script, "widget.js")


class Explorer(anywidget.AnyWidget):
    """Its controls are ordinary traits. `data` is what it draws, and Reset returns to `defaults`."""

    _css = _static("explorer.css")
    data = traitlets.Dict().tag(sync=True)
    defaults = traitlets.Dict().tag(sync=True)

    def __init__(self, data: dict[str, Any], defaults: dict[str, Any], chosen: dict[str, Any]) -> None:
        for name in chosen:
            check_choice("setting", name, defaults)
        super().__init__(data=data, defaults=defaults | chosen, **(defaults | chosen))

    def to_html(self) -> str:
        """The explorer as a self-contained piece of a web page."""
        state = {name: getattr(self, name) for name in ("data", "defaults", *self.defaults)}
        # With no "<" left, nothing in a label can end the script element.
        payload = json.dumps(state, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
        return Template(_static("page.html")).substitute(
            kind=hashlib.sha256(payload.encode()).hexdigest()[:12],
            style=self._css,
            state=payload,
            module=self._esm,
        )

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return with_html(super()._repr_mimebundle_(**options), self.to_html(), type(self).__name__)


def with_html(bundle: Any, html: str, name: str) -> Any:
    """Add a page's version to a widget's output. Jupyter prefers the widget, and the book the HTML."""
    data, metadata = bundle if isinstance(bundle, tuple) else (bundle or {}, {})
    return data | {"text/html": html, "text/plain": name}, metadata


def colours_for(methods: pd.Series) -> dict[str, str]:
    present = {method: colour for method, (colour, _) in looks_of(methods).items()}
    return COLOURS | present | {"Full": "currentColor"}  # black would vanish in a dark theme


def as_rows(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Plain JSON values, with None for NaN."""
    return json.loads(table.to_json(orient="records", double_precision=8))


def check_table(table: pd.DataFrame, columns: tuple[str, ...]) -> None:
    if missing := [column for column in columns if column not in table]:
        raise ValueError(f"The table lacks the columns {missing}. It needs {list(columns)}.")
    if table.empty:
        raise ValueError("The table has no rows to explore.")
