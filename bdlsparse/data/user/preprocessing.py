"""What turns raw input into a network's input, as plain data that a saved ensemble can carry."""

from dataclasses import asdict
from typing import Any

from .arrays import ArrayInputs
from .columns import Column, TableInputs

Preprocessing = TableInputs | ArrayInputs


def describe_preprocessing(preprocessing: Preprocessing) -> dict[str, Any]:
    return {"kind": "table" if isinstance(preprocessing, TableInputs) else "array", **asdict(preprocessing)}


def build_preprocessing(description: dict[str, Any]) -> Preprocessing:
    fields = dict(description)
    kind = fields.pop("kind")
    if kind == "table":
        return TableInputs(
            [Column(**column) for column in fields["columns"]], list(map(str, fields["unused"]))
        )
    if kind == "array":
        return ArrayInputs(**fields)
    raise ValueError(f"its preprocessing is of the unknown kind {kind!r}")
