"""Notebook parameters as papermill passes them: lists and numbers such as 1e-3 arrive as text."""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from numbers import Real
from typing import Any

from ..method.common.checks import check_choice

PAGES_VARIABLE = "BDLSPARSE_FOR_PAGES"  # set while a notebook runs for the book


def as_number(value: Any, name: str = "value") -> int | float:
    """A number from a number or its text. Whole numbers come back as int."""
    if isinstance(value, int) and not isinstance(value, bool):
        return value
    try:
        text = str(value).strip()
        number = int(text) if text.isdigit() else float(text)
    except ValueError:
        raise ValueError(f"{name} must be a number, such as 3 or 1e-3, not {value!r}.") from None
    return int(number) if number % 1 == 0 else number


def as_list(value: Any, default: Iterable[Any] = (), *, among: Sequence[Any] = ()) -> list[Any]:
    """A list from a list, one value, or text such as "[1e-3, 1/N]" or "IP,IPR". None gives `default`.

    With `among`, any other entry is refused.
    """
    if value is None:
        return list(default)
    if isinstance(value, str):
        text = value.strip()
        is_bracketed = text[:1] + text[-1:] in ("[]", "()")
        value = re.findall(r"""[^\s,'"]+""", text[1:-1] if is_bracketed else text)
    entries = [_number_if_one(entry) for entry in (value if isinstance(value, Iterable) else [value])]
    for entry in entries if among else ():
        check_choice("entry", str(entry), map(str, among))
    return entries


def _number_if_one(value: Any) -> Any:
    try:
        return as_number(value)
    except ValueError:
        return value


def check_sparsity(value: Any) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) < 1):
        raise ValueError(f"A sparsity is a fraction from 0 to below 1, such as 0.83 for 83%, not {value!r}.")


def as_sparsities(value: Any, default: Iterable[float] = ()) -> list[float]:
    """What `as_list` gives, if all of it is fractions."""
    sparsities = as_list(value, default)
    for sparsity in sparsities:
        check_sparsity(sparsity)
    return sparsities


def as_temperature(value: Any, num_data: int) -> float:
    """A temperature from a number, or from text such as "1/N" or "10/N", with N the training examples."""
    text = str(value).replace(" ", "")
    if text.upper().endswith("/N"):
        return as_number(text[:-2], "The temperature's numerator") / num_data
    return float(as_number(text, 'A temperature other than "1/N"'))


def check_parameters() -> None:
    """In a notebook: refuse a parameter that papermill injected but the notebook does not declare."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    cells = shell.user_ns.get("In", []) if shell else []
    for index, cell in enumerate(cells):
        if cell.startswith("# Parameters\n"):  # papermill's cell, which follows the declaring one
            for name in _assigned_names(cell):
                check_choice("notebook parameter", name, _assigned_names(cells[index - 1]))


def _assigned_names(code: str) -> list[str]:
    names = (node for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name))
    return [node.id for node in names if isinstance(node.ctx, ast.Store)]


@contextmanager
def environment(variables: Mapping[str, str]) -> Iterator[None]:
    """Kernels inherit it: papermill has no argument for their environment."""
    changed = {
        name: os.environ.get(name) for name, value in variables.items() if os.environ.get(name) != value
    }
    os.environ.update({name: variables[name] for name in changed})
    try:
        yield
    finally:
        for name, before in changed.items():
            if before is None:
                del os.environ[name]
            else:
                os.environ[name] = before
