from guards import after

from bdlsparse.study import on_record


@after("explorer = viz.TradeOffExplorer")
def one_dense_network_wins_2_megabytes():
    affordable = on_record("metrics").query("dataset == 'fmnist' and bytes < 2e6")
    assert affordable.groupby(["method", "inference", "rounds"])["nll"].mean().idxmin() == ("Full", "OPT", 0)


@after("scratch.observe")
def a_trait_can_be_observed(changes):
    assert changes == ["ece"]
