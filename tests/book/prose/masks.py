from guards import after


@after('offer("masks"')
def all_masks_of_a_level_keep_as_many_weights(masks):
    assert (masks.groupby("rounds")["sparsity"].nunique() == 1).all()


@after("Pruning spares")
def pruning_spares_the_last_layer(names, share):
    assert share["IPR", names[0]] < share["IP", names[0]]
    assert share["IPR", names[2]] > 3 * share["RLM(F)", names[2]]
