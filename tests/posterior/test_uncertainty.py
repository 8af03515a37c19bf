import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.metrics import brier_score_loss
from toys import cases, chain_of, mlp

import bdlsparse as bs
from bdlsparse.method.posterior.uncertainty import decompose


@given(st.integers(1, 6), st.integers(2, 5), st.floats(0, 200))
def test_the_epistemic_part_is_the_samples_mean_divergence_from_their_mean(samples, classes, sharpness):
    logits = torch.randn(samples, 7, classes, generator=torch.Generator().manual_seed(samples))
    each = (sharpness * logits).softmax(dim=2)
    parts, mean = decompose(each), each.double().mean(dim=0)
    np.testing.assert_allclose(parts.total, entropy(mean, axis=1), atol=1e-6)
    np.testing.assert_allclose(
        parts.epistemic, entropy(each.double(), mean[None], axis=2).mean(axis=0), atol=1e-6
    )
    torch.testing.assert_close(parts.aleatoric + parts.epistemic, parts.total)
    assert (parts.epistemic >= 0).all()


def test_two_certain_samples_that_disagree_are_uncertain_by_one_bit():
    parts = decompose(torch.eye(2)[:, None])
    assert (parts.aleatoric.item(), parts.epistemic.item()) == (0, pytest.approx(math.log(2)))


@pytest.mark.parametrize("backend", ["sparse", "torch"])
def test_an_ensemble_decomposes_its_own_prediction_and_one_sample_has_no_epistemic_part(backend):
    ensemble, x = bs.Ensemble([chain_of(mlp()), chain_of(mlp(), seed=1, samples=2)]), cases().x
    parts = ensemble.uncertainty(x, backend=backend)
    torch.testing.assert_close(parts.probs, ensemble.predict(x, backend="torch"))
    assert (parts.epistemic > 0).all()
    single = bs.Ensemble(ensemble.chains[0].first(1))
    assert single.uncertainty(1e4 * x, backend=backend).epistemic.tolist() == [0] * len(x)
    assert single.uncertainty(x[:0], backend=backend).total.shape == (0,)


def test_the_brier_score_is_scikit_learns():
    data = cases(shape=(3,))
    probs = data.x.double().softmax(dim=1)
    assert bs.brier(probs, data.y) == pytest.approx(brier_score_loss(data.y, probs))
