import matplotlib.pyplot as plt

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


def test_a_figure_against_cost_has_each_level_at_its_megabytes(monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: None)
    rows = find_rows(recorded_results(), dataset="fmnist", method="IPR", inference="SGHMC", T=1, seed=0)
    viz.plot_against_cost(rows.assign(relative_time=1))
    (line,) = plt.gcf().axes[0].lines
    plt.close()
    assert list(line.get_xdata()) == sorted(rows["bytes"] / 1e6)
