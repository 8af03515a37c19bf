"""Choosing on held-out images, and the grid's cells."""

import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import log_loss

from bdlsparse.scorecard.grid import cells_of, chosen_cells
from bdlsparse.study import Study
from bdlsparse.study.scores import best_exponent, sharpened
from bdlsparse.study.verification import recompute


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study("fmnist", "smoke", hold_out=0.2, cache_dir=tmp_path_factory.mktemp("cache"), workers=1)


@given(st.floats(0.3, 3))
def test_recalibration_undoes_a_known_distortion(power):
    truth = torch.tensor([[0.7, 0.2, 0.1]]).expand(10, 3)
    labels = torch.tensor([0] * 7 + [1] * 2 + [2])
    assert best_exponent(sharpened(truth, power), labels) == pytest.approx(1 / power, rel=1e-3)


def test_held_out_images_are_not_trained_on_and_are_the_same_for_every_seed(study):
    train, held = ({x.numpy().tobytes() for x in part.x} for part in (study.data.train, study.held_out))
    assert (len(train), len(held), train & held) == (240, 60, set())
    assert Study("fmnist", "smoke", seed=3, hold_out=0.2).held_out.x.equal(study.held_out.x)


def test_a_row_is_scored_on_the_held_out_images_and_can_be_verified(study, tmp_path):
    chain = study.sghmc(study.sgd("SET", 4), 0.25, prior_precision=20, thin=2, schedule="cosine")
    row, probs = study.evaluate([chain]).iloc[0], study.ensemble(chain).predict(study.held_out.x)
    assert row["held_out_nll"] == pytest.approx(log_loss(study.held_out.y, probs.numpy()), rel=1e-4)
    again = recompute(row, None, tmp_path)
    assert again["recomputed"].tolist() == again["recorded"].tolist()


def test_cells_pair_the_seeds_and_the_choice_ignores_the_test_set_and_other_steps():
    rows = [
        ("RLM(F)", 0, 60, "", 0.30, 0.2),
        ("RLM(F)", 1, 60, "", 0.90, 0.0),
        ("RLM(F)", 0, 20, "prior_precision=20", 0.50, 0.1),
        ("RLM(F)", 0, 60, "thin=2", 0.10, 0.0),
        ("IPR", 0, 60, "", 0.35, 0.2),
    ]
    grid = pd.DataFrame(rows, columns=["method", "seed", "prior_precision", "variant", "nll", "held_out_nll"])
    grid = grid.assign(
        rounds=8, sparsity=0.83, temperature=1, train_cases=9, recalibrated_nll=0, accuracy=0, ece=0
    )
    (cell,) = cells_of(grid).query("measure == 'nll'").itertuples()
    assert (cell.prior_precision, cell.seeds, cell.estimate) == (60, 1, pytest.approx(-0.05))
    assert chosen_cells(grid).set_index("method")["prior_precision"].to_dict() == {"RLM(F)": 20, "IPR": 60}
