import numpy as np
import pytest
import torch
from arviz_stats.base import array_stats
from hypothesis import given, settings
from hypothesis import strategies as st
from pyro.ops import stats
from scipy.signal import lfilter
from toys import chain_of, mlp

import bdlsparse as bs
from bdlsparse.method import diagnostics


def autoregressive(shape, correlation):
    return lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=shape), axis=1)


def test_acf_of_an_autoregressive_series_falls_geometrically():
    np.testing.assert_allclose(
        bs.acf(autoregressive((1, 100_000), 0.7)[0], 5), 0.7 ** np.arange(6), atol=0.015
    )
    np.testing.assert_allclose(bs.acf([1.0, 2, 3, 4]), [1, 0.25, -0.3, -0.45])
    assert bs.acf([0.1] * 7).isnan().all()


def test_ess_of_an_autoregressive_series_is_its_closed_form():
    assert bs.ess(autoregressive((4, 500, 30), 0.5)).mean() == pytest.approx(2_000 / 3, rel=0.1)


def test_chunks_give_what_pyro_gives_at_once(monkeypatch):
    draws = torch.from_numpy(autoregressive((3, 20, 5, 7), 0.5))
    monkeypatch.setattr(diagnostics, "_TABLE_ENTRIES_AT_ONCE", 1_000)
    torch.testing.assert_close(bs.ess(draws, "pyro"), stats.effective_sample_size(draws))
    torch.testing.assert_close(bs.rhat(draws, "pyro"), stats.split_gelman_rubin(draws))
    assert (bs.rhat(draws + 10 * torch.arange(3)[:, None, None, None]) > 2).all()


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.integers(2, 4), st.integers(10, 41), st.floats(-0.95, 0.95))
def test_ess_and_rhat_are_those_of_arviz_and_positive(chains, samples, correlation):
    draws = autoregressive((chains, samples, 6), correlation)
    draws[..., 0] = draws[..., 0].round(1)  # ties
    np.testing.assert_allclose(bs.ess(draws), array_stats.ess(draws, 0, 1, method="bulk"))
    np.testing.assert_allclose(bs.rhat(draws), array_stats.rhat(draws, 0, 1, method="rank"))
    assert (bs.ess(draws[:1]) > 0).all()
    assert (bs.ess(draws, "tail") > 0).all()


@pytest.mark.parametrize("samples", [4, 7, 9])
def test_a_chain_too_short_for_an_ess_counts_as_one_draw(samples):
    draws = autoregressive((3, samples, 4), 0.5)
    with pytest.warns(UserWarning, match="10 samples"):
        assert bs.ess(draws).tolist() == [3] * 4
    np.testing.assert_allclose(bs.rhat(draws), array_stats.rhat(draws, 0, 1, method="rank"))


def test_a_wandering_scale_shows_in_the_tails_and_in_rhat_but_not_in_the_bulk():
    draws = autoregressive((2, 500, 20), 0) * np.array([1, 10])[:, None, None]
    assert bs.ess(draws).median() > 800 > 10 * bs.ess(draws, "tail").median()
    assert bs.rhat(draws).median() > 1.2 > 1.01 > bs.rhat(draws, "pyro").median()


def test_a_lone_chain_that_drifts_has_a_high_rhat_and_a_low_ess():
    draws = autoregressive((1, 100, 5), 0) + np.arange(100)[:, None]
    assert (bs.rhat(draws) > 1.5).all()
    assert (bs.ess(draws) < 3).all()


@pytest.mark.parametrize(("ess", "rhat"), [("bulk", "rank"), ("tail", "rank"), ("pyro", "pyro")])
def test_a_chain_that_never_moves_does_not_look_mixed(ess, rhat):
    draws = autoregressive((4, 50, 3), 0)
    draws[0] = 0
    assert bs.ess(draws, ess).isnan().all()
    assert bs.rhat(draws, rhat).isinf().all()
    assert bs.rhat(draws[:1], rhat).isnan().all()


def test_constants_and_masked_weights_have_no_ess():
    draws = autoregressive((1, 20, 3), 0.5)
    draws[..., 1] = 1
    assert bs.ess(draws).isnan().tolist() == [False, True, False]
    assert bs.ess(torch.ones(2, 10)).isnan()
    chain = chain_of(mlp(), samples=10)
    assert bs.ess(chain).shape == (sum(int(keep.sum()) for keep in chain.mask.values()) + 28,)
    with pytest.raises(ValueError, match="different masks"):
        bs.ess([chain, chain_of(mlp(), samples=10, seed=1)])
