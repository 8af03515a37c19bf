from guards import after


@after("The band has two parts")
def the_sparsest_band_is_too_sure(densest, profile, seed, sparsest):
    assert profile == "smoke" or seed or sparsest.epistemic[1] < densest.epistemic[1] / 2


@after("they are too wide")
def no_interval_is_too_narrow(ours):
    assert ours["coverage"].min() > 0.9
    assert (ours["coverage"] > 0.94).sum() == 3
