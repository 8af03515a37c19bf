"""Thinning, cycles and slices."""

import json
import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import FIXTURES, cases, chain_of, mlp, noisy_net

import bdlsparse as bs
from bdlsparse.method.training.trajectory import Trajectory
from bdlsparse.samplers import SGHMCSettings


@pytest.mark.parametrize("make", [mlp, noisy_net])
def test_a_thinned_chain_is_a_slice_of_the_whole_and_is_saved_as_one(make, tmp_path):
    whole, thinned = chain_of(make(), samples=9), chain_of(make(), samples=3, thin=3)
    bs.Ensemble(thinned).save(tmp_path / "thinned")
    (loaded,) = bs.Ensemble.load(tmp_path / "thinned", make()).chains
    for chain in (whole[2::3], loaded):
        torch.testing.assert_close(
            (chain.values, chain.buffers), (thinned.values, thinned.buffers), rtol=0, atol=0
        )
        assert (chain.sample_epochs, chain.burn_in, len(chain.trace)) == ([4, 7, 10], 3, 10)
    assert (thinned[1].sample_epochs, len(thinned.first(2).trace)) == ([7], 7)
    with pytest.raises(ValueError, match="leaves none of 9"):
        whole[9:]


def test_format_3_still_opens():
    (chain,) = bs.Ensemble.load(FIXTURES / "ensemble-3.safetensors").chains
    expected = json.loads((FIXTURES / "ensemble-3.json").read_text())
    assert chain.sample_epochs == [3, 5]
    torch.testing.assert_close(bs.Ensemble(chain).predict(expected["x"]), torch.tensor(expected["probs"]))


def test_cycles_have_the_rate_of_zhang_et_al_and_explore_without_noise():
    sampler, steps = SGHMCSettings(lr=0.2, burn_in=6, samples=3, schedule="cyclical", cycles=3), 4
    sampler = sampler.filled(thin=1, prior_precision=1)
    updates = [update for epoch in range(sampler.epochs) for update in sampler.updates(epoch, steps, 100)]
    assert [-update.push for update in updates] == pytest.approx(
        [0.2 / 2 * (math.cos(math.pi * (k % 12) / 12) + 1) for k in range(36)]
    )
    assert [update.noise > 0 for update in updates] == [k % 12 >= 8 for k in range(36)]


@settings(deadline=None, derandomize=True)
@given(
    burn_in=st.integers(0, 20), samples=st.integers(1, 20), thin=st.integers(1, 5), cycles=st.integers(1, 20)
)
def test_any_cycles_give_all_the_samples_and_each_ends_on_one(burn_in, samples, thin, cycles):
    cycles = min(cycles, samples)
    sampler = SGHMCSettings(burn_in=burn_in, samples=samples, thin=thin, schedule="cyclical", cycles=cycles)
    sampler = sampler.filled(lr=0.01)
    starts = [epoch for epoch in range(sampler.epochs) if sampler.rate(epoch) == sampler.lr]
    assert sum(map(sampler.keeps, range(sampler.epochs))) == samples
    assert len(starts) == cycles
    assert all(sampler.keeps(epoch - 1) for epoch in [*starts[1:], sampler.epochs])


@pytest.mark.parametrize("make", [mlp, noisy_net])
@pytest.mark.parametrize("stop", range(1, 6))
def test_a_run_resumes_between_samples_and_between_cycles(make, stop):
    sampler = SGHMCSettings(burn_in=2, samples=2, thin=2, schedule="cyclical", cycles=2, batch_size=16)
    first, resumed, whole = (Trajectory(make(), cases(), sampler, mask=None, seed=0) for _ in range(3))
    for _ in range(stop):
        first.advance()
    resumed.resume(first.chain(), first.moving_state())
    assert resumed.run(False).values.equal(whole.run(False).values)


def test_sgld_is_sghmc_with_full_friction():
    options = {"burn_in": 1, "samples": 2, "temperature": 0, "prior_precision": 3, "seed": 0}
    plain = bs.sample_sgld(mlp(), cases(), **options)
    torch.testing.assert_close(plain.values, bs.sample_sghmc(mlp(), cases(), friction=1, **options).values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"thin": 0}, "thin must"),
        ({"cycles": 2}, "go together"),
        ({"schedule": "cyclical"}, "go together"),
        ({"schedule": "cyclical", "cycles": 5}, "needs a sample"),
    ],
)
def test_a_wrong_setting_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        chain_of(mlp(), **options)
