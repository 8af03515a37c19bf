import numba
import numpy as np
import pytest
import torch
from scipy import stats
from toys import cases

import bdlsparse as bs
from bdlsparse.method.backends.simd.noise import fill_normal, threefry


@numba.njit
def words(a, b, c, d):
    return threefry(np.uint32(a), np.uint32(b), np.uint32(c), np.uint32(d))


def normal(seed, step, size=1_000_000):
    out = np.empty(size, np.float32)
    fill_normal(seed, step, out)
    return out.astype(float)


def assert_independent(a, b):
    for power in (1, 2):
        assert abs(np.corrcoef(a**power, b**power)[0, 1]) < 4.5 / len(a) ** 0.5


@pytest.mark.parametrize(
    ("key_and_counter", "expected"),  # the known answers that Random123 publishes
    [
        ((0, 0, 0, 0), (0x6B200159, 0x99BA4EFE)),
        ((0xFFFFFFFF,) * 4, (0x1CB996FC, 0xBB002BE7)),
        ((0x13198A2E, 0x03707344, 0x243F6A88, 0x85A308D3), (0xC4923A9C, 0x483DF7A0)),
    ],
)
def test_threefry_gives_the_published_answers(key_and_counter, expected):
    assert words(*key_and_counter) == expected


def test_the_noise_is_standard_normal_into_the_tails():
    draws = normal(1, 0, 4_000_000)
    assert stats.kstest(draws, "norm").pvalue > 0.001
    for edge in (2, 3, 4):
        assert (
            stats.binomtest(int((abs(draws) > edge).sum()), len(draws), 2 * stats.norm.sf(edge)).pvalue
            > 0.001
        )


def test_the_noise_is_independent_across_weights_steps_and_seeds():
    draws = normal(1, 0)
    for lag in (1, 2, 8, 64, len(draws) // 2):  # the last pairs the two outputs of one Box-Muller draw
        assert_independent(draws[:-lag], draws[lag:])
    for seed, step in ((1, 1), (2, 0), (1 + 2**32, 0)):
        assert_independent(draws, normal(seed, step))


def test_a_chain_gets_fresh_noise_of_the_right_size_in_every_step_epoch_and_seed():
    # With zero inputs, no prior and full friction, the weights move by the noise alone.
    model, data = torch.nn.Linear(20_000, 3), bs.Split(torch.zeros(8, 20_000), cases(8).y)
    options = {
        "burn_in": 0,
        "samples": 3,
        "friction": 1.0,
        "prior_precision": 0,
        "batch_size": 2,
        "backend": "sparse",
    }
    chains = [bs.sample_sghmc(model, data, seed=seed, **options) for seed in (0, 1)]
    moves = [
        chain.values[:, :60_000].diff(dim=0).double().numpy() / (4 * 2 * 0.01 / 8) ** 0.5 for chain in chains
    ]
    assert stats.kstest(moves[0][0], "norm").pvalue > 0.001
    assert_independent(moves[0][0], moves[0][1])
    assert_independent(moves[0][0], moves[1][0])
