import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bdlsparse.study import search

FIRST = {"lr": (0.1, 2), "decay": (1e-4, 3)}


@settings(derandomize=True, deadline=None)
@given(st.floats(-3, 3), st.floats(-3, 3))
def test_the_winner_is_near_the_bottom_of_a_bowl_and_inside_what_was_tried(across, along):
    def steps_off(values):
        return math.log(values["lr"] / 0.1, 2) - across, math.log(values["decay"] / 1e-4, 3) - along

    tried = search(lambda values: math.hypot(*steps_off(values)) ** 2, FIRST, trials=16)
    winner = tried.iloc[0]
    assert len(tried.drop_duplicates(list(FIRST))) == 16
    assert winner["loss"] <= tried["loss"].min() + 5e-4
    assert max(map(abs, steps_off(winner))) < 0.52
    assert all(tried[name].min() < winner[name] < tried[name].max() for name in FIRST)
    assert not winner["at_edge"]


def test_too_few_trials_leave_the_winner_at_an_edge():
    assert search(lambda values: -values["lr"], FIRST, trials=6).loc[0, "at_edge"]


def test_no_trials_are_spent_on_a_plateau():
    tried = search(lambda values: values["decay"], FIRST, trials=9)
    assert (tried.loc[0, "trial"], tried["decay"].min()) == (0, 3.333e-5)


def test_a_start_that_diverges_is_left():
    tried = search(lambda values: math.nan if values["lr"] > 0.06 else 1 / values["lr"], FIRST, trials=5)
    assert tried.loc[0, "lr"] == 0.05


@pytest.mark.parametrize("values", [{}, {"lr": (0, 2)}, {"lr": (0.1, 1)}])
def test_hyperparameters_that_cannot_step_are_refused(values):
    with pytest.raises(ValueError, match="lr"):
        search(lambda _: 0, values, trials=3)
