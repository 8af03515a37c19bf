"""What is frozen is never masked, regrown or moved, and is held and stored once."""

import copy
import json

import pytest
import torch
from torch import nn
from torch.nn.utils import prune
from toys import FIXTURES, cases, chain_of, mlp

import bdlsparse as bs

DATA = cases()


def head_on_a_backbone(width=300, seed=0):
    torch.manual_seed(seed)
    backbone = nn.Sequential(nn.Linear(12, width), nn.BatchNorm1d(width, affine=False), nn.Linear(width, 20))
    return nn.Sequential(backbone.requires_grad_(False), nn.ReLU(), nn.Linear(20, 3))


def with_an_older_mask(model):
    mask = bs.random_layerwise_mask(copy.deepcopy(model).requires_grad_(), 0.3, seed=0)
    with pytest.warns(UserWarning, match="not applied to what is frozen: 0.0.weight"):
        return bs.train_sgd(model, DATA, mask=mask, epochs=2, seed=0)


RUNS = {
    "SGD": lambda model: bs.train_sgd(model, DATA, mask=bs.erdos_renyi_mask(model, 0.3), epochs=2),
    "an older mask": with_an_older_mask,
    "regrowth": lambda model: bs.train_sgd(
        model, DATA, mask=bs.random_global_mask(model, 0.3), rewire=bs.Regrowth("RigL"), epochs=4
    ),
    "pruning": lambda model: bs.iterative_pruning(model, DATA, rounds=1, fraction=0.3, epochs=2)[-1],
    "SGHMC": lambda model: chain_of(model, 0.3),
    "HMC": lambda model: bs.sample_hmc(
        model, DATA, mask=bs.magnitude_mask(model, 0.3), warmup=0, samples=2, length=0.002
    ),
}


@pytest.mark.parametrize("name", RUNS)
def test_a_backbone_stays_as_it_is(name):
    model = head_on_a_backbone()
    before = copy.deepcopy(model[0].state_dict(prefix="0."))
    chain = RUNS[name](model)
    for state in (model.state_dict(), chain.state_dict()):
        torch.testing.assert_close({name: state[name] for name in before}, dict(before), rtol=0, atol=0)
    assert chain.sparsity == pytest.approx(0.3)


@pytest.mark.parametrize(("precision", "width"), [("full", 4), ("float16", 2)])
def test_chains_share_one_copy_of_an_equal_backbone(tmp_path, precision, width):
    model, other = head_on_a_backbone(3000), head_on_a_backbone(3000, seed=1)
    del model[0][1], other[0][1]
    chains = [chain_of(model, 0.3, seed=0), chain_of(model, 0.3, seed=1), chain_of(other, 0.3)]
    posterior, size = bs.Ensemble(chains), sum(p.numel() for p in model[0].parameters())
    posterior.save(tmp_path / "p", precision=precision)
    loaded = bs.Ensemble.load(tmp_path / "p", copy.deepcopy(model).requires_grad_())
    assert (tmp_path / "p").stat().st_size == pytest.approx(2 * width * size, rel=0.03)
    assert loaded.nbytes == posterior.nbytes == pytest.approx(2 * 4 * size, rel=0.03)
    expected = []
    for chain in chains:
        for sample in range(len(chain)):
            model.load_state_dict(chain.state_dict(sample))
            expected.append(model(DATA.x).softmax(dim=1).detach())
    torch.testing.assert_close(loaded.predict_samples(DATA.x), torch.stack(expected), atol=1e-3, rtol=0)


def test_a_partly_frozen_mlp_joins_others_and_predicts_on_the_kernels():
    model = mlp()
    model.layers[0].requires_grad_(False)
    frozen, free = chain_of(model, 0.3), chain_of(mlp(), 0.3)
    each = [bs.Ensemble(chain).predict(DATA.x, backend="torch") for chain in (frozen, free)]
    torch.testing.assert_close(bs.Ensemble(frozen).predict(DATA.x, backend="sparse"), each[0])
    torch.testing.assert_close(bs.Ensemble([frozen, free]).predict(DATA.x), sum(each) / 2)


def test_a_loop_of_your_own_stores_it_once_too():
    model = head_on_a_backbone()
    chain = bs.Chain.from_state_dicts(model, [copy.deepcopy(model.state_dict()) for _ in range(3)])
    assert chain.values.shape == (3, 63)
    torch.testing.assert_close(chain.state_dict(), dict(model.state_dict()))


def test_a_model_with_nothing_to_learn_is_refused():
    with pytest.raises(ValueError, match="Every parameter is frozen"):
        bs.train_sgd(mlp().requires_grad_(False), DATA)


@pytest.mark.parametrize("pruned", [[2], [0, 2]])
def test_pruning_a_tied_weight_gives_a_mask_that_the_sampler_takes(pruned):
    model = nn.Sequential(nn.Linear(12, 12), nn.Tanh(), nn.Linear(12, 12), nn.Linear(12, 3))
    model[2].weight = model[0].weight
    kept = [prune.random_unstructured(model[place], "weight", 0.3).weight_mask.bool() for place in pruned]
    mask = bs.take_pruning_mask(model)
    torch.testing.assert_close(mask, {"0.weight": kept[0] & kept[-1]})
    assert (model[2].weight != 0).equal(mask["0.weight"])
    torch.testing.assert_close(bs.sample_sghmc(model, DATA, mask=mask, burn_in=0, samples=1).mask, mask)


def test_format_5_still_opens(tmp_path):
    expected = json.loads((FIXTURES / "ensemble-5.json").read_text())
    (tmp_path / "new.csv").write_text(expected["table"])
    posterior = bs.Ensemble.load(FIXTURES / "ensemble-5.safetensors")
    assert posterior.chains[0].frozen is posterior.chains[1].frozen
    assert posterior.predict_file(tmp_path / "new.csv")["p(a)"].tolist() == pytest.approx(
        expected["p(a)"], rel=1e-5
    )
