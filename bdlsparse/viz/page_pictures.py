"""What the book's pages need of a figure besides its picture: a description, and a version for phones."""

import base64
import io
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

METADATA = "bdlsparse"
PHONE_INCHES, PANEL_INCHES, GRID_INCHES = 3.8, 2.1, 4.8


def describe(figure: Figure) -> str:
    """Its title, what its panels plot, and the names in its legends."""

    def plotted(axis: Axes) -> str:
        against = " against ".join(filter(None, (axis.get_ylabel(), axis.get_xlabel())))
        return ": ".join(filter(None, (axis.get_title(), against)))

    legends = [*figure.legends, *filter(None, (axis.get_legend() for axis in figure.axes))]
    panels = dict.fromkeys(filter(None, map(plotted, figure.axes)))
    names = dict.fromkeys(text.get_text() for legend in legends for text in legend.get_texts())
    parts = [
        figure.get_suptitle().replace("\n", ". "),
        "; ".join(panels),
        names and "Shown: " + ", ".join(names),
    ]
    return ". ".join(str(part) for part in parts if part).translate(str.maketrans("", "", "$↑↓"))


def narrow(figure: Figure) -> None:
    """Fit it to a phone, in place. Plots go under each other; a grid of images shrinks, but not its words."""
    axes = figure.axes
    if any(axis.images or not axis.get_subplotspec() for axis in axes):
        figure.set_size_inches(
            GRID_INCHES, 0.4 + figure.get_figheight() * GRID_INCHES / figure.get_figwidth()
        )
        return
    grid = figure.add_gridspec(len(axes), 1)
    for place, axis in enumerate(axes):
        axis.set_subplotspec(grid[place])
        axis.tick_params(labelleft=True, labelbottom=True)
        for label in (axis.xaxis.label, axis.yaxis.label):
            label.set_visible(True)
    lines = 0
    for legend in list(figure.legends):
        names = [text.get_text() for text in legend.get_texts()]
        columns = 1 if max(map(len, names)) > 22 else 2
        legend.remove()
        figure.legend(
            [each for each in legend.legend_handles if each], names, loc="outside lower center", ncols=columns
        )
        lines += -(-len(names) // columns)
    for text in figure.texts:
        text.set_wrap(True)
    height = PANEL_INCHES if len(axes) > 2 else max(PANEL_INCHES, figure.get_figheight() - 1)
    figure.set_size_inches(PHONE_INCHES, 0.5 + height * len(axes) + 0.18 * lines)


def _png(figure: Figure, colours: int | None = None) -> str:
    file = io.BytesIO()
    figure.savefig(file, format="png", bbox_inches="tight", dpi=170 if colours else "figure")
    if colours:
        image = Image.open(file).convert("RGB").quantize(colours, Image.Quantize.FASTOCTREE)
        file = io.BytesIO()
        image.save(file, "png")
    return base64.b64encode(file.getvalue()).decode()


def bundle(figure: Figure) -> tuple[dict[str, str], dict[str, Any]]:
    """A notebook's output for it. This leaves the figure stacked."""
    data = {"image/png": _png(figure), "text/plain": repr(figure)}
    notes = {"alt": describe(figure)}
    narrow(figure)
    notes["narrow"] = _png(figure, colours=256)
    return data, {METADATA: notes}


def install() -> None:
    from IPython import get_ipython

    if shell := get_ipython():
        display = shell.display_formatter

        def output_of(figure: Figure) -> tuple[dict[str, str], dict[str, Any]]:
            display.formatters["image/png"].pop(Figure, None)  # pyplot's own would draw it again, stacked
            return bundle(figure)

        display.mimebundle_formatter.for_type(Figure, output_of)
