from guards import after


@after('offer("metrics"')
def no_chain_diverges(results):
    assert results["nll"].notna().all()


@after("the headline depends on the temperature")
def the_headline_depends_on_temperature(nll, ten):
    random_methods = ("RLM(F)", "RGM", "RLM(IPR)")
    assert all(
        ten(method=m, rounds=8, T="1/N") < nll(method="IPR", rounds=8, T="1/N") for m in random_methods
    )
    assert all(ten(method=m, rounds=8) > 1.02 * nll(method="IPR", rounds=8) for m in random_methods)
    assert all(
        ten(method=m, rounds=14, T=T) > nll(method="IPR", rounds=14, T=T)
        for m in random_methods
        for T in (1, "1/N")
    )
    assert ten(method="RLM(IPR)", rounds=14) < ten(method="RLM(F)", rounds=14)


@after("Most of the gain")
def the_first_chains_gain_most(fixed):
    assert (
        fixed("nll", chains=1) - fixed("nll", chains=5) > fixed("nll", chains=5) - fixed("nll", chains=10) > 0
    )
    assert fixed("ece", chains=1) < fixed("ece", chains=10)


@after("The paper's seconds are for another")
def random_masks_take_more_epochs_and_less_time(free, pruned):
    assert free("train_epochs") > pruned("train_epochs")
    assert free("train_seconds") < pruned("train_seconds")


@after("the headline fails.**")
def pruning_wins_on_short_schedules(five, ipr, judge, short):
    assert set(judge(claims=[8], datasets=["cifar10"], profile="short")["claim_verdict"]) == {"fails"}
    assert short.query("dataset == 'cifar10' and sparsity > 0.95")["seed"].nunique() == 1
    assert all(five("nll", T=T) > 1.1 * ipr("nll", T=T) for T in (1, "1/N"))
    assert five("nll", inference="OPT") > 1.1 * ipr("nll", inference="OPT")
    assert 0.8 < five("train_epochs") / ipr("train_epochs") < 1.25
    assert five("nll", T="1/N", level=95) / ipr("nll", T="1/N", level=95) > five("nll", T="1/N") / ipr(
        "nll", T="1/N"
    )


@after("CIFAR-100 points the same way")
def pruning_is_ahead_on_cifar100(five_100, ipr_100, judge, short):
    assert short.query("dataset == 'cifar100'")["seed"].nunique() == 1
    assert five_100(T="1/N", level=95) / ipr_100(T="1/N", level=95) > five_100(T="1/N") / ipr_100(T="1/N")
    assert all(five_100(T=T) > 1.1 * ipr_100(T=T) for T in (1, "1/N"))
    assert set(judge(claims=[8], datasets=["cifar100"], profile="short")["claim_verdict"]) == {"inconclusive"}


@after("Mostly more training")
def longer_training_closes_most_of_the_gap(brief, pooled, longer, found, means, control):
    assert found < longer < min(pooled, (brief + found) / 2)
    assert (means["train_epochs"] / means["train_epochs"].min()).tolist() == [1, 5, 5, 5]
    assert control["seed"].nunique() == 1
