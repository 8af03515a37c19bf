"""Which path is taken, and what is allowed to reach a kernel."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from toys import cases, chain_of, mlp, noisy_net

import bdlsparse as bs


class Own(nn.Module):
    def __init__(self, forward):
        super().__init__()
        self.out, self.hidden, self.run = nn.Linear(9, 3), nn.Linear(12, 9, bias=False), forward

    def forward(self, x):
        return self.run(self, x)


def hooked():
    model = mlp()
    model.layers[0].register_forward_hook(lambda module, inputs, output: -output)
    return model


PLAIN = [
    mlp,
    lambda: nn.Sequential(
        nn.Flatten(), nn.Sequential(nn.Linear(12, 9), nn.ReLU(inplace=True)), nn.Linear(9, 3)
    ),
    lambda: Own(lambda m, x: m.out(functional.relu(m.hidden(x.view(x.size(0), -1))))),
    lambda: Own(lambda m, x: m.out(torch.relu(m.hidden(x.reshape(x.shape[0], 12))))),
    lambda: Own(lambda m, x: m.out(m.hidden(torch.flatten(x, 1)).relu())),
]
NOT_PLAIN = [
    noisy_net,
    hooked,
    lambda: mlp().double(),
    lambda: nn.Sequential(nn.Linear(12, 9), nn.LeakyReLU(), nn.Linear(9, 3)),
    lambda: nn.Sequential(nn.Linear(12, 9), nn.Linear(9, 3)),
    lambda: nn.Sequential(nn.Linear(12, 3), nn.ReLU()),
    lambda: Own(lambda m, x: m.out(m.hidden(x).relu()) + x[:, :3]),
    lambda: Own(lambda m, x: m.out(m.hidden(x / 2).relu())),
    lambda: Own(lambda m, x: m.out(m.hidden(x if x.sum() > 0 else -x).relu())),
]


@pytest.mark.parametrize("make", PLAIN)
def test_anyones_relu_mlp_takes_the_kernels(make):
    model, data = make(), cases(shape=(3, 4))
    chain = chain_of(model, 0.8, data=data, temperature=0)
    assert chain.backend.name == bs.Ensemble(chain).backend_for(data.x).name == "sparse"
    torch.testing.assert_close(
        chain.values, chain_of(model, 0.8, data=data, temperature=0, backend="torch").values
    )


@pytest.mark.parametrize("make", NOT_PLAIN)
def test_anything_else_takes_torch_and_cannot_be_forced(make):
    chain = chain_of(make(), 0.8)
    assert chain.backend.name == bs.Ensemble(chain).backend_for(cases().x).name == "torch"
    with pytest.raises(ValueError, match="not possible"):
        chain_of(make(), backend="sparse")
    with pytest.raises(ValueError, match="not possible"):
        bs.Ensemble(chain).predict(cases().x, backend="sparse")


def test_dropout_frozen_weights_and_density_are_given_as_reasons():
    dropout = chain_of(nn.Sequential(nn.Linear(12, 9), nn.ReLU(), nn.Dropout(), nn.Linear(9, 3)), 0.8)
    assert (dropout.backend.name, bs.Ensemble(dropout).backend_for(cases().x).name) == ("torch", "sparse")
    frozen = mlp()
    frozen.layers[0].requires_grad_(False)
    assert str(chain_of(frozen).backend) == "torch (some parameters are frozen)"
    assert str(chain_of(mlp(), 0).backend) == "torch (100.0% of the parameters are active)"


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x: x.double(),
        lambda x: x.T.contiguous().T,
        lambda x: x.repeat_interleave(2, dim=1)[:, ::2],
        lambda x: x.clone().requires_grad_(),
        lambda x: x.numpy()[::-1].copy()[::-1],
        lambda x: np.broadcast_to(x.numpy(), x.shape),
        lambda x: x.tolist(),
    ],
)
def test_other_dtypes_and_strides_give_the_right_answer(disguise):
    data = cases()
    expected = chain_of(mlp(), backend="sparse")
    labels = data.y.repeat_interleave(2).to(torch.uint8)[::2]
    assert torch.equal(
        chain_of(mlp(), data=(disguise(data.x), labels), backend="sparse").values, expected.values
    )
    ensemble = bs.Ensemble(expected)
    assert torch.equal(ensemble.predict(disguise(data.x), backend="sparse"), ensemble.predict(data.x))


def with_value(value):
    x = cases().x
    x[7, 2] = value
    return x


BAD_INPUTS = [
    (cases().x[:, :11], r"\(50, 11\)"),
    (cases(shape=(13,)).x, r"\(50, 13\)"),
    (cases().x[:, 0], r"\(50,\)"),
    (cases().x.long(), "int64"),
    (with_value(torch.nan), "Case 7 holds NaN"),
    (with_value(torch.inf), "Case 7 holds NaN or infinity"),
]


@pytest.mark.parametrize("backend", ["auto", "sparse", "torch"])
@pytest.mark.parametrize(("x", "message"), BAD_INPUTS)
def test_bad_inputs_are_refused_on_every_path(backend, x, message):
    with pytest.raises(ValueError, match=message):
        chain_of(mlp(), data=(x, cases().y), backend=backend)
    with pytest.raises(ValueError, match=message):
        chain_of(mlp(), monitor=(x, cases().y), backend=backend)
    with pytest.raises(ValueError, match=message):
        bs.Ensemble(chain_of(mlp())).predict(x, backend=backend)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (cases().y + 1, "0..2"),
        (cases().y - 1, "start at 0"),
        (cases().y.float(), "whole"),
        (cases().y[1:], "one label"),
    ],
)
def test_bad_labels_are_refused(y, message):
    with pytest.raises(ValueError, match=message):
        chain_of(mlp(), data=(cases().x, y), backend="sparse")


def test_labels_changed_after_the_split_was_made_are_still_checked():
    data = cases()
    data.y[3] = 10**9
    with pytest.raises(ValueError, match="Labels run from"):
        chain_of(mlp(), data=data, backend="sparse")
