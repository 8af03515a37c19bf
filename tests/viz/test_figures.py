from itertools import compress

import matplotlib.pyplot as plt
from matplotlib.collections import LineCollection

from bdlsparse import recorded_results, viz
from bdlsparse.study.lookup import find_rows


def test_one_chain_and_five_look_different_at_a_single_level(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    rows = find_rows(recorded_results(), dataset="cifar10", profile="short", method="RLM(F)", level=83, T=1)
    viz.plot_against_sparsity(rows.query("inference == 'SGHMC'"), ["nll"])
    one, five = plt.gca().lines
    plt.close()
    assert len(one.get_xdata()) == len(five.get_xdata()) == 1
    assert one.get_marker() != five.get_marker()


def test_one_random_chain_is_a_cross_beside_five_of_another_mask(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    rows = find_rows(recorded_results(), dataset="fmnist", inference="SGHMC", T=1, level=83, seed=0)
    one, five = "method in ['IPR', 'RGM'] and chains == 1", "method == 'RLM(F)' and chains == 5"
    viz.plot_against_sparsity(rows.query(f"({one}) or ({five})"), ["nll"])
    (legend,) = plt.gcf().legends
    plt.close()
    crosses = [line.get_marker() == "x" for line in legend.get_lines()]
    assert [text.get_text() for text in compress(legend.get_texts(), crosses)] == ["RGM-SGHMC"]


def test_the_seeds_range_shows_where_only_one_level_has_several(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    rows = find_rows(recorded_results(), dataset="fmnist", method="IPR", inference="SGHMC", T=1)
    viz.plot_against_sparsity(rows.query("level == 89 or seed == 0"), ["nll"])
    (bars,) = plt.gca().findobj(lambda artist: artist.axes and isinstance(artist, LineCollection))
    plt.close()
    (bar,) = bars.get_segments()
    assert list(bar[:, 1]) == list(rows.query("level == 89")["nll"].agg(["min", "max"]))


def test_a_figure_against_cost_has_each_level_at_its_megabytes(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    rows = find_rows(recorded_results(), dataset="fmnist", method="IPR", inference="SGHMC", T=1, seed=0)
    viz.plot_against_cost(rows.assign(relative_time=1))
    (line,) = plt.gcf().axes[0].lines
    plt.close()
    assert list(line.get_xdata()) == sorted(rows["bytes"] / 1e6)
