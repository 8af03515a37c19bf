import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.utils import prune
from toys import cases, mlp

import bdlsparse as bs

widths = st.lists(st.integers(1, 23), min_size=2, max_size=5)
quiet = pytest.mark.filterwarnings("ignore::bdlsparse.EmptyLayerWarning")


def counts(mask):
    return [int(keep.sum()) for keep in mask.values()]


@quiet
@given(widths, st.floats(0, 0.999))
def test_counts_are_exact_even_when_all_magnitudes_tie(widths, sparsity):
    model = bs.MLP(widths, seed=0)
    for layer in model.layers:
        torch.nn.init.ones_(layer.weight)
    sizes = [layer.weight.numel() for layer in model.layers]
    layerwise, pruned = bs.random_layerwise_mask(model, sparsity, seed=0), bs.magnitude_mask(model, sparsity)
    for mask in (layerwise, pruned, bs.random_global_mask(model, sparsity, seed=0)):
        assert sum(counts(mask)) == round(sum(sizes) * (1 - sparsity))
    assert all(
        abs(kept - size * (1 - sparsity)) < 1.5 for kept, size in zip(counts(layerwise), sizes, strict=True)
    )
    assert counts(bs.random_layerwise_mask(model, bs.layer_sparsities(pruned), seed=0)) == counts(pruned)
    assert sum(counts(bs.random_global_mask(model, bs.mask_sparsity(pruned) * 0.999999, seed=0))) == sum(
        counts(pruned)
    )


def test_magnitude_pruning_agrees_with_torchs():
    model = mlp()
    mask = bs.magnitude_mask(model, 0.4)
    prune.global_unstructured([(layer, "weight") for layer in model.layers], prune.L1Unstructured, amount=0.4)
    assert all(
        torch.equal(keep, layer.weight_mask.bool())
        for keep, layer in zip(mask.values(), model.layers, strict=True)
    )


@pytest.mark.parametrize("draw", [bs.random_layerwise_mask, bs.random_global_mask])
def test_every_weight_is_equally_likely_to_be_kept(draw):
    model = mlp()
    kept = torch.stack(
        [torch.cat([k.flatten() for k in draw(model, 0.5, seed=s).values()]) for s in range(400)]
    )
    assert (kept.float().mean(dim=0) - 0.5).abs().max() < 4.5 * 0.5 / 400**0.5


def test_biases_and_batch_norm_are_never_masked():
    mask = bs.random_global_mask(bs.ResNet20(), 0.5, seed=0)
    assert len(mask) == 22
    assert sum(keep.numel() for keep in mask.values()) == 270_896


def test_a_cut_off_layer_is_named():
    with pytest.warns(bs.EmptyLayerWarning, match="layers.2.weight"):
        bs.random_layerwise_mask(mlp(), 0.99, seed=0)


@pytest.mark.parametrize("make", [bs.random_layerwise_mask, bs.random_global_mask, bs.magnitude_mask])
@pytest.mark.parametrize(
    ("sparsity", "message"),
    [(95, "pass 0.95"), (1.0, "keeps nothing"), (-0.1, "at least 0"), ("0.9", "'0.9'")],
)
def test_a_bad_sparsity_gets_a_clear_error(make, sparsity, message):
    with pytest.raises(ValueError, match=message):
        make(mlp(), sparsity)


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({"layers.0.weight": torch.ones(12, 16)}, r"shape \(12, 16\).*\(16, 12\)"),
        ({"fc.weight": torch.ones(16, 12)}, "fc.weight.*layers.0.weight"),
        ({"layers.0.weight": torch.full((16, 12), 0.5)}, "True and False"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(mask, message):
    with pytest.raises(ValueError, match=message):
        bs.train_sgd(mlp(), cases(), mask=mask)


@given(st.floats(0, 0.98))
def test_erdos_renyi_shares_follow_the_layers_dimensions_until_a_layer_is_full(sparsity):
    mask = bs.erdos_renyi_mask(bs.MLP([300, 60, 40, 4]), sparsity, seed=0)
    counts = [int(keep.sum()) for keep in mask.values()]
    assert sum(counts) == round(20_560 * (1 - sparsity))
    scale = counts[0] / 360
    assert counts[1:] == pytest.approx([min(100 * scale, 2_400), min(44 * scale, 160)], abs=2)


def test_a_mask_from_torchs_pruning_fits_the_plain_model():
    model, fresh, x = bs.MLP([6, 5, 2], seed=0), bs.MLP([6, 5, 2]), torch.ones(3, 6)
    for layer in model.layers:
        prune.l1_unstructured(layer, "weight", 0.4)
    prune.l1_unstructured(model.layers[0], "bias", 1)
    before = model(x)
    mask = bs.take_pruning_mask(model)
    assert {name: int(keep.sum()) for name, keep in mask.items()} == {
        "layers.0.weight": 18,
        "layers.0.bias": 4,
        "layers.1.weight": 6,
    }
    assert list(model.state_dict()) == list(fresh.state_dict())
    assert torch.equal(model(x), before)
    with pytest.raises(ValueError, match="Nothing in the model is pruned"):
        bs.take_pruning_mask(model)


def test_a_random_mask_says_how_many_inputs_it_cuts_off():
    model = bs.MLP([30, 64, 1], seed=0)
    with pytest.warns(bs.EmptyLayerWarning, match="no path to the output") as caught:
        mask = bs.random_layerwise_mask(model, 0.9, seed=0)
    first, last = (keep.float() for keep in mask.values())
    assert f"leaves {int((last @ first == 0).sum())} of the 30 inputs" in str(caught[0].message)
