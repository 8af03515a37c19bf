from guards import after


@after('offer("metrics"')
def no_chain_diverges(results):
    assert results["nll"].notna().all()


@after("One dense network is hard to beat")
def one_dense_network_is_hard_to_beat(dense_point, nll, ten_cold):
    paper_levels = (8, 10, 14)
    assert nll(method="Full", T="1/N") < dense_point < nll(method="Full")
    assert all(
        nll(method=m, rounds=r) < nll(method=m, rounds=r, inference="OPT")
        for m in ("IP", "IPR")
        for r in paper_levels
    )
    assert dense_point < min(nll(method="IPR", rounds=r, T="1/N") for r in paper_levels)
    assert abs(ten_cold / dense_point - 1) < 0.02


@after("The cold chain lowers it")
def only_the_cold_chain_gains_on_cifar(pruned, pruned_100):
    for nll in (pruned, pruned_100):
        assert nll(T="1/N") < 0.98 * nll(inference="OPT") < nll() < 1.02 * nll(inference="OPT")


@after("not just more training")
def longer_sgd_does_not_match_the_cold_chain(control, same_seed, recorded_results):
    assert control.train_epochs == same_seed("train_epochs", T="1/N")
    assert same_seed("nll", T="1/N") < 0.95 * min(control.nll, same_seed("nll", inference="OPT"))
    assert abs(same_seed("accuracy", T="1/N") - control.accuracy) < 0.005
    assert same_seed("ece", T="1/N") < control.ece
    assert recorded_results().query("inference == 'OPT-long' and method == 'Full'").empty
