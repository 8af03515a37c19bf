from collections import Counter
from dataclasses import replace

import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare
from torchvision.transforms import functional
from toys import cases

import bdlsparse as bs
from bdlsparse.method.common.seeding import seeded


def test_augmentation_is_uniform_over_torchvisions_flips_and_crops():
    image = torch.arange(2 * 6 * 7.0).view(2, 6, 7)
    padded = [functional.pad(view, [4], fill=-1) for view in (image, functional.hflip(image))]
    crops = (
        functional.crop(view, top, left, 6, 7) for view in padded for top in range(9) for left in range(9)
    )
    possible = {crop.numpy().tobytes() for crop in crops}
    with seeded(0):
        x, _ = bs.Split(image[None], [0], crop_fill=(-1.0, -1.0)).batch(torch.zeros(5_000, dtype=torch.long))
    seen = Counter(view.numpy().tobytes() for view in x)
    assert seen.keys() == possible
    assert chisquare(list(seen.values())).pvalue > 0.001


def test_a_balanced_subset_is_balanced(subset):
    assert subset.train.balanced_subset(120).y.bincount().tolist() == [12] * 10


def test_the_fingerprint_follows_the_content():
    data = bs.Data(cases(), cases(seed=1), ("a", "b", "c"))
    nudged = data.test.x.clone()
    nudged[-1, -1] += 1e-3
    assert replace(data, train=cases(), name="other").fingerprint() == data.fingerprint()
    assert replace(data, test=bs.Split(nudged, data.test.y)).fingerprint() != data.fingerprint()
    assert (
        replace(data, train=bs.Split(data.train.x, data.train.y.flip(0))).fingerprint() != data.fingerprint()
    )


@given(st.lists(st.integers(1, 30), min_size=1, max_size=5), st.floats(0.01, 1))
def test_holding_out_parts_the_cases_and_leaves_every_class_in_training(sizes, fraction):
    y = torch.repeat_interleave(torch.tensor([2, *sizes]))
    rest, held = bs.Split(torch.arange(len(y))[:, None], y).hold_out(fraction)
    assert torch.cat([rest.x, held.x]).flatten().sort().values.tolist() == list(range(len(y)))
    assert rest.y.unique().equal(y.unique())
    assert ((held.y.bincount(minlength=len(sizes) + 1) - fraction * y.bincount()).abs() <= 1).all()
