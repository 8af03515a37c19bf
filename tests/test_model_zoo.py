"""Other people's models, each through mask, train, sample, save, load and predict."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune
from toys import cases, mlp

import bdlsparse as bs

DATA = cases(40)


class Net(nn.Module):
    def __init__(self, run, **parts):
        super().__init__()
        self.run, self.parts = run, nn.ModuleDict(parts)

    def forward(self, x):
        return self.run(x, **self.parts)


def steps(x):
    return x.view(len(x), 3, 4)


def tokens(x):
    return (x.abs() * 2).long().clamp(max=2)


def recurrent(kind, **options):
    rnn, head = kind(4, 8, batch_first=True, **options), nn.Linear(16 if options else 8, 3)
    return Net(lambda x, rnn, head: head(rnn(steps(x))[0][:, -1]), rnn=rnn, head=head)


def attention():
    encoder = nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)
    return Net(
        lambda x, encoder, head: head(encoder(steps(x)).mean(1)), encoder=encoder, head=nn.Linear(4, 3)
    )


def tied():
    words, head = nn.Embedding(3, 8), nn.Linear(8, 3)
    head.weight = words.weight
    return Net(lambda x, words, head: head(words(tokens(x)).mean(1)), words=words, head=head)


def wrapped(wrap):
    return lambda: nn.Sequential(wrap(nn.Linear(12, 9)), nn.Tanh(), nn.Linear(9, 3))


def embedding(**options):
    words = nn.Embedding(3, 8, **options)
    return Net(lambda x, words, head: head(words(tokens(x)).mean(1)), words=words, head=nn.Linear(8, 3))


class WithLambda(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner, self.head = nn.Linear(12, 9), nn.Linear(9, 3)
        self.features = lambda x: self.inner(x).tanh()

    def forward(self, x):
        return self.head(self.features(x))


WHOLLY_MASKED = {
    "lambda": WithLambda,
    "LSTM": lambda: recurrent(nn.LSTM, num_layers=2, bidirectional=True),
    "GRU": lambda: recurrent(nn.GRU),
    "cell": lambda: Net(lambda x, cell, head: head(cell(x)), cell=nn.GRUCell(12, 8), head=nn.Linear(8, 3)),
    "attention": attention,
    "convolution": lambda: Net(lambda x, conv: conv(steps(x)).mean(2), conv=nn.Conv1d(3, 3, 2)),
    "tied": tied,
    "used twice": lambda: nn.Sequential(
        twice := nn.Linear(12, 12), nn.ReLU(), twice, nn.ReLU(), nn.Linear(12, 3)
    ),
    "unused": lambda: Net(lambda x, used, idle: used(x), used=nn.Linear(12, 3), idle=nn.Linear(5, 5)),
    "DataParallel": lambda: nn.DataParallel(mlp(), device_ids=None),
    "log softmax": lambda: nn.Sequential(mlp(), nn.LogSoftmax(1)),
}
PARTLY_MASKED = {
    "words.weight": embedding,
    "parts.words": lambda: embedding(sparse=True),
    "original1": wrapped(parametrizations.weight_norm),
    "weight.original": wrapped(parametrizations.spectral_norm),
    "weight_v": wrapped(nn.utils.weight_norm),
    "weight_orig": wrapped(nn.utils.spectral_norm),
}
pytestmark = pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")


def check_whole_path(make, model, mask, path):
    options = {"mask": mask, "seed": 0, "batch_size": 16}
    bs.train_sgd(model, DATA, epochs=2, **options)
    chain = bs.sample_sghmc(model, DATA, burn_in=0, samples=2, lr=1e-3, **options)
    bs.Ensemble(chain).save(path)
    expected = 0
    for sample in range(2):
        model.load_state_dict(chain.state_dict(sample))
        assert not any(model.get_parameter(name)[~keep].any() for name, keep in mask.items())
        expected += model.eval()(DATA.x).softmax(dim=1).detach() / 2
    assert not chain.values[0].equal(chain.values[1])
    torch.testing.assert_close(bs.Ensemble.load(path, make()).predict(DATA.x), expected)


@pytest.mark.filterwarnings("error:The mask leaves out")
@pytest.mark.parametrize("name", WHOLLY_MASKED)
def test_the_reported_sparsity_is_that_of_all_weights(name, tmp_path):
    model = WHOLLY_MASKED[name]().cpu()
    mask = bs.random_layerwise_mask(model, 0.5, seed=0)
    assert {*mask} == {name for name, parameter in model.named_parameters() if parameter.ndim > 1}
    check_whole_path(WHOLLY_MASKED[name], model, mask, tmp_path / "saved")


@pytest.mark.parametrize("left_out", PARTLY_MASKED)
def test_weights_that_are_left_out_are_named_with_the_true_share(left_out, tmp_path):
    model = PARTLY_MASKED[left_out]()
    with pytest.warns(
        UserWarning, match=f"leaves out .*{left_out}.* covers {50 if 'words' in left_out else 20}.0%"
    ):
        mask = bs.random_layerwise_mask(model, 0.5, seed=0)
    check_whole_path(PARTLY_MASKED[left_out], model, mask, tmp_path / "saved")


def test_a_layer_behind_a_lambda_is_sampled_and_one_that_the_model_does_not_own_is_reported():
    chain = bs.sample_sghmc(WithLambda(), DATA, burn_in=0, samples=2, seed=0)
    assert (chain.values[0] != chain.values[1]).all()
    outside = nn.Linear(12, 9)
    with pytest.warns(UserWarning, match="not among its parameters"):
        bs.train_sgd(Net(lambda x, head: head(outside(x)), head=nn.Linear(9, 3)), DATA, epochs=1)


NO_LOGITS = {
    "one logit": lambda: nn.Linear(12, 1),
    "Remove its last softmax": lambda: nn.Sequential(mlp(), nn.Softmax(1)),
    "gave a dict": lambda: Net(lambda x, net: {"scores": net(x)}, net=mlp()),
    "gave a tuple": lambda: Net(lambda x, net: (net(x), x), net=mlp()),
    r"gave \(2, 1, 3\)": lambda: Net(lambda x, net: net(x)[:, None], net=mlp()),
}


@pytest.mark.parametrize("message", NO_LOGITS)
def test_training_and_predicting_refuse_the_same_outputs(message):
    model = NO_LOGITS[message]()
    mask = bs.random_layerwise_mask(model, 0.7, seed=0)
    with pytest.raises(ValueError, match=message):
        bs.train_sgd(model, DATA, mask=mask)
    state = model.state_dict() | {
        name: model.get_parameter(name).detach() * keep for name, keep in mask.items()
    }
    posterior = bs.Ensemble(bs.Chain.from_state_dicts(model, [state], mask))
    for predict in (posterior.predict, posterior.predict_samples, posterior.uncertainty):
        with pytest.raises(ValueError, match=message):
            predict(DATA.x)


def test_logits_that_happen_to_sum_to_one_are_logits():
    model = nn.Linear(12, 2)
    state = {"weight": torch.zeros(2, 12), "bias": torch.tensor([0.25, 0.75])}
    probs = bs.Ensemble(bs.Chain.from_state_dicts(model, [state])).predict(DATA.x, backend="torch")
    torch.testing.assert_close(probs[0], state["bias"].softmax(0))


@pytest.mark.parametrize(
    ("freeze", "stays"),
    [
        (lambda model, norm: norm.eval(), True),
        (lambda model, norm: (model.eval(), norm.requires_grad_(False)), True),
        (lambda model, norm: model.eval(), False),
    ],
)
def test_batch_norm_that_was_frozen_keeps_its_statistics(freeze, stays):
    model = bs.ResNet20(3, seed=0)
    freeze(model, model.stem.norm)
    bs.train_sgd(model, cases(4, (3, 8, 8)), epochs=1, seed=0)
    assert model.stem.norm.running_mean.any() != stays
    assert model.blocks[0].first.norm.running_mean.any()


def test_many_bfloat16_samples_average_to_one_of_them():
    model = mlp().bfloat16()
    one, many = (
        bs.Ensemble(
            bs.Chain.from_state_dicts(model, [copy.deepcopy(model.state_dict()) for _ in range(count)])
        )
        for count in (1, 400)
    )
    torch.testing.assert_close(many.predict(DATA.x), one.predict(DATA.x), atol=1e-4, rtol=0)


@pytest.mark.parametrize("backend", ["sparse", "torch"])
def test_a_file_fits_a_model_whose_parameters_are_in_another_order(tmp_path, backend):
    model = mlp()
    prune.remove(prune.l1_unstructured(model.layers[0], "weight", 0.5), "weight")
    chains = [bs.sample_sghmc(each, DATA, burn_in=0, samples=2, seed=0) for each in (model, mlp())]
    posterior, expected = bs.Ensemble(chains), sum(bs.Ensemble(c).predict(DATA.x) for c in chains) / 2
    posterior.save(tmp_path / "saved")
    for given in (mlp(), None):
        loaded = bs.Ensemble.load(tmp_path / "saved", given)
        torch.testing.assert_close(loaded.predict(DATA.x, backend=backend), expected)
