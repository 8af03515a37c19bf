"""What a call does when nothing is said: the prior, the length, the rate, the mask and BatchNorm."""

import copy

import pytest
import torch
from sklearn.datasets import load_diabetes, load_wine
from torch import nn
from toys import cases, chain_of, mlp, noisy_net, numbers, tiny_study

import bdlsparse as bs
from bdlsparse.method.training.trajectory import Trajectory
from bdlsparse.samplers import SGHMCSettings, SGLDSettings

BRIEF = {"burn_in": 0, "samples": 2, "seed": 0}
pytestmark = pytest.mark.filterwarnings("ignore::bdlsparse.EmptyLayerWarning")


def start_and_chain(data, sparsity):
    model = bs.MLP([data.train.x.shape[1], 200, 200, len(data.classes) or 1], seed=0)
    mask = bs.erdos_renyi_mask(model, sparsity, seed=0)
    return bs.train_sgd(model, data.train, mask=mask, seed=0), bs.sample_sghmc(model, data.train, seed=0)


def test_a_very_sparse_chain_keeps_what_sgd_learnt_of_a_small_table():
    data = bs.load_data(load_wine(return_X_y=True))
    start, chain = start_and_chain(data, 0.95)
    before, after = (bs.nll(bs.Ensemble(run).predict(data.test.x), data.test.y) for run in (start, chain))
    assert after < before + 0.06
    assert 2 * len(chain.trace) == 3_000  # two steps an epoch


def test_intervals_from_forty_rows_hold_most_cases():
    data = bs.load_data(load_diabetes(return_X_y=True), task="regression", test_fraction=0.91)
    _, chain = start_and_chain(data, 0.95)
    assert len(data.train) == 40
    assert bs.coverage(bs.Ensemble(chain).uncertainty(data.test.x), data.test.y) > 0.78


@pytest.mark.parametrize(
    ("given", "steps", "expected"),
    [
        ({}, 469, (50, 1)),
        ({}, 1, (1_500, 30)),
        ({"burn_in": 10}, 1, (10, 1)),
        ({"burn_in": 200}, 1, (200, 4)),
        ({"samples": 500}, 1, (1500, 3)),
        ({"burn_in": 200, "samples": 4000}, 1, (200, 1)),
        ({"thin": 2}, 10, (150, 2)),
    ],
)
def test_only_a_length_that_was_left_open_follows_the_data(given, steps, expected):
    settings = SGHMCSettings(**given).with_length(steps)
    assert (settings.burn_in, settings.thin) == expected


@pytest.mark.filterwarnings("ignore:HMC")
def test_every_sampler_finds_the_mask_and_says_which_prior_it_took():
    model = mlp()
    mask = bs.random_layerwise_mask(model, 0.6, seed=0)
    bs.train_sgd(model, cases(), mask=mask, epochs=1, seed=0)
    chains = [
        bs.sample_sghmc(model, cases(), **BRIEF),
        bs.sample_sgld(model, cases(), **BRIEF),
        bs.sample(model, cases(), SGLDSettings(burn_in=0, samples=2), seed=0),
        bs.sample_hmc(model, cases(), warmup=0, samples=2, max_steps=2, seed=0),
    ]
    optimizer = bs.SGHMC(model.parameters(), num_data=50)
    for chain in chains:
        torch.testing.assert_close(chain.mask, mask)
        assert chain.report["prior_precision"] == optimizer.param_groups[0]["prior_precision"]
    assert optimizer.state[model.layers[0].weight]["mask"].bool().equal(mask["layers.0.weight"])
    freed = bs.sample_sghmc(model, cases(), mask={}, **BRIEF)
    assert freed.sparsity == 0
    assert freed.report["prior_precision"] == pytest.approx(
        chains[0].report["prior_precision"] / 0.4, rel=0.02
    )


def test_a_layer_that_starts_at_zero_is_no_mask():
    model = mlp()
    nn.init.zeros_(model.layers[-1].weight)
    assert bs.sample_sghmc(model, cases(), **BRIEF).sparsity == 0


@pytest.mark.parametrize("run", [bs.train_sgd, bs.sample_sghmc])
def test_an_open_rate_is_lowered_until_the_run_is_stable(run):
    data = numbers()
    data = bs.Split(30 * data.x, data.y, target=data.target)
    options = {"epochs": 40, "seed": 0} if run is bs.train_sgd else BRIEF | {"burn_in": 40}
    with pytest.raises(bs.DivergenceError):
        run(bs.MLP([12, 1], seed=0), data, lr=0.01, **options)
    chain = run(bs.MLP([12, 1], seed=0), data, **options)
    assert chain.values.equal(run(bs.MLP([12, 1], seed=0), data, lr=chain.report["lr"], **options).values)


@pytest.mark.parametrize("backend", ["sparse", "fused", "torch"])
def test_each_sample_has_the_statistics_of_its_own_weights_and_the_path_is_the_same(backend):
    model, data = bs.ResNet20(3, seed=0), cases(6, (3, 32, 32))
    fitted, running = (
        chain_of(model, 0.9, 2, data=data, backend=backend, batch_norm=kind) for kind in ("fitted", "running")
    )
    assert fitted.values.equal(running.values)
    for sample in range(2):
        model.load_state_dict(running.state_dict(sample))
        torch.optim.swa_utils.update_bn([data.x], model)
        for name, expected in model.named_buffers():
            if "running" in name:
                torch.testing.assert_close(fitted.buffers[name][sample], expected, atol=1e-4, rtol=1e-3)


def test_fitting_statistics_changes_neither_a_regressions_path_nor_the_model():
    model = noisy_net()
    model[-1] = nn.Linear(8, 1)
    before = copy.deepcopy(model.state_dict())
    fitted, running = (chain_of(model, data=numbers(), batch_norm=kind) for kind in ("fitted", "running"))
    assert fitted.values.equal(running.values)
    torch.testing.assert_close(model.state_dict(), before)


def test_the_trace_scores_a_sample_with_the_statistics_that_it_keeps():
    watched = cases(seed=1)
    settings = SGHMCSettings(burn_in=1, samples=3)
    chain = Trajectory(noisy_net(), cases(), settings, mask=None, seed=0, monitor=watched).run(False)
    expected = bs.inll(bs.Ensemble(chain).predict_samples(watched.x), watched.y)
    assert chain.trace["inll"].iloc[1:].tolist() == pytest.approx(expected.tolist(), rel=1e-5)


def test_a_study_keeps_the_papers_settings_unless_a_row_says_otherwise(tmp_path):
    study = tiny_study(tmp_path)
    start = study.sgd("RGM", 4)
    usual, fitted = study.sghmc(start), study.sghmc(start, batch_norm="fitted")
    assert (usual.settings.prior_precision, usual.settings.batch_norm) == (60, "running")
    assert [study.describe(run)["variant"] for run in (usual, fitted)] == ["", "batch_norm='fitted'"]
    assert usual.key != fitted.key
