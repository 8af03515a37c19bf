import copy
import random

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from toys import cases, chain_of, mlp, noisy_net

import bdlsparse as bs
from bdlsparse.method.training.trajectory import Trajectory
from bdlsparse.samplers import SGHMCSettings
from bdlsparse.study import get_profile

PATHS = [(mlp, "sparse"), (mlp, "torch"), (noisy_net, "torch")]


@pytest.mark.parametrize("backend", ["sparse", "torch"])
def test_sgd_equals_a_plain_loop_under_torchs_own_pruning_and_scheduler(backend):
    ours, theirs, data = mlp(), mlp(), cases()
    mask = bs.random_layerwise_mask(ours, 0.5, seed=0)
    bs.train_sgd(ours, data, mask=mask, epochs=9, lr=0.1, seed=0, backend=backend)
    for layer, keep in zip(theirs.layers, mask.values(), strict=True):
        prune.custom_from_mask(layer, "weight", keep)
    optimizer = torch.optim.SGD(theirs.parameters(), 0.1, momentum=0.9, weight_decay=1e-3)
    schedule = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 6])
    for _ in range(9):
        optimizer.zero_grad()
        nn.functional.cross_entropy(theirs(data.x), data.y).backward()
        optimizer.step()
        schedule.step()
    torch.testing.assert_close(ours(data.x), theirs(data.x))
    assert all(torch.equal(ours.get_parameter(name) != 0, keep) for name, keep in mask.items())
    assert torch.equal(copy.deepcopy(ours)(data.x), ours(data.x))


@pytest.mark.parametrize("backend", ["sparse", "torch"])
def test_one_cycle_equals_a_plain_loop_whose_rate_changes_with_every_batch(backend):
    ours, theirs = mlp(), mlp()
    same = cases().select(torch.zeros(10, dtype=torch.long))  # so that the batches' order does not matter
    options = {"epochs": 4, "lr": 0.05, "batch_size": 4, "backend": backend}
    bs.train_sgd(ours, same, schedule="one-cycle", seed=0, **options)
    optimizer = torch.optim.SGD(theirs.parameters(), momentum=0.9, weight_decay=1e-3)
    for lr in np.interp(range(12), [0, 3, 12], [0.002, 0.05, 0]):
        optimizer.param_groups[0]["lr"] = lr
        optimizer.zero_grad()
        nn.functional.cross_entropy(theirs(same.x), same.y).backward()
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": "onecycle"}, "one-cycle"),
        ({"schedule": "one-cycle", "milestones": [2]}, "no milestones"),
    ],
)
def test_a_wrong_schedule_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        bs.train_sgd(mlp(), cases(), **options)


def test_the_papers_schedules():
    mlp_sgd, resnet = get_profile("paper").sgd, get_profile("paper", "cifar10")
    assert [mlp_sgd.rate(e) for e in (0, 19, 20, 39, 40)] == pytest.approx([0.01, 0.01, 1e-3, 1e-3, 1e-4])
    assert [resnet.sgd.rate(e) for e in (79, 80, 119, 120)] == pytest.approx([0.01, 1e-3, 1e-3, 1e-4])
    assert [resnet.sghmc.rate(e) for e in (0, 50, 100)] == pytest.approx([0.2, 0.1, 0])


def test_a_sparse_posterior_learns_fashion_mnist(subset):
    model = bs.MLP200(seed=0)
    mask = bs.random_layerwise_mask(model, 0.83, seed=0)
    bs.train_sgd(model, subset.train, mask=mask, epochs=6, seed=0)
    chain = bs.sample_sghmc(model, subset.train, mask=mask, burn_in=5, samples=5, seed=0, monitor=subset.test)
    ensemble = bs.Ensemble([chain])
    assert bs.accuracy(ensemble.predict(subset.test.x), subset.test.y) > 0.75
    inll = bs.inll(ensemble.predict_samples(subset.test.x), subset.test.y)
    np.testing.assert_allclose(chain.trace["inll"].iloc[5:], inll, rtol=1e-5)
    assert 0.95 < chain.trace["kinetic_temperature"].iloc[-1] < 1.3


def test_resnet20_learns_a_few_augmented_images():
    data = cases(32, (3, 16, 16), classes=2)
    data = bs.Split(data.x + 2 * data.y[:, None, None, None] - 1, data.y, crop_fill=(0.0,) * 3)
    model = bs.ResNet20(2, seed=0)
    trained = bs.train_sgd(
        model, data, mask=bs.random_layerwise_mask(model, 0.8, seed=0), epochs=12, batch_size=8, seed=0
    )
    assert bs.accuracy(bs.Ensemble(trained).predict(data.x), data.y) > 0.9


@pytest.mark.parametrize(("make", "backend"), PATHS)
def test_a_seed_fixes_a_chain_and_evaluation_does_not_change_it(make, backend):
    plain = chain_of(make(), backend=backend)
    watched = chain_of(make(), backend=backend, monitor=cases(seed=1))
    assert torch.equal(plain.values, watched.values)
    assert all(torch.equal(plain.buffers[name], watched.buffers[name]) for name in plain.buffers)
    assert watched.trace["inll"].notna().all()
    assert not torch.equal(plain.values, chain_of(make(), backend=backend, seed=1).values)


@pytest.mark.parametrize(("make", "backend"), PATHS)
def test_seeded_calls_leave_the_global_random_state_alone(make, backend):
    def states():
        return torch.get_rng_state().tolist(), np.random.get_state()[1].tolist(), random.getstate()  # noqa: NPY002

    before, model = states(), make()
    bs.train_sgd(
        model, cases(), mask=bs.random_global_mask(model, 0.5, seed=0), epochs=1, seed=0, backend=backend
    )
    bs.iterative_pruning(model, cases(), rounds=1, epochs=1, seed=0, backend=backend)
    ensemble = bs.Ensemble(chain_of(model, backend=backend))
    ensemble.predict(cases().x)
    assert states() == before


@pytest.mark.parametrize(("make", "backend"), PATHS)
@pytest.mark.parametrize("stop", [1, 3])
def test_a_resumed_run_equals_an_unbroken_one(make, backend, stop):
    def start():
        model, settings = make(), SGHMCSettings(burn_in=2, samples=3, schedule="cosine", batch_size=16)
        return Trajectory(
            model, cases(), settings, mask=bs.random_global_mask(model, 0.5, seed=0), seed=0, backend=backend
        )

    interrupted, resumed = start(), start()
    for _ in range(stop):
        interrupted.advance()
    resumed.resume(interrupted.chain(), interrupted.moving_state())
    for got, expected in zip(
        *(run.run(False).state_dict().values() for run in (resumed, start())), strict=True
    ):
        assert torch.equal(got, expected)


def test_sampling_leaves_the_model_and_its_mode_alone():
    model = noisy_net().eval()
    before = copy.deepcopy(model.state_dict())
    chain_of(model)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    bs.train_sgd(
        model, cases(17), epochs=1, batch_size=16, seed=0
    )  # a lone last case must not upset BatchNorm
    assert not model.training
    assert model[1].num_batches_tracked == 1


@pytest.mark.parametrize("backend", ["sparse", "torch"])
def test_divergence_names_the_epoch_and_the_remedy_and_spares_the_model(backend):
    model = mlp()
    for run in (bs.sample_sghmc, bs.train_sgd):
        with pytest.raises(bs.DivergenceError, match=r"diverged in epoch 1 .*Lower lr"):
            run(model, cases(), lr=1e4, batch_size=5, seed=0, backend=backend)
    torch.testing.assert_close(model.state_dict(), mlp().state_dict(), rtol=0, atol=0)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU: the CUDA path is not tested here")
def test_on_cuda_a_seed_fixes_the_chain_and_predictions_match_the_cpus():
    before = torch.cuda.get_rng_state()
    first, second = (chain_of(noisy_net().cuda(), monitor=cases()) for _ in range(2))
    assert torch.equal(torch.cuda.get_rng_state(), before)
    torch.testing.assert_close(first.values, second.values)
    ensemble, x = bs.Ensemble(first), cases().x
    torch.testing.assert_close(ensemble.predict(x.cuda()).cpu(), ensemble.predict(x), atol=1e-3, rtol=0)
