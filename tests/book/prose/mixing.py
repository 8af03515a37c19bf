from guards import after


@after('offer("mixing"')
def the_chains_move(mixing):
    assert (mixing["kinetic_temperature"] > 0).all()


@after("close to level")
def the_traces_are_level(drift, mean_inll):
    assert drift < 0.03
    assert mean_inll(0, 10, T="1/N", method="RGM", rounds=10) > mean_inll(
        50, 100, T="1/N", method="RGM", rounds=10
    )


@after("It matters what the ESS is of")
def it_matters_what_the_ess_is_of(cold, dense, ess, hot, predictions, sparse, weights):
    assert weights(T="1/N") < weights() < predictions() < predictions(T="1/N")
    assert dense > sparse.max()
    assert ess("rank_rhat_weights") > 1.1 > ess("rank_rhat_predictions")
    assert abs(hot - 1 - cold) < 0.05 < cold


@after("Five chains do not agree")
def five_chains_disagree_on_the_weights(ess, five, papers):
    assert five["ess_weights"].idxmax() == five.query("method == 'IPR' and rounds == 14").index[0]
    assert five["ess_weights"].min() > papers.max(axis=None)
    assert five["ess_weights"].max() < 5 * ess("ess_weights")
