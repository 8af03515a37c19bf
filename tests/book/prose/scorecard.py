from guards import after


@after("checks = judge()")
def every_claim_is_judged(checks):
    assert set(checks["claim"]) == set(range(1, 18))


@after("The headline, claim 8")
def the_headline_holds_only_when_cold(checks):
    headline = checks.query("dataset == 'fmnist' and claim == 8")
    assert {*headline[["temperature", "claim_verdict"]].itertuples(index=False)} == {
        ("1", "fails"),
        ("1/N", "holds"),
    }
