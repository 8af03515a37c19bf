"""What the readers of a user's files have in common: the size limits, and how they report."""

import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path

MAX_TABLE_BYTES = 10**9
MAX_VALUES = 2 * 10**9  # 8 GB as float32; CIFAR has a tenth of that


class DataWarning(UserWarning):
    """A file was read, but part of it was skipped or filled in. The message says which, and how."""


def notify(source: Path | str, message: str) -> None:
    """`source` is a file, or what to call data that came from none."""
    warnings.warn(f"{Path(source).name}: {message}", DataWarning, stacklevel=2)


@contextmanager
def all_problems() -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Each block within `gather()` may fail. At the end one error has all their messages, a line each."""
    problems: list[str] = []

    @contextmanager
    def gather() -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            problems.append(str(error))

    yield gather
    if problems:
        raise ValueError("\n".join(dict.fromkeys(problems)))


def check_table_bytes(path: Path, size: int) -> None:
    if size > MAX_TABLE_BYTES:
        raise ValueError(
            f"{path} has {size:,} bytes or more; the limit for a table is {MAX_TABLE_BYTES:,}. Take a "
            "sample of its rows, or save it as an .npz."
        )


def check_size(path: Path | str, values: int, remedy: str) -> None:
    if values > MAX_VALUES:
        raise ValueError(f"{path} would load as {values:,} values; the limit is {MAX_VALUES:,}. {remedy}")


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few of a list that may be long."""
    items = list(items)
    shown = ", ".join(repr(item) if isinstance(item, str) else str(item) for item in islice(items, most))
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown
