"""Results as CSV tables: those that ship with the package, and a reader's own."""

import json
import os
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from ..method.common.checks import check_choice
from ..method.common.files import write_atomically
from ..method.posterior.tensor_files import FileFormatError, NewerFormatError
from .labels import with_labels, without_labels
from .parameters import environment
from .runs import hash_of

RECORDS_FOLDER = Path(__file__).with_name("recorded")
FORMAT_VERSION = 3
# `bdlsparse record` sets it to a folder, in which a notebook's `offer` leaves its rows.
OFFERS_VARIABLE = "BDLSPARSE_OFFERS"

_RUN = ("dataset", "profile", "method", "inference", "rounds", "chains", "temperature", "seed")
_ENTRY = ("dataset", "profile", "train_cases", "method", "inference", "rounds", "chains", "epochs", "seed")
_TIMING = ("dataset", "profile", "hardware", "work", "mask", "level", "implementation", "seed")
IDENTITY = {  # the columns that tell one row of a table from another
    "metrics": _RUN,
    "traces": _RUN,
    "mixing": _RUN,
    "masks": _RUN,
    "uncertainty": _RUN,
    "posterior": _RUN,
    "reference": _RUN,
    "frontier": _ENTRY,
    "trials": (*_ENTRY, "trial"),
    "grid": _RUN,
    "race": _RUN,
    "budget": (*_RUN, "samples"),
    "reports": ("dataset", "profile", "method", "sparsity", "chains", "temperature", "seed"),
    "predictions": (*_RUN, "corruption", "strength"),
    "images": ("dataset", "profile", "seed", "corruption", "strength"),
    "uci": ("dataset", "profile", "sparsity", "split", "seed"),
    "tables": ("dataset", "profile", "seed"),
    "rates": (*_RUN, "lr"),
    "timings": _TIMING,
    "resnet_timings": _TIMING,
    "hmc_timings": _TIMING,
    "mclmc_timings": _TIMING,
    "export_timings": _TIMING,
}
_PROVENANCE = ("settings", "version", "hardware")
_TEXT_COLUMNS = ("id", "data", "source", "method", "inference", "variant", "config", *_PROVENANCE)
_SCORES = ("accuracy", "nll", "ece")
_RESULT_COLUMNS = (*_RUN, "sparsity", "lr", "prior_precision", "variant", *_SCORES, "level", "T")

Folder = str | os.PathLike[str] | None


def recorded_results(folder: Folder = None, *, variants: bool = False) -> pd.DataFrame:
    """The recorded accuracy, NLL and ECE, one row for each ensemble and seed.

    `temperature` is NaN where `inference` is "OPT". The manual's page on formats describes every column.
    Rows with other settings than their profile's are left out, unless you ask for `variants`.
    """
    table = recorded_table("metrics", folder, variants=variants)
    return table.drop(columns=[name for name in table if name.endswith("_jackknife")])


def recorded_table(name: str, folder: Folder = None, *, variants: bool = False) -> pd.DataFrame:
    """A recorded table, such as "metrics" or "traces", with its series as lists.

    Rows of runs also have the `level` of sparsity, such as 83, and the temperature `T` as text: "1", "1/N",
    or "SGD" where nothing was sampled. `folder` is your own, such as a chapter's `results_dir`.

    >>> metrics = recorded_table("metrics")
    >>> sorted(set(metrics.query("dataset == 'fmnist' and method == 'IPR'")["level"]))
    [83, 89, 95]
    """
    check_choice("table", name, IDENTITY)
    if folder and not Path(folder).is_dir():
        raise FileNotFoundError(f"There is no folder of records at {folder}.")
    path = Path(folder or RECORDS_FOLDER) / f"{name}.csv"
    if not path.exists():
        return pd.DataFrame(columns=["id", *(_RESULT_COLUMNS if name == "metrics" else IDENTITY[name])])
    table = _read_text(path, name).drop(columns="format")
    if not variants:
        table = table[table["variant"] == ""].reset_index(drop=True)
    try:
        return with_labels(table.apply(_parse_column))
    except ValueError as error:
        raise FileFormatError(f"{path} holds a damaged value ({error}). Restore it from git.") from error


def offer(name: str, rows: pd.DataFrame, folder: Folder = None) -> None:
    """Save rows in a table in `folder`, and hand them to `bdlsparse record` if that runs the notebook.

    Several processes can add to one folder at once. There, a row replaces an earlier one of the same run.
    """
    check_choice("table", name, IDENTITY)
    if rows.empty:
        return
    if missing := [column for column in (*IDENTITY[name], *_PROVENANCE) if column not in rows]:
        raise ValueError(f"Rows for the table {name!r} need the columns {missing}. See Study.describe.")
    if folder:
        _add_rows(name, _as_text(name, rows), Path(folder).expanduser(), replace=True)
    if offers := os.environ.get(OFFERS_VARIABLE):
        _write_text(Path(offers) / f"{name}-{uuid.uuid4().hex}.csv", _as_text(name, rows))


def is_on_record(name: str, rows: pd.DataFrame, folder: Path) -> list[bool]:
    """For each row, whether `add_offers` would find it there already."""
    path = folder / f"{name}.csv"
    if not path.exists():
        return [False] * len(rows)
    old = _read_text(path, name)
    text = _as_text(name, rows)
    return _with_clashes_as_variants(text, pd.concat([old, text]))["id"].isin(old["id"]).tolist()


def _as_text(name: str, rows: pd.DataFrame) -> pd.DataFrame:
    rows = without_labels(rows)
    text = rows.assign(variant=rows["variant"].fillna("") if "variant" in rows else "").map(_format_cell)
    identities = zip(text[list(IDENTITY[name])].to_numpy(), text["variant"], strict=True)
    text.insert(0, "id", [hash_of([name, *row, *filter(None, [variant])])[:8] for row, variant in identities])
    text.insert(1, "format", str(FORMAT_VERSION))
    return text


def add_offers(offers: Path, folder: Path, *, replace: bool = False) -> dict[str, tuple[int, int]]:
    """Add offered rows to the tables. Returns, for each table, the rows that were new and already there."""
    counts = {}
    for name in reversed(IDENTITY):  # the metrics last: if they are on record, so is the rest
        if offered := [_read_text(path, name) for path in sorted(offers.glob(f"{name}-*.csv"))]:
            counts[name] = _add_rows(name, pd.concat(offered, ignore_index=True).fillna(""), folder, replace)
    return counts


def _add_rows(name: str, rows: pd.DataFrame, folder: Path, replace: bool) -> tuple[int, int]:
    """All is text, so that the rows that stay are not changed by a digit."""
    import filelock

    path = folder / f"{name}.csv"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / ".lock"):
        old = _read_text(path, name) if path.exists() else rows.iloc[:0]
        earlier = rows if replace else pd.concat([old, rows])
        rows = _with_clashes_as_variants(rows, earlier).drop_duplicates("id")
        known = int(rows["id"].isin(old["id"]).sum())
        _write_text(path, pd.concat([old, rows]).drop_duplicates("id", keep="last" if replace else "first"))
    return len(rows) - known, known


def _with_clashes_as_variants(rows: pd.DataFrame, earlier: pd.DataFrame) -> pd.DataFrame:
    """A row whose id is taken by other settings or data becomes a variant, with an id of its own."""

    def content(table: pd.DataFrame) -> pd.Series:
        return (table["settings"] + " " + table.get("data", "")).str.strip()

    firsts = earlier.drop_duplicates("id").set_index("id").fillna("")
    settings = content(rows)
    clashes = settings != rows["id"].map(content(firsts))
    ids = (rows["id"] + settings).map(lambda text: hash_of(text)[:8])
    return rows.assign(id=ids.where(clashes, rows["id"]), variant=settings.where(clashes, rows["variant"]))


@contextmanager
def recording(folder: Path, *, replace: bool = False) -> Iterator[dict[str, tuple[int, int]]]:
    """Add what the block and its notebooks `offer` to the tables. The dict then holds the rows' counts."""
    counts: dict[str, tuple[int, int]] = {}
    with tempfile.TemporaryDirectory() as offers, environment({OFFERS_VARIABLE: offers}):
        yield counts
        counts |= add_offers(Path(offers), folder, replace=replace)


def _read_text(path: Path, name: str) -> pd.DataFrame:
    try:
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
        if name == "trials" and "epochs" not in table and "settings" in table:  # before format 3
            table["epochs"] = table["settings"].str.removeprefix("epochs=")
        if missing := {"id", "format", *IDENTITY[name]} - set(table):
            raise ValueError(f"it lacks the columns {sorted(missing)}")
        newest = max(map(int, table["format"]), default=FORMAT_VERSION)
    except ValueError as error:
        raise FileFormatError(f"{path} is not a table as `bdlsparse record` writes it: {error}") from error
    if newest > FORMAT_VERSION:
        raise NewerFormatError(f"{path} has format version {newest}. Upgrade bdlsparse to read it.")
    return _upgraded(table)


def _upgraded(table: pd.DataFrame) -> pd.DataFrame:
    """Format 1 has no variants, and states the learning rate and the prior only within `settings`."""
    if "inference" in table and "settings" in table and "prior_precision" not in table:
        chain = table["settings"].str.extract(r"SGHMC\(\d+, \d+, ([^,]+), [^,]+, ([^,]+),").fillna("")
        sgd = table["settings"].str.extract(r"SGD\(\d+, ([^,]+),").fillna("")
        table = table.assign(lr=chain[0].where(chain[0] != "", sgd[0]), prior_precision=chain[1])
    return table if "variant" in table else table.assign(variant="")


def _write_text(path: Path, table: pd.DataFrame) -> None:
    write_atomically(path, table.to_csv(index=False, lineterminator="\n").encode())


def _format_cell(value: Any) -> str:
    if isinstance(value, list):
        return json.dumps(
            [x if isinstance(x, int) else float(f"{x:.6g}") for x in value], separators=(",", ":")
        )
    if isinstance(value, float):
        return "" if pd.isna(value) else f"{value:.12g}"
    return str(value)


def _parse_column(column: pd.Series) -> pd.Series:
    if column.name in _TEXT_COLUMNS:  # a hash may look like a number
        return column
    if column.str.startswith("[").any():
        return column.map(lambda cell: json.loads(cell or "[]"))
    try:
        return pd.to_numeric(column)
    except ValueError:
        if column.str.fullmatch(r"[-\d,. ]*").all():  # numbers, as a spreadsheet rewrites them
            raise
        return column
