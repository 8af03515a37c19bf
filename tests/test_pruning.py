from itertools import pairwise

import pytest
import torch
from toys import cases, mlp, noisy_net

import bdlsparse as bs
from bdlsparse.method import pruning


@pytest.mark.parametrize("rewind", [True, False])
def test_ipr_rewinds_everything_and_ip_nothing(rewind, monkeypatch):
    starts = []

    def spy(network, *arguments, **options):
        starts.append({name: value.clone() for name, value in network.state_dict().items()})
        return bs.train_sgd(network, *arguments, **options)

    monkeypatch.setattr(pruning, "train_sgd", spy)
    model = noisy_net()
    levels = bs.iterative_pruning(model, cases(), rounds=2, rewind=rewind, epochs=2, seed=0)
    initial = noisy_net().state_dict()
    for start, previous in zip(starts[1:], levels, strict=False):
        torch.testing.assert_close(start, initial if rewind else previous.state_dict(), rtol=0, atol=0)
        assert torch.equal(start["1.running_mean"], initial["1.running_mean"]) == rewind
    torch.testing.assert_close(model.state_dict(), initial, rtol=0, atol=0)


@pytest.mark.parametrize("rewind", [True, False])
def test_masks_are_nested_and_sparse_levels_take_the_kernels(rewind):
    levels = bs.iterative_pruning(mlp(), cases(), rounds=8, rewind=rewind, epochs=1, seed=0)
    for denser, sparser in pairwise(levels):
        assert all((denser.mask[name] | ~keep).all() for name, keep in sparser.mask.items())
    assert [level.sparsity for level in levels] == pytest.approx([1 - 0.8**k for k in range(9)], abs=0.005)
    assert (levels[0].backend.name, levels[-1].backend.name) == ("torch", "sparse")
