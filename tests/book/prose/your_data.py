from guards import after


@after("The best held-out NLL is that of")
def the_one_shot_mask_is_picked(network, pick):
    assert (pick["method"], network["inference"]) == ("One-shot", "OPT")
    assert pick["nll"] < network["nll"]
