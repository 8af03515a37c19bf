import numpy as np
import pytest
import torch
from pyro.ops import stats
from scipy.signal import lfilter
from toys import chain_of, mlp

import bdlsparse as bs
from bdlsparse import diagnostics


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
    torch.testing.assert_close(bs.ess(draws), stats.effective_sample_size(draws))
    torch.testing.assert_close(bs.rhat(draws), stats.split_gelman_rubin(draws))
    assert (bs.rhat(draws + 10 * torch.arange(3)[:, None, None, None]) > 3).all()


def test_constants_and_masked_weights_have_no_ess():
    draws = autoregressive((1, 20, 3), 0.5)
    draws[..., 1] = 1
    assert bs.ess(draws).isnan().tolist() == [False, True, False]
    assert bs.ess(torch.ones(2, 10)).isnan()
    chain = chain_of(mlp(), samples=6)
    assert bs.ess(chain).shape == (sum(int(keep.sum()) for keep in chain.mask.values()) + 28,)
    with pytest.raises(ValueError, match="different masks"):
        bs.ess([chain, chain_of(mlp(), samples=6, seed=1)])
