from guards import after

from bdlsparse.samplers import SGDSettings, SGHMCSettings
from bdlsparse.study.runs import in_words

BOTH = (1, "1/N")


@after("The sampled ensemble wins:")
def the_posterior_wins_and_sampling_adds_nothing(costs, gap, ours, raced):
    assert gap(raced, "posterior").high < 0
    assert (costs < 1).all()
    assert gap(raced, "posterior", "recalibrated").estimate < 0 < gap(raced, "posterior", "recalibrated").high
    assert ours["image_time"] > 1
    assert gap(raced, "posterior", "narrow ensemble").high < 0
    assert gap(raced, "posterior", "distilled").estimate < 0
    assert abs(gap(raced, "posterior", "sparse ensemble").estimate) < 0.002


@after("It does not carry over")
def the_recipe_loses_on_cifar(ours, theirs):
    assert ours["nll"] > theirs["nll"]
    assert ours["train_seconds"] > theirs["train_seconds"]


@after("no better than a narrow network")
def narrow_networks_and_few_dense_samples_keep_up(mean, network, rows_of):
    assert all(
        mean(rows_of("Narrow", r), T) < 1.01 * mean(rows_of("RLM(F)", r), T)
        for r in (8, 10, 14)
        for T in BOTH
    )
    assert all(mean(rows_of("IPR", 14), T) < 0.9 * mean(rows_of("Narrow", 14), T) for T in BOTH)
    assert mean(rows_of("Full", samples=8), "1/N") < mean(rows_of("IPR", 8), "1/N")
    assert mean(rows_of("Full", samples=8)) > mean(rows_of("IPR", 8))
    assert mean(network) < 1.01 * min(mean(rows_of("IPR", r), T) for r in (8, 10, 14) for T in BOTH)


@after("sampling adds nothing to the plain ensemble")
def more_chains_help_only_when_hot(mean, network, one_chain, one_mask, ten_masks, ten_starts):
    assert abs(mean(ten_masks) / mean(ten_starts) - 1) < 0.02
    assert mean(ten_masks, "1/N") < 0.95 * mean(ten_starts)
    assert mean(one_mask) < 0.98 * mean(one_chain)
    assert abs(mean(one_mask, "1/N") / mean(one_chain, "1/N") - 1) < 0.02
    assert mean(one_mask) < mean(network)


@after("rates are a free gain")
def cheaper_masks_come_close(mean, rows_of):
    assert all(mean(rows_of("ER", r), T) < mean(rows_of("RLM(F)", r), T) for r in (8, 10, 14) for T in BOTH)
    assert all(
        mean(rows_of("One-shot", r), T) < 1.02 * mean(rows_of("IPR", r), T) for r in (8, 10) for T in BOTH
    )
    assert mean(rows_of("IPR", 14)) < mean(rows_of("RLM+IP", 14)) < mean(rows_of("One-shot", 14))


@after("bs.regrown_mask(")
def the_recipe_has_the_chosen_settings(raced, sgd, sghmc):
    shown = f"{in_words(SGDSettings(**sgd))} {in_words(SGHMCSettings(**sghmc))}"
    assert set(raced.query("variant == 'posterior'")["settings"]) == {shown}
