from guards import after


@after('offer("images"')
def damage_lowers_accuracy(predictions):
    accuracy = predictions.groupby("strength")["accuracy"].mean()
    assert accuracy[0] > accuracy[4]


@after("Start with the coat")
def all_are_overconfident_at_60_degrees(rotated):
    assert (rotated["ece"] > 0.3).all()
