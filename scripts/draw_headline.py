"""Draw the README's figure from the recorded results."""

import warnings
from pathlib import Path

import matplotlib.pyplot as plt

from bdlsparse import viz

if __name__ == "__main__":
    plt.switch_backend("agg")
    viz.use_style()
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # there is no screen to show it on
        viz.plot_headline()
    plt.savefig(Path(__file__).parents[1] / "book" / "headline.png")
