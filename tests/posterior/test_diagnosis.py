"""The verdict on chains whose faults are planted."""

import math
import re
from dataclasses import replace

import pytest
import torch
from toys import cases, chain_of, mlp

import bdlsparse as bs


def linear_chain(slopes, mask=None):
    model = bs.MLP([1, 1])
    states = [
        {"layers.0.weight": slope.view(1, 1).clone(), "layers.0.bias": torch.zeros(1)} for slope in slopes
    ]
    return bs.Chain.from_state_dicts(model, states, mask, noise=[1] * len(states))


DRAWS = torch.randn(2, 100, generator=torch.Generator().manual_seed(0))
OTHER_MASK = {"layers.0.bias": torch.tensor([False])}


@pytest.mark.parametrize(
    ("chains", "expected"),
    [
        ([linear_chain(DRAWS[0]), linear_chain(DRAWS[1, :60])], "No problem was found.$"),
        (
            [linear_chain(DRAWS[0]), linear_chain(DRAWS[1] + 3, OTHER_MASK)],
            "No problem.*\nNo mask has a second",
        ),
        ([linear_chain(DRAWS[0] + torch.linspace(0, 5, 100))], "still moving. Raise burn_in"),
        ([linear_chain(DRAWS[0]), linear_chain(DRAWS[1] + 3)], "Chains in one mask disagree"),
        ([linear_chain(DRAWS[0, :8].repeat_interleave(12))], "worth about .* Raise thin"),
        (
            [linear_chain(DRAWS[0, :n]) for n in (12, 14, 14)],
            "2 of the 3 chains repeat.*\n(.*\n)*No mask has a second",
        ),
        ([replace(linear_chain(torch.ones(20)), report={"acceptance": 0})], "alike. Lower step_size"),
        ([linear_chain(torch.ones(20))], "all predict alike"),
        ([linear_chain(DRAWS[0, :5])], "^A chain of 5 samples is too short"),
    ],
)
def test_a_planted_fault_is_named(chains, expected):
    assert re.search(expected, str(bs.Ensemble(chains).diagnose(torch.ones(3, 1))))


def test_the_figures_are_those_of_the_likeliest_class():
    ensemble, x = bs.Ensemble(chain_of(mlp(), samples=20)), cases(9).x
    draws = ensemble.predict_samples(x)[None, :, range(9), ensemble.predict(x).argmax(dim=1)]
    found = ensemble.diagnose(x)
    assert (found.rhat, found.ess) == pytest.approx([float(of(draws).median()) for of in (bs.rhat, bs.ess)])
    assert math.isnan(bs.Ensemble(ensemble.chains[0][0]).diagnose(x).rhat)
