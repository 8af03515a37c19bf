"""What is particular to HMC. Its samples are checked in test_exact_posterior.py."""

import pytest
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from toys import cases, mlp

import bdlsparse as bs
from bdlsparse.method.full_batch.hmc import HamiltonianRun, HMCSettings

DATA = cases(70)
BRIEF = {"warmup": 0, "samples": 3, "step_size": 0.02, "seed": 0}


def noisy():
    return nn.Sequential(nn.Linear(12, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Tanh(), nn.Linear(8, 3))


@pytest.mark.parametrize(("make", "backend"), [(mlp, "sparse"), (mlp, "torch"), (noisy, "auto")])
def test_the_potential_and_its_gradient_are_autograds_on_the_whole_data(make, backend):
    model, settings = make(), HMCSettings(prior_precision=3.0, temperature=0.5, batch_size=32)
    mask = bs.random_layerwise_mask(model, 0.5, seed=0)
    run = HamiltonianRun(model, DATA, settings, mask=mask, seed=0, backend=backend)
    position = (run.start.double() + 0.1).requires_grad_()
    ours = run.potential({"active": position})

    logits = torch.func.functional_call(model.eval(), run.support.scatter(position.float()), DATA.x)
    expected = (cross_entropy(logits, DATA.y, reduction="sum") + 1.5 * position.square().sum()) / 0.5
    torch.testing.assert_close(ours, expected, rtol=1e-6, atol=0)
    torch.testing.assert_close(
        *(torch.autograd.grad(u, position) for u in (ours, expected)), rtol=0, atol=1e-4
    )


def test_a_seed_fixes_the_chain_and_what_is_frozen_or_masked_stays(tmp_path):
    model = noisy()
    model[0].bias.requires_grad_(False)
    mask, before = bs.random_layerwise_mask(model, 0.5, seed=0), torch.get_rng_state()
    first, second = (bs.sample_hmc(model, DATA, mask=mask, monitor=DATA, **BRIEF) for _ in range(2))
    assert first.values.equal(second.values)
    assert torch.get_rng_state().equal(before)
    last, given = first.state_dict(), model.state_dict()
    assert [name for name in given if given[name].equal(last[name])] == [
        "0.bias",
        *(f"1.{name}" for name, _ in model[1].named_buffers()),
    ]
    assert not last["0.weight"][~mask["0.weight"]].any()
    assert first.trace["inll"].iloc[-1] == pytest.approx(
        bs.nll(bs.Ensemble(first[-1]).predict(DATA.x), DATA.y)
    )
    bs.Ensemble(first).save(tmp_path / "saved")
    assert bs.Ensemble.load(tmp_path / "saved", noisy()).chains[0].report == first.report


def test_resnet20_goes_through_pytorch_and_is_not_augmented():
    images = bs.Split(cases(4, (3, 8, 8)).x, cases(4).y, (0.0,) * 3)
    run = HamiltonianRun(bs.ResNet20(3, seed=0), images, HMCSettings(), mask=None, seed=0)
    assert run.backend.name == "torch"
    assert len({float(run.potential({"active": run.start.double()})) for _ in range(2)}) == 1


@pytest.mark.parametrize("backend", ["sparse", "torch"])
def test_a_step_that_is_too_long_is_rejected_and_reported(backend):
    with pytest.warns(UserWarning, match="accepted 0% of 3 trajectories, and 3 diverged"):
        chain = bs.sample_hmc(mlp(), DATA, **BRIEF | {"step_size": 5.0, "length": 200.0}, backend=backend)
    assert (chain.values == chain.values[0]).all()


def test_trajectories_that_are_cut_short_are_reported():
    with pytest.warns(UserWarning, match="need 10 steps, and were cut to 4"):
        assert bs.sample_hmc(mlp(), DATA, max_steps=4, prior_precision=60, **BRIEF).report["steps"] == 4


@pytest.mark.parametrize("name", ["prior_precision", "temperature", "step_size", "length", "samples"])
def test_zero_is_refused_by_name(name):
    with pytest.raises(ValueError, match=name):
        bs.sample_hmc(mlp(), DATA, **{name: 0})
