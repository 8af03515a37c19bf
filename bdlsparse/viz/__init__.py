"""The book's figures, tables and explorers, in one style."""

from .explorers import BandExplorer, ChainExplorer, GridExplorer, MaskExplorer, PredictionExplorer
from .figures import (
    plot_against_cost,
    plot_against_sparsity,
    plot_curves,
    plot_distances,
    plot_frontier,
    plot_headline,
    plot_kept_pixels,
    plot_temperature_sweep,
    plot_traces,
)
from .form import TrainingForm
from .headline import show_headline
from .playground import Playground
from .style import COLOURS, source_of, temperature_labels, use_style
from .text import mean_of, say, show_table
from .trade_offs import TradeOffExplorer
from .verdicts import say_scale, show_evidence, show_tally, show_verdicts

__all__ = [
    "COLOURS",
    "BandExplorer",
    "ChainExplorer",
    "GridExplorer",
    "MaskExplorer",
    "Playground",
    "PredictionExplorer",
    "TradeOffExplorer",
    "TrainingForm",
    "mean_of",
    "plot_against_cost",
    "plot_against_sparsity",
    "plot_curves",
    "plot_distances",
    "plot_frontier",
    "plot_headline",
    "plot_kept_pixels",
    "plot_temperature_sweep",
    "plot_traces",
    "say",
    "say_scale",
    "show_evidence",
    "show_headline",
    "show_table",
    "show_tally",
    "show_verdicts",
    "source_of",
    "temperature_labels",
    "use_style",
]
