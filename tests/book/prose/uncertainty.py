from guards import after


@after('offer("uncertainty"')
def only_ensembles_disagree(results):
    assert results.query("inference == 'OPT'")["epistemic"].item() == 0
    assert (results.query("inference == 'SGHMC'")["epistemic"] > 0).all()


@after("For finding its own errors")
def disagreement_finds_foreign_images_but_not_errors(by_disagreement, full, network, pruned, recorded, ten):
    assert recorded["error_auroc"].max() < network("error_auroc") + 0.01
    assert ten("error_auroc", rounds=14) < pruned("error_auroc", rounds=14)
    assert full(by_disagreement) > full("foreign_auroc") > network("foreign_auroc")
    assert (
        pruned(by_disagreement, rounds=14, T="1/N")
        < full(by_disagreement, T="1/N")
        < network("foreign_auroc")
    )
    assert all(
        ten(by_disagreement, rounds=r, T=T) > network("foreign_auroc")
        for r in (8, 10, 14)
        for T in (1, "1/N")
    )


@after("Pruning shrinks the epistemic")
def pruning_shrinks_the_epistemic_part(full, network, pruned, ten):
    assert pruned("epistemic", rounds=14) < pruned("epistemic", rounds=8) < full("epistemic")
    assert ten("aleatoric", rounds=14) > ten("aleatoric", rounds=8) > full("aleatoric")
    assert full("brier", T="1/N") < network("brier") < min(full("brier"), pruned("brier", rounds=8))


@after("Handing the least certain")
def rejecting_keeps_the_ranking(network, pruned, ten):
    assert ten("kept", rounds=14) < pruned("kept", rounds=14) < network("kept")


@after("the ranking turns over")
def a_shift_turns_the_ranking_over(full, network, pruned, recorded, ten):
    assert ten("turned", rounds=14) < full("turned") < network("turned")
    assert ten("noisy", rounds=14) < network("noisy") < pruned("noisy", rounds=14)
    assert ten("noisy_ece", rounds=14) > 2 * network("noisy_ece")
    assert recorded["turned_ece"].min() > 0.3
    assert all(
        ten(shift, rounds=r, T=T) < pruned(shift, rounds=r, T=T)
        for shift in ("noisy", "turned")
        for r in (8, 10, 14)
        for T in (1, "1/N")
    )
