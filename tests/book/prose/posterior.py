from guards import after


@after('offer("posterior"')
def the_reference_equals_itself(results):
    assert (results.query("inference == 'HMC, reference'")["total_variation"] < 1e-06).all()


@after("HMC has not converged")
def hmc_has_not_converged(BOTH, pruned, random, recorded):
    assert recorded["divergences"].sum() == 0
    assert random["median_rhat"][BOTH] > pruned["median_rhat"][BOTH] > 1.01


@after("comes close to HMC")
def long_sghmc_comes_close(CEILING, cold, in_pruned, in_random, long, pruned):
    assert in_pruned[long] < 1.25 * in_pruned[CEILING] < in_pruned["SGHMC"]
    assert in_pruned[long] < in_pruned[cold] < in_pruned["deep ensemble"] < in_pruned["SGD"]
    assert in_random.drop("HMC, reference").idxmin() == "five chains, long"
    assert pruned["nll"].idxmin() == "SGD"


@after("So pruning is ahead")
def pruning_is_ahead_under_hmc(gap):
    assert gap.estimate > 0
