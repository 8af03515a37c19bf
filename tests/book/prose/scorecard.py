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


@after("the headline fails at both temperatures")
def the_headline_fails_on_short_schedules(checks):
    headline = checks.query("dataset == 'cifar10' and claim == 8 and verdict != 'not run'")
    assert set(headline["profile"]) == {"short"}
    assert headline["verdict"].tolist() == ["fails", "fails"]
    assert headline["check"].str.contains("5 RLM(F)", regex=False).all()


@after("On CIFAR-100 the pruned mask is")
def cifar100_leans_the_same_way_and_decides_nothing(checks):
    measured = checks.query("dataset == 'cifar100' and verdict != 'not run'")
    assert set(measured["verdict"]) == {"inconclusive"}
    assert measured.query("claim == 8")["estimate"].gt(1).tolist() == [True, True]
