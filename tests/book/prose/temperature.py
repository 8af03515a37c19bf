from guards import after


@after("With exact gradients")
def only_t_1_has_the_true_width(width):
    assert abs(width["exact gradients", "T = 1"] - 1) < 0.1
    assert width["exact gradients", "T = 1/N"] < 0.05 < width["batches of 128", "T = 1/N"]


@after("the random masks lose only where")
def random_masks_lose_in_one_corner(cold, corners, gap, pruned, random, recalibrated):
    assert gap(*corners[60, "1/N"]).high < 0 < gap(*corners[60, 1]).low
    assert gap(*corners[20, 1]).high < 0
    assert pruned < 1 < random
    assert cold.estimate < recalibrated.estimate < recalibrated.high < 0


@after("On equal terms")
def the_headline_holds_on_equal_terms(cells, gap, high, hot, moderate):
    assert moderate[1]["prior_precision"].iloc[0] < cells["prior_precision"].max()
    assert gap(*moderate).high < 0 < gap(*high).estimate
    assert gap(*moderate, "recalibrated_nll").high < 0
    assert gap(*hot).low < 0 < gap(*hot).high


@after("No winner changes")
def the_step_changes_no_winner(gaps):
    assert gaps["83%, T = 1"] > gaps["83%, T = 1, step ÷ 2"] > gaps["83%, T = 1, step ÷ 4"]
    assert all(((value < 0) == ("1/N" in name) for name, value in gaps.items()))


@after("opposite directions")
def heat_moves_the_masks_apart(full, ipr, ten):
    assert all(abs(each(T=0.01) / each(T="1/N") - 1) < 0.01 for each in (full, ipr, ten))
    assert ten(T=0.1) < ipr(T=0.1)
    assert ipr(T=1) < min(ten(T=1), ipr(T=0.1))
    assert full(T=0.1) < full(T=1)


@after("(as claimed)")
def claims_8_and_14_depend_on_it(split):
    assert {8, 14} <= set(split["claim"])
