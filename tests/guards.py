"""Guards hold the chapters' sentences to their numbers.

tests/book/prose has a file for each chapter. Under nbval, each of its functions runs in the notebook's own
kernel, right after the cell that it names. Its arguments are the notebook's variables of those names.
"""

import inspect
import runpy
from pathlib import Path

FOLDER = Path(__file__).parent / "book" / "prose"


def after(words):
    """Marks a guard of the one code cell that holds these words."""

    def mark(guard):
        guard.words = words
        return guard

    return mark


def guards_of(chapter):
    path = FOLDER / f"{chapter}.py"
    return [each for each in runpy.run_path(path).values() if hasattr(each, "words")] if path.exists() else []


def run_guard(chapter, name, variables):
    (guard,) = (each for each in guards_of(chapter) if each.__name__ == name)
    guard(*(variables[argument] for argument in inspect.signature(guard).parameters))


def with_guards(item):
    """A pytest item and, if it is a notebook's cell, one more for each of its guards."""
    yield item
    for guard in guards_of(item.path.stem) if hasattr(item, "cell") else ():
        if guard.words in item.cell.source:
            source = (
                f"__import__('sys').path.append({str(Path(__file__).parent)!r})\n"
                f"__import__('guards').run_guard({item.path.stem!r}, {guard.__name__!r}, globals())"
            )
            cell = type(item.cell)(item.cell, source=source, outputs=[])
            options = item.options | {"check": False}
            yield type(item).from_parent(
                item.parent, name=guard.__name__, cell_num=item.cell_num, cell=cell, options=options
            )
