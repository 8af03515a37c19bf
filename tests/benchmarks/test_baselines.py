"""A baseline that computed something else would make the benchmark meaningless."""

import pytest
import torch
from toys import cases, chain_of, mlp

import bdlsparse as bs
from bdlsparse.benchmarks import baselines, timing
from bdlsparse.method.common.seeding import seeded
from bdlsparse.method.full_batch.hmc import HamiltonianRun, HMCSettings


@pytest.mark.parametrize(
    ("make", "library"),
    [
        (baselines.dense_mlp, "numpy"),
        (baselines.dense_mlp, "torch"),
        (baselines.csr_mlp, "scipy"),
        (baselines.csr_mlp, "torch"),
    ],
)
def test_mlp_baselines_predict_what_the_ensemble_does(make, library):
    ensemble, x = bs.Ensemble([chain_of(mlp()), chain_of(mlp(), seed=1)]), cases(300).x
    torch.testing.assert_close(make(ensemble, library)(x), ensemble.predict(x, backend="torch"))


def test_the_folded_resnet_predicts_what_the_ensemble_does():
    data = cases(4, (3, 32, 32))
    ensemble = bs.Ensemble(chain_of(bs.ResNet20(3, seed=0), samples=2, data=data, lr=1e-4))
    torch.testing.assert_close(
        baselines.folded_resnet(ensemble)(data.x),
        ensemble.predict(data.x, backend="torch"),
        atol=1e-4,
        rtol=0,
    )


def test_the_posteriors_peer_learns_as_our_chain_does(subset):
    pytest.importorskip("posteriors", reason="the optional peer is not installed")
    model = bs.MLP200(seed=0)
    mask = bs.random_layerwise_mask(model, 0.5, seed=0)
    brief = {"burn_in": 1, "samples": 1, "prior_precision": 60}  # the peer has the paper's prior
    ours = bs.sample_sghmc(model, subset.train, mask=mask, seed=0, monitor=subset.test, **brief)
    torch.manual_seed(0)
    model.load_state_dict(baselines.posteriors_sghmc(model, subset.train, mask, epochs=2))
    assert bs.nll(model(subset.test.x).softmax(dim=1), subset.test.y) == pytest.approx(
        ours.trace["inll"].iloc[-1], rel=0.15
    )


def test_pyros_masked_dense_model_has_the_potential_of_our_hmc():
    model, data = mlp(), cases(2100)
    mask = bs.random_layerwise_mask(model, 0.5, seed=0)
    theirs = baselines.masked_potential(model, data, mask)(dict(model.named_parameters()))
    ours = HamiltonianRun(
        model, data, HMCSettings(prior_precision=60), mask=mask, seed=0, backend="sparse", monitor=None
    )
    assert ours.potential({"active": ours.start.double()}).item() == pytest.approx(theirs.item(), rel=1e-5)


def test_a_speed_up_is_against_the_fastest_baseline_of_its_round(monkeypatch):
    monkeypatch.setattr(timing, "_time", lambda call, repeats: call())

    def taking(*seconds):
        return iter(seconds).__next__

    slow, fast = (
        {("a", "", 0): taking(99, 8, 6), ("b", "", 0): taking(99, 4, 12)},
        {("c", "", 0): taking(99, 1, 2)},
    )
    table = timing.race("work", slow, fast, rounds=2, units=2)
    assert table.iloc[-1][["speed_ups", "seconds"]].tolist() == [[4, 3], 0.75]


def test_the_dataloader_loop_learns():
    labels = torch.arange(16) % 2
    images = (255 * labels.byte()).view(-1, 1, 1, 1).expand(-1, 32, 32, 3).contiguous().numpy()
    with seeded(0):
        assert baselines.dataloader_sgd(bs.MLP([3072, 2], seed=0), images, labels, epochs=10, workers=0) < 0.1
