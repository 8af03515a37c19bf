import math

import pytest
import torch
from hypothesis import assume, given
from hypothesis import strategies as st
from torchmetrics.functional.classification import multiclass_accuracy, multiclass_calibration_error

import bdlsparse as bs


@given(st.integers(1, 200), st.integers(2, 12), st.integers(0, 10_000))
def test_metrics_agree_with_torchmetrics_and_torch(cases, classes, seed):
    generator = torch.Generator().manual_seed(seed)
    logits, labels = (
        2 * torch.randn(cases, classes, generator=generator),
        torch.randint(classes, (cases,), generator=generator),
    )
    probs = logits.softmax(dim=1)
    in_bins = probs.amax(dim=1) * 15
    assume((in_bins - in_bins.round()).abs().min() > 1e-4)
    assert bs.ece(probs, labels) == pytest.approx(
        multiclass_calibration_error(probs, labels, classes, 15).item(), abs=1e-5
    )
    assert bs.accuracy(probs, labels) == pytest.approx(
        multiclass_accuracy(probs, labels, classes, "micro").item()
    )
    assert bs.nll(probs, labels) == pytest.approx(
        torch.nn.functional.cross_entropy(logits, labels).item(), abs=1e-5
    )


def test_bins_are_closed_on_the_right():
    assert bs.ece([[0.95, 0.05], [1.0, 0.0]], [0, 1]) == pytest.approx(0.475)
    assert bs.ece(torch.tensor([[0.8, 0.2], [0.78, 0.22]]), [0, 1]) == pytest.approx(0.29)


def test_the_reliability_diagram_leaves_out_empty_bins():
    diagram = bs.reliability([[0.95, 0.05], [1.0, 0.0], [0.45, 0.55]], [0, 1, 1])
    assert [part.tolist() for part in diagram] == [[1, 2], [0.55, 0.975], [1, 0.5]]


def test_one_hot_predictions():
    probs = torch.nn.functional.one_hot(torch.tensor([0, 1, 2, 2]))
    assert (bs.ece(probs, [0, 1, 2, 2]), bs.nll(probs, [0, 1, 2, 2])) == (0, 0)
    assert (bs.ece(probs, [0, 1, 2, 0]), bs.nll(probs, [0, 1, 2, 0])) == (0.25, math.inf)


@pytest.mark.parametrize(
    ("probs", "labels", "message"),
    [
        ([[2.0, -1.0]], [0], "softmax"),
        ([[math.nan, 1.0]], [0], "sum to 1"),
        ([[0.5, 0.5]], [2], "0..1"),
        ([[0.5, 0.5]], [0, 1], "one label for each"),
        ([0.5, 0.5], [0], "examples, classes"),
    ],
)
def test_bad_input_is_refused(probs, labels, message):
    with pytest.raises(ValueError, match=message):
        bs.nll(probs, labels)
