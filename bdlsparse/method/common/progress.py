"""Progress bars that show only on long work and leave nothing behind."""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import tqdm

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
        elif show and _is_in_notebook():
            options |= {"file": _CellOutput(), "position": 0, "ncols": 90, "mininterval": 0.5}
        yield stack.enter_context(
            tqdm.tqdm(desc=description, total=total, leave=False, delay=2, disable=not show, **options)
        )


def _is_in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")


class _CellOutput:
    """One line of text under a notebook's cell. A widget would leave an error there after a reload."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._output: Any = None

    def write(self, text: str) -> None:
        from IPython.display import display

        line = {"text/plain": text.strip()}
        if self._output:
            self._output.update(line, raw=True)
        elif text.strip():
            self._output = display(line, raw=True, display_id=True)

    def flush(self) -> None:
        """Each line is shown as it is written."""
