"""Masks that regrow."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import cross_entropy
from toys import cases, mlp, noisy_net, tiny_study

import bdlsparse as bs
from bdlsparse.method.regrowth import RULES, Regrowth
from bdlsparse.method.training.trajectory import Trajectory


@given(st.sampled_from(RULES), st.floats(0, 1), st.floats(0, 0.9), st.integers(0, 99))
def test_the_smallest_weights_go_and_each_layer_keeps_its_count(rule, fraction, sparsity, seed):
    model = bs.MLP([12, 16, 9], seed=seed)
    mask, weights = bs.random_layerwise_mask(model, sparsity, seed=seed), model.state_dict()
    slopes = bs.MLP([12, 16, 9], seed=seed + 1).state_dict()
    for name, new in Regrowth(rule, fraction)(mask, weights, lambda: slopes, 0, 10).items():
        old, staying = mask[name], int(mask[name].sum()) - round(fraction * int(mask[name].sum()))
        assert new.sum() == old.sum()
        assert new[old][weights[name][old].abs().topk(staying).indices].all()
        if rule == "RigL" and (new & ~old).any():
            assert slopes[name][new & ~old].abs().min() >= slopes[name][~new].abs().max()


def test_a_rule_is_given_autograds_dense_gradient():
    data, seen = cases(), []

    def watch(mask, weights, gradients, epoch, epochs):
        seen.append((weights, gradients()))

    bs.train_sgd(mlp(), data, mask=bs.erdos_renyi_mask(mlp(), 0.8, seed=0), epochs=2, rewire=watch)
    ((weights, gradients),), model = seen, mlp()
    model.load_state_dict(weights)
    cross_entropy(model(data.x), data.y).backward()
    torch.testing.assert_close(gradients, {name: p.grad for name, p in model.named_parameters()})


@pytest.mark.parametrize("rule", RULES)
def test_it_finds_the_inputs_that_matter_on_either_backend(rule):
    x, masks = cases(600, (100,)).x, []
    data = x, (x[:, 0] + x[:, 1] > 0).long()
    for backend in ("sparse", "torch"):
        model = bs.MLP([100, 30, 2], seed=0)
        masks.append(bs.regrown_mask(model, data, 0.9, rule=rule, seed=0, lr=0.1, backend=backend))
        assert bs.mask_sparsity(masks[-1]) == pytest.approx(0.9, abs=1e-3)
        assert (model.layers[0].weight != 0).equal(masks[-1]["layers.0.weight"])
        kept = masks[-1]["layers.0.weight"].sum(dim=0)
        assert kept[:2].min() > 2 * kept[2:].float().mean()


@pytest.mark.parametrize("backend", ["sparse", "fused", "torch"])
def test_a_rewiring_that_changes_nothing_leaves_a_resnets_run_alone(backend):
    data, mask = cases(8, (3, 32, 32)), bs.erdos_renyi_mask(bs.ResNet20(3), 0.9, seed=0)
    plain, rewired = (
        bs.train_sgd(
            bs.ResNet20(3, seed=0), data, mask=mask, epochs=2, seed=0, backend=backend, rewire=rewire
        )
        for rewire in (None, lambda mask, weights, gradients, *_: gradients() and mask)
    )
    torch.testing.assert_close(rewired.state_dict(), plain.state_dict(), atol=1e-4, rtol=1e-3)


def test_a_mistake_is_named_and_leaves_the_model_alone():
    model = noisy_net()
    with pytest.raises(ValueError, match="Did you mean 'RigL'"):
        bs.regrown_mask(model, cases(), 0.5, rule="rigl")
    with pytest.raises(bs.DivergenceError):
        bs.regrown_mask(model, cases(), 0.5, lr=1e9)
    torch.testing.assert_close(model.state_dict(), noisy_net().state_dict())


def test_in_a_study_it_survives_an_interruption(tmp_path, monkeypatch):
    whole, broken = (tiny_study(tmp_path / name, epochs=6, checkpoint_seconds=0) for name in "ab")
    run, advance = whole.sgd("RigL", 4), Trajectory.advance

    def stopping(trajectory):
        if len(trajectory.history) == 2:
            raise KeyboardInterrupt
        advance(trajectory)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Trajectory, "advance", stopping)
        broken.compute([run])
    assert broken.chain(run).values.equal(whole.chain(run).values)
    torch.testing.assert_close(whole.chain(whole.sghmc(run)).mask, whole.mask(run))
    first = bs.erdos_renyi_mask(bs.MLP200(), whole.chain(run).sparsity, seed=run.seed)
    assert not first["layers.0.weight"].equal(whole.mask(run)["layers.0.weight"])
