from guards import after


@after('offer("metrics"')
def no_chain_diverges(results):
    assert results["nll"].notna().all()


@after("Accuracy barely moves")
def accuracy_barely_moves_and_nll_depends_on_temperature(ece, lost_83, lost_95, nll):
    assert lost_83 < lost_95 < 0.03
    assert nll(method="IP", rounds=8) < nll(method="Full") < nll(method="IP", rounds=14)
    assert all(
        nll(method="Full", T="1/N")
        < nll(method="IPR", rounds=r, T="1/N")
        < nll(method="IP", rounds=r, T="1/N")
        for r in (8, 10, 14)
    )
    assert ece(method="IP", rounds=8) < ece(method="Full") < ece(method="IP", rounds=8, T="1/N")


@after("On CIFAR-10 pruning costs little")
def pruning_costs_little_on_cifar(at_83, at_95, full):
    assert full - 0.04 < at_95 < full < at_83


@after("On CIFAR-100 it costs much more")
def pruning_costs_more_on_cifar100(right_100, short_100, full, at_95):
    assert short_100["seed"].nunique() == 1
    assert right_100(method="Full") - right_100(method="IPR", level=95) > 0.1 > 2 * (full - at_95)
