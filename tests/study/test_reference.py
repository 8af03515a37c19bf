import pytest
import torch

import bdlsparse as bs
from bdlsparse.method.data.published import DEBIAN_FMNIST
from bdlsparse.study import Reference, Study, measures, recorded_table, reference_posterior


@pytest.fixture(scope="module")
def reference():
    return reference_posterior("RLM(F)")


def test_a_row_gives_back_its_problem_and_the_mean_of_all_samples():
    study, images = Study("fmnist", "smoke"), torch.tensor([3, 1, 4])
    mask = bs.random_layerwise_mask(bs.MLP200(), 0.9, seed=0)
    hmc = {"mask": mask, "warmup": 0, "samples": 2, "max_steps": 5, "length": 0.004, "prior_precision": 7}
    chains = [bs.sample_hmc(bs.MLP200(seed=seed), study.data.train, seed=seed, **hmc) for seed in range(4)]
    rows = measures.reference(study, chains, "mine", images)
    found, test = reference_posterior("mine", rows), study.data.test
    assert all(found.mask[name].equal(keep) for name, keep in mask.items())
    assert (found.prior_precision, found.load().train.x.equal(study.data.train.x[images])) == (7, True)
    assert found.score(bs.Ensemble(chains).predict(test.x))["total_variation"] < 2e-4
    assert found.variances == pytest.approx(
        bs.Ensemble(chains).predict_samples(test.x).var(0, correction=0), abs=6e-4
    )
    half = found.score(bs.Ensemble(chains[:2]).predict(test.x))["total_variation"]
    assert 2 * half == pytest.approx(rows["between_pools"][0], abs=3e-4)


def test_the_variance_tells_samples_that_disagree_too_little():
    noise = torch.randn(400, 50, 10, generator=torch.Generator().manual_seed(0))
    samples = (noise * torch.linspace(0.1, 2, 50)[:, None]).softmax(dim=2).double()
    mean = samples.mean(dim=0)
    variances = torch.tensor(samples.numpy().var(axis=0, ddof=1))
    reference = Reference("smoke", torch.arange(0), {}, 1, torch.stack([mean, mean]), variances)
    found = reference.score(mean + (samples - mean) / 2)
    wanted = {"total_variation": 0, "agreement": 1, "variance_ratio": 0.25, "variance_correlation": 1}
    assert found == pytest.approx(wanted, abs=1e-6)


def test_a_certain_guess_is_as_far_off_as_the_reference_doubts_it(reference):
    confidence, guess = reference.probabilities.max(dim=1)
    found = reference.score(torch.eye(10)[guess].numpy())
    assert found == pytest.approx({"total_variation": 1 - confidence.mean().item(), "agreement": 1}, abs=1e-4)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda probs: probs[:100], r"shaped \(10000, 10\)"),
        (torch.log, "softmax"),
        (lambda probs: probs * 100, "sum to 1"),
        (lambda probs: probs / 0, "no probabilities"),
    ],
)
def test_what_is_no_prediction_of_the_test_set_is_refused(reference, spoil, message):
    with pytest.raises(ValueError, match=message):
        reference.score(spoil(reference.probabilities))


@pytest.mark.skipif(not DEBIAN_FMNIST.exists(), reason="the full Fashion-MNIST is not installed")
def test_the_shipped_problem_is_the_one_that_was_sampled(reference):
    data, row = reference.load(), recorded_table("reference").set_index("method").loc["RLM(F)"]
    assert data.fingerprint().startswith(row["data"])
    assert bs.accuracy(reference.probabilities, data.test.y) == pytest.approx(row["accuracy"], abs=5e-4)
    assert bs.mask_sparsity(reference.mask) == pytest.approx(row["sparsity"])
