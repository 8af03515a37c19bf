"""The chapter on cost."""

import pytest

import bdlsparse as bs
from bdlsparse.study import on_record


def speed_ups(table):
    return on_record(table).groupby(["work", "implementation", "mask", "level"])["speed_up"].mean()


@pytest.mark.parametrize(
    ("model", "papers"),
    [
        (bs.MLP200(), [9_960_500, 1_695_300, 1_085_700, 468_150]),
        (bs.ResNet20(), [13_623_700, 2_318_800, 1_485_000, 640_350]),
    ],
)
def test_the_counts_are_the_papers(model, papers):
    weights = sum(parameter.numel() for parameter in model.parameters() if parameter.ndim > 1)
    others = sum(parameter.numel() for parameter in model.parameters()) - weights
    assert [50 * (weights * 0.8**rounds + others) for rounds in (0, 8, 10, 14)] == pytest.approx(
        papers, rel=0.07
    )


def test_our_kernels_beat_scipys_and_time_scales():
    ratio = speed_ups("timings")
    ours, scipys = (ratio["one image", name, "pruned", 95] for name in ("bdlsparse", "scipy CSR"))
    assert ours > scipys > 1
    assert ours > 1 / (1 - 0.956)
    assert 0.7 < ratio["test set", "scipy CSR", "pruned", 83] < 1.2
    assert all(
        8 < ratio["scaling", f"a tenth of the {what}", "random", 89] < 12 for what in ("cases", "samples")
    )


def test_a_mask_speeds_resnet_up_less():
    ratio, gain = speed_ups("timings"), speed_ups("resnet_timings")["ResNet20 SGD", "bdlsparse"]
    assert ratio["ResNet20", "bdlsparse", "pruned", 95] < ratio["ResNet20", "bdlsparse", "random", 95]
    assert 1.5 < gain["none", 0] < gain["pruned", 83] < gain["random", 83]
    assert gain["random", 83] < gain["random", 95] < ratio["SGD epoch", "bdlsparse", "random", 95]
