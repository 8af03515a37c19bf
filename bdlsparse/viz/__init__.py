"""The book's figures and tables, in one style."""

from .figures import plot_against_sparsity, plot_kept_pixels, plot_temperature_sweep, plot_traces
from .style import COLOURS, source_of, temperature_labels, use_style
from .text import mean_of, say, show_table

__all__ = [
    "COLOURS",
    "mean_of",
    "plot_against_sparsity",
    "plot_kept_pixels",
    "plot_temperature_sweep",
    "plot_traces",
    "say",
    "show_table",
    "source_of",
    "temperature_labels",
    "use_style",
]
