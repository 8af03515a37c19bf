"""The kernels are held to the PyTorch path."""

import copy

import numpy as np
import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch import nn
from toys import cases, chain_of, mlp

import bdlsparse as bs
from bdlsparse.method.backends.plain_torch import RESNET_BATCH_ON_CPU

pytestmark = pytest.mark.filterwarnings("ignore::bdlsparse.EmptyLayerWarning")

widths = st.lists(st.sampled_from([1, 2, 3, 7, 8, 17, 64, 65, 131, 250]), min_size=2, max_size=5)
widths = widths.map(lambda sizes: [*sizes[:-1], max(2, sizes[-1])])  # one logit is refused
sparsities = st.sampled_from([0, 0.3, 0.83, 0.95, 0.999])
seeds = st.integers(0, 1_000)
TOO_WIDE_FOR_16_BITS = [[70_000, 3, 2], [3, 70_000, 2]]


def problem(widths, sparsity, count, seed):
    """Every third seed also empties rows and masks a bias; every fifth drops a layer's bias."""
    model = bs.MLP(widths, seed=seed)
    mask = bs.random_global_mask(model, sparsity, seed=seed)
    if seed % 3 == 1:
        mask["layers.0.weight"][::2] = False
        mask["layers.0.bias"] = torch.arange(widths[1]) % 3 > 0
    elif seed % 5 == 2:
        model.layers[-1].bias = None
    return model, mask, cases(count, (widths[0],), widths[-1], seed)


@settings(max_examples=60)
@given(widths, sparsities, st.integers(1, 200), seeds)
@example(TOO_WIDE_FOR_16_BITS[0], 0.5, 9, 0)
@example(TOO_WIDE_FOR_16_BITS[1], 0.5, 9, 0)
def test_gradients_equal_autograds(widths, sparsity, count, seed):
    model, mask, data = problem(widths, sparsity, count, seed)
    stepped = copy.deepcopy(model)
    options = {"epochs": 1, "lr": 1.0, "momentum": 0, "weight_decay": 0, "batch_size": count}
    run = bs.train_sgd(stepped, data, mask=mask, seed=0, backend="sparse", **options)
    for name, keep in mask.items():
        model.get_parameter(name).data *= keep
    loss = nn.functional.cross_entropy(model(data.x), data.y)
    loss.backward()
    assert run.trace["loss"].item() == pytest.approx(loss.item(), rel=1e-4, abs=1e-6)
    for name, parameter in model.named_parameters():
        step = parameter - stepped.get_parameter(name)
        torch.testing.assert_close(step, parameter.grad * mask.get(name, 1), atol=2e-5, rtol=1e-4)


@given(widths, sparsities, st.integers(1, 150), st.sampled_from([7, 64, 100, 128]), seeds)
def test_noise_free_chains_are_the_same(widths, sparsity, count, batch_size, seed):
    model, mask, data = problem(widths, sparsity, count, seed)
    options = {
        "burn_in": 1,
        "samples": 2,
        "lr": 0.002,
        "prior_precision": 1.0,
        "temperature": 0,
        "schedule": "cosine",
    }
    fast, plain = (
        bs.sample_sghmc(
            model, data, mask=mask, batch_size=batch_size, seed=seed, monitor=data, backend=b, **options
        )
        for b in ("sparse", "torch")
    )
    torch.testing.assert_close(fast.values, plain.values, atol=1e-4, rtol=1e-4)
    np.testing.assert_allclose(
        fast.trace.drop(columns="seconds"), plain.trace.drop(columns="seconds"), rtol=2e-3, atol=1e-6
    )


@settings(max_examples=60)
@given(widths, sparsities, st.sampled_from([1, 2, 63, 65, 300]), st.sampled_from([1, 2, 4, 5, 11, 70]), seeds)
@example(TOO_WIDE_FOR_16_BITS[0], 0.5, 1, 6, 0)
@example(TOO_WIDE_FOR_16_BITS[0], 0.5, 9, 6, 0)
@example(TOO_WIDE_FOR_16_BITS[1], 0.5, 1, 6, 0)
@example(TOO_WIDE_FOR_16_BITS[1], 0.5, 9, 6, 0)
def test_predictions_are_the_same(widths, sparsity, count, samples, seed):
    model, mask, data = problem(widths, sparsity, count, seed)
    options = {
        "burn_in": 0,
        "samples": samples,
        "lr": 1e-4,
        "prior_precision": 1.0,
        "seed": seed,
        "backend": "sparse",
    }
    masks = [mask, bs.random_layerwise_mask(model, sparsity, seed=seed)]
    ensemble = bs.Ensemble([bs.sample_sghmc(model, data, mask=each, **options) for each in masks])
    torch.testing.assert_close(
        *(ensemble.predict(data.x, backend=b) for b in ("sparse", "torch")), atol=2e-5, rtol=1e-4
    )


@pytest.mark.parametrize(("sparsity", "count"), [(0, 1), (0.83, 9), (0.95, 67), (0.999, 3)])
def test_resnet_predictions_are_the_same(sparsity, count):
    model, data = bs.ResNet20(7, seed=0), cases(4, (3, 32, 32), 7)
    ensemble = bs.Ensemble(
        [chain_of(model, sparsity, 2, seed, data, burn_in=15, lr=1e-4) for seed in range(2)]
    )
    x = cases(count, (3, 32, 32), seed=5).x  # the burn-in gave BatchNorm real statistics
    fast, plain = (ensemble.predict_samples(x, backend=b) for b in ("sparse", "torch"))
    torch.testing.assert_close(fast.log(), plain.log(), atol=1e-3, rtol=0)
    torch.testing.assert_close(ensemble.predict(x, backend="sparse"), plain.mean(dim=0), atol=1e-4, rtol=0)


class ViewingResNet(bs.ResNet20):
    """Its `.view` would fail on channels-last images."""

    def forward(self, x):
        return super().forward(x.view(len(x), -1).view(x.shape))


@pytest.mark.parametrize("architecture", [bs.ResNet20, ViewingResNet])
def test_a_dense_resnet_predicts_as_its_own_forward_pass_does(architecture):
    model = architecture(7, seed=0)
    chain = chain_of(model, 0, 1, data=cases(4, (3, 32, 32), 7), burn_in=15, lr=1e-4)
    model.load_state_dict(chain.state_dict())
    x = cases(RESNET_BATCH_ON_CPU + 1, (3, 32, 32), seed=5).x
    with torch.no_grad():
        expected = model.eval()(x).softmax(dim=1)
    torch.testing.assert_close(bs.Ensemble(chain).predict(x), expected, atol=1e-4, rtol=0)


def test_predictions_do_not_depend_on_the_number_of_threads():
    ensemble, x = bs.Ensemble(chain_of(mlp(), samples=6)), cases(1_000).x
    alone = ensemble.predict(x)
    torch.set_num_threads(3)
    try:
        assert torch.equal(ensemble.predict(x), alone)
    finally:
        torch.set_num_threads(1)


def test_extreme_logits_keep_their_loss_and_probabilities():
    model, data = mlp(), cases()
    data = bs.Split(data.x * 300, data.y)
    runs = [
        bs.train_sgd(copy.deepcopy(model), data, epochs=1, lr=1e-9, seed=0, backend=b)
        for b in ("sparse", "torch")
    ]
    assert runs[0].trace["loss"].item() == pytest.approx(runs[1].trace["loss"].item(), rel=1e-5)
    torch.testing.assert_close(
        *(bs.Ensemble(runs[0]).predict(data.x, backend=b) for b in ("sparse", "torch")), atol=1e-3, rtol=0
    )


def test_both_paths_reach_the_same_stationary_statistics():
    model, data = nn.Linear(12, 3), cases(64)
    fast, plain = (
        chain_of(
            model, 0.5, 3_000, data=data, burn_in=100, lr=0.3, friction=0.3, prior_precision=10.0, backend=b
        )
        for b in ("sparse", "torch")
    )
    assert ((fast.values.mean(dim=0) - plain.values.mean(dim=0)).abs() < 0.3 * plain.values.std(dim=0)).all()
    assert (fast.values.std(dim=0) / plain.values.std(dim=0)).mean() == pytest.approx(1, abs=0.03)
    for column in ("loss", "kinetic_temperature"):
        assert fast.trace[column].mean() == pytest.approx(plain.trace[column].mean(), rel=0.03)
