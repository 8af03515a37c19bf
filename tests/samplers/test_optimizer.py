import copy
import math

import pytest
import torch
from toys import cases, mlp

import bdlsparse as bs


@pytest.mark.parametrize("num_data", [100, 10_000])
@pytest.mark.parametrize("lr", [0.02, 0.005])
@pytest.mark.parametrize("temperature", [1.0, 0.1])
def test_recovers_the_exact_posterior_of_masked_linear_regression(num_data, lr, temperature):
    generator = torch.Generator().manual_seed(0)
    mixing = torch.eye(5) + 0.35 * torch.ones(5, 5).triu(1)  # correlated inputs, so covariances matter
    x = torch.randn(num_data, 5, generator=generator) @ mixing
    y = x @ torch.tensor([1.0, -2, 0.5, 3, -1]) + torch.randn(num_data, generator=generator)
    keep, prior_precision, chains = torch.tensor([True, False, True, True, False]), 30.0, 2_000
    kept = x[:, keep].double()
    covariance = torch.linalg.inv(kept.T @ kept + prior_precision * torch.eye(3))
    mean = covariance @ kept.T @ y.double()

    weights = torch.zeros(chains, 5, requires_grad=True)
    sampler = bs.SGHMC(
        [("w", weights)], lr, num_data=num_data, prior_precision=prior_precision, temperature=temperature,
        mask={"w": keep.expand(chains, 5)}, generator=generator,
    )  # fmt: skip
    gram, moment, draws = x.T @ x / num_data, x.T @ y / num_data, []
    for step in range(1_000):
        weights.grad = weights.detach() @ gram - moment  # of the mean of (y − xw)² / 2
        sampler.step()
        if step >= 400 and step % 50 == 0:
            draws.append(weights.detach().clone())
    draws = torch.cat(draws).double()

    assert (draws[:, ~keep] == 0).all()
    whitened = torch.linalg.solve(torch.linalg.cholesky(temperature * covariance), (draws[:, keep] - mean).T)
    assert whitened.mean(dim=1).abs().max() < 0.03
    assert (whitened.cov() - torch.eye(3)).abs().max() < 0.04
    assert sampler.kinetic_temperature() == pytest.approx(temperature / (1 - 0.1 / 2), rel=0.06)


def take_steps(model, optimizer, steps=20):
    data = cases()
    for _ in range(steps):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(data.x), data.y).backward()
        optimizer.step()
    return torch.nn.utils.parameters_to_vector(model.parameters())


def test_at_zero_temperature_it_is_sgd_with_momentum():
    ours, theirs = mlp(), mlp()
    sampler = bs.SGHMC(ours.parameters(), 0.05, friction=0.2, num_data=50, prior_precision=2, temperature=0)
    sgd = torch.optim.SGD(theirs.parameters(), 0.05, momentum=0.8, weight_decay=2 / 50)
    torch.testing.assert_close(take_steps(ours, sampler), take_steps(theirs, sgd))


def test_masked_weights_stay_exactly_zero_under_noise():
    model = mlp()
    mask = bs.random_global_mask(model, 0.7, seed=0)
    take_steps(model, bs.SGHMC(model.named_parameters(), num_data=50, mask=mask))
    for name, keep in mask.items():
        assert torch.equal(model.get_parameter(name) != 0, keep)


def test_its_state_survives_a_state_dict_and_a_deep_copy():
    def sampler_for(model, **options):
        return bs.SGHMC(model.named_parameters(), num_data=50, temperature=0, **options)

    model = mlp()
    sampler = sampler_for(model, mask=bs.random_global_mask(model, 0.5, seed=0))
    take_steps(model, sampler, 3)
    restored_model = copy.deepcopy(model)
    restored = sampler_for(restored_model)
    restored.load_state_dict(copy.deepcopy(sampler.state_dict()))
    copies = copy.deepcopy((model, sampler))
    expected = take_steps(model, sampler)
    assert torch.equal(take_steps(restored_model, restored), expected)
    assert torch.equal(take_steps(*copies), expected)


@pytest.mark.parametrize(
    "bad",
    [
        {"lr": 0},
        {"lr": "1e-3"},
        {"friction": 1.5},
        {"temperature": -1},
        {"prior_precision": math.nan},
        {"num_data": 0},
    ],
)
def test_a_bad_setting_is_named(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        bs.SGHMC(mlp().parameters(), **{"num_data": 5} | bad)


def test_a_mask_needs_named_parameters():
    model = mlp()
    with pytest.raises(ValueError, match="named_parameters"):
        bs.SGHMC(model.parameters(), num_data=5, mask=bs.random_global_mask(model, 0.5, seed=0))


def test_its_mask_outlasts_a_state_without_one_and_refuses_another():
    def sampler_in(seed, model):
        mask = None if seed is None else bs.random_global_mask(model, 0.5, seed=seed)
        return bs.SGHMC(model.named_parameters(), num_data=50, mask=mask)

    model = mlp()
    sampler = sampler_in(0, model)
    zeros = take_steps(model, sampler) == 0
    sampler.load_state_dict(sampler_in(None, mlp()).state_dict())
    with pytest.raises(ValueError, match="another mask"):
        sampler.load_state_dict(sampler_in(1, mlp()).state_dict())
    assert (take_steps(model, sampler) == 0).equal(zeros)
