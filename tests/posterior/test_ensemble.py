import gc
import tracemalloc
import types

import numpy as np
import pytest
import torch
from torch import nn
from toys import cases, chain_of, mlp, noisy_net

import bdlsparse as bs


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.out = nn.Linear(12, 12), nn.Linear(12, 12), nn.Linear(12, 3)
        self.second.weight = self.first.weight
        self.register_buffer("scale", torch.tensor(2.0), persistent=False)

    def forward(self, x):
        return self.out(self.second(self.first(x).relu()).relu()) * self.scale


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.out = nn.GRU(4, 5, batch_first=True), nn.Linear(5, 3)

    def forward(self, x):
        return self.out(self.gru(x.view(-1, 3, 4))[1][0])


@pytest.mark.parametrize("make", [mlp, noisy_net, Tied, Recurrent, lambda: mlp().double()])
def test_it_averages_the_probabilities_of_every_sample_equally(make):
    model = make()
    chains, x, each = [chain_of(model, samples=3), chain_of(model, samples=1, seed=1)], cases(seed=2).x, []
    for chain in chains:
        for sample in range(len(chain)):
            model.load_state_dict(chain.state_dict(sample))
            each.append(model.eval()(x.to(chain.values.dtype)).softmax(dim=1).detach())
    ensemble = bs.Ensemble(chains)
    torch.testing.assert_close(ensemble.predict_samples(x), torch.stack(each))
    torch.testing.assert_close(ensemble.predict(x), torch.stack(each).mean(dim=0))
    assert ensemble.predict(x[:0]).shape == (0, 3)


def test_each_sample_has_its_own_batch_norm_statistics():
    chain = chain_of(noisy_net(), samples=3)
    assert chain.buffers["1.num_batches_tracked"].tolist() == [2, 3, 4]
    assert len(chain.buffers["1.running_mean"].unique(dim=0)) == 3


def reachable_bytes(root):
    """The memory of all tensors and arrays that an object keeps alive."""
    seen, blocks, waiting = set(), {}, [root]
    while waiting:
        thing = waiting.pop()
        if id(thing) in seen or isinstance(thing, type | types.ModuleType | types.FunctionType):
            continue
        seen.add(id(thing))
        if isinstance(thing, torch.Tensor):
            blocks[thing.data_ptr()] = 0 if thing.is_meta else thing.untyped_storage().nbytes()
        elif isinstance(thing, np.ndarray):
            blocks[thing.ctypes.data] = thing.nbytes
        else:
            waiting += gc.get_referents(thing)
    return sum(blocks.values())


def test_memory_follows_the_active_weights_and_a_mask_is_held_once():
    model, data = bs.MLP([1_000, 1_000, 3], seed=0), cases(shape=(1_000,))
    ensemble = bs.Ensemble([chain_of(model, 0.99, samples=5, data=data) for _ in range(2)])
    assert ensemble.num_parameters == 10 * (10_030 + 1_003)
    assert ensemble.nbytes == 4 * (ensemble.num_parameters + 10_030)
    assert reachable_bytes(ensemble) < 1.01 * ensemble.nbytes
    ensemble.predict(data.x), ensemble.predict(data.x[:1])
    assert reachable_bytes(ensemble) < 2.5 * ensemble.nbytes < 4 * 1_000**2


def test_batch_prediction_needs_memory_for_a_tile_not_for_cases_times_samples():
    ensemble, x = bs.Ensemble(chain_of(mlp(), samples=50)), cases(50_000).x
    ensemble.predict(x[:100])
    tracemalloc.start()
    probs = ensemble.predict(x, backend="sparse")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < probs.nbytes + 300_000


def test_what_is_no_ensemble_is_refused():
    with pytest.raises(ValueError, match="at least one chain"):
        bs.Ensemble([])
    with pytest.raises(ValueError, match="different architectures"):
        bs.Ensemble([chain_of(mlp()), chain_of(noisy_net())])


def test_the_states_of_your_own_loop_make_the_same_chain(tmp_path):
    model, x = noisy_net(), cases().x
    chain = chain_of(model)
    states = [chain.state_dict(sample) for sample in range(len(chain))]
    bs.Ensemble(bs.Chain.from_state_dicts(model, states, chain.mask)).save(tmp_path / "own")
    assert bs.Ensemble.load(tmp_path / "own", model).predict(x).equal(bs.Ensemble(chain).predict(x))
    for wrong, mask, message in [
        ([model.state_dict(), model.state_dict()], None, "deepcopy"),
        ([model.state_dict()], chain.mask, "outside the mask"),
        ([mlp().state_dict()], None, "does not fit"),
    ]:
        with pytest.raises(ValueError, match=message):
            bs.Chain.from_state_dicts(model, wrong, mask)
