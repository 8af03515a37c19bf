"""Progress bars that show only on long work and leave nothing behind."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tqdm
import tqdm.auto

PROGRESS_VARIABLE = "BDLSPARSE_PROGRESS"


@contextmanager
def progress_bar(description: str, total: float, *, show: bool = True, **options: Any) -> Iterator[Any]:
    """Open a bar. BDLSPARSE_PROGRESS=off hides it; =terminal keeps it out of a notebook's outputs."""
    mode = os.environ.get(PROGRESS_VARIABLE, "")
    show = show and mode not in ("off", "0")
    with ExitStack() as stack:
        if show and mode == "terminal":
            try:
                options["file"] = stack.enter_context(open("/dev/tty", "w"))
            except OSError:
                show = False
        bar_type = tqdm.auto.tqdm if show and mode != "terminal" else tqdm.tqdm
        yield stack.enter_context(
            bar_type(desc=description, total=total, leave=False, delay=2, disable=not show, **options)
        )
