from guards import after


@after("exact predictive")
def the_samples_follow_the_exact_predictive(curves, exact):
    assert (curves.mean(dim=0) - exact).abs().max() < 0.1


@after("The slope's exact posterior")
def the_library_finds_the_exact_mean(exact_mean, exact_spread, library):
    assert ((library.mean(dim=0) - exact_mean).abs() < exact_spread).all()


@after("A sample alone averages")
def the_ensemble_beats_its_samples(alone, bs, data, probs):
    assert bs.nll(probs, data.test.y) < alone.mean()
