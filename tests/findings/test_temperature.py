"""The chapters on the method and on temperature."""

import pytest

import bdlsparse as bs
from bdlsparse.scorecard import judge
from bdlsparse.scorecard.grid import at_usual_step, gap, recorded_grid


@pytest.fixture(scope="module")
def grid():
    return recorded_grid("fmnist")


def side(rows, method, level, prior, T):
    wanted = {"method": method, "level": level, "prior_precision": prior, "T": T}
    return rows[(rows[list(wanted)] == list(wanted.values())).all(axis=1)]


def pair(rows, level, prior, T):
    return [side(rows, method, level, prior, T) for method in ("RLM(F)", "IPR")]


def test_the_methods_samples_follow_the_exact_posterior(live):
    found = live("method", "alone")
    assert (found["curves"].mean(dim=0) - found["exact"]).abs().max() < 0.1
    assert ((found["library"].mean(dim=0) - found["exact_mean"]).abs() < found["exact_spread"]).all()
    assert bs.nll(found["probs"], found["data"].test.y) < found["alone"].mean()


def test_only_t_1_has_the_true_width(live):
    exact, batches = (ends.std() for ends in live("temperature", "errors")["errors"].values())
    assert abs(exact["T = 1"] - 1) < 0.1
    assert exact["T = 1/N"] < 0.05 < batches["T = 1/N"]


def test_random_masks_lose_in_one_corner(grid):
    cells = at_usual_step(grid)
    cold = pair(cells, 83, 60, "1/N")
    assert gap(*cold).high < 0 < gap(*pair(cells, 83, 60, "1")).low
    assert gap(*pair(cells, 83, 20, "1")).high < 0
    assert cold[1]["exponent"].mean() < 1 < cold[0]["exponent"].mean()
    recalibrated = gap(*cold, "recalibrated_nll")
    assert gap(*cold).estimate < recalibrated.estimate < recalibrated.high < 0


def test_the_step_changes_no_winner(grid):
    first = grid.query("seed == 0")
    usual, halved, quartered, cosine = (
        at_usual_step(first),
        *(first[first["variant"].str.contains(word)] for word in ("thin=2", "thin=4", "cosine")),
    )
    at_83, at_95 = (
        [gap(*pair(rows, level, 60, "1")).estimate for rows in (usual, halved, quartered)]
        for level in (83, 95)
    )
    assert at_83[0] > at_83[1] > at_83[2] > 0
    assert min(at_95) > 0
    assert all(gap(*pair(rows, 83, 60, "1/N")).estimate < 0 for rows in (usual, cosine))


def test_heat_moves_the_masks_apart(fmnist, means):
    (nll,) = means(fmnist[fmnist["seed"].isin(fmnist.query("T == '0.1'")["seed"])], "nll")
    full, pruned, random = nll["Full", 1, 0], nll["IPR", 1, 83], nll["RLM(F)", 10, 83]
    assert all(abs(each["0.01"] / each["1/N"] - 1) < 0.01 for each in (full, pruned, random))
    assert random["0.1"] < pruned["0.1"]
    assert pruned["1"] < min(random["1"], pruned["0.1"])
    assert full["0.1"] < full["1"]


def test_claims_8_and_14_need_a_cold_chain():
    checks = judge(claims=[8, 14], datasets=["fmnist"])
    assert (checks["estimate"] < checks["accepted"].str[1]).equals(checks["temperature"] == "1/N")
