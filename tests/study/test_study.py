import errno
import os
import shutil
from dataclasses import fields, replace

import numpy as np
import pytest
import torch
from toys import FIXTURES, cases, python, tiny_study

import bdlsparse as bs
from bdlsparse.method.training.trajectory import Trajectory
from bdlsparse.study import DivergenceWarning, Study, get_profile
from bdlsparse.study.execution.cache import DamagedCacheWarning
from bdlsparse.study.execution.worker import Worker, prediction_key
from bdlsparse.study.methods import PAPERS_METHODS


def test_ladders_starts_and_chains_are_each_computed_once(tmp_path, epochs_run):
    study = tiny_study(tmp_path)
    starts = [study.sgd("RLM(IPR)", 2, draw=draw) for draw in range(2)]
    ensembles = [
        [study.sghmc(start, t, samples=4 // n) for start in starts[:n]] for t in (1, "1/N") for n in (1, 2)
    ]
    first = study.evaluate([study.sgd("IP", 1), *ensembles])
    assert epochs_run.count("SGD") == 2 * (1 + 1 + 2 + 2)  # dense, IP, IPR's two rounds, the two starts
    assert epochs_run.count("SGHMC") == 2 * ((2 + 4) + (2 + 2))
    assert first["train_epochs"].tolist()[:3] == [4, 8 + 6, 10 + 2 * 4]  # RLM(IPR) pays for the pruning
    epochs_run.clear()
    assert tiny_study(tmp_path).evaluate([study.sgd("IP", 1), *ensembles]).equals(first)
    assert not epochs_run


@pytest.mark.parametrize(("schedule", "extra_epochs"), [("constant", 2), ("cosine", 6)])
def test_a_longer_chain_continues_a_shorter_one_where_the_schedule_allows(
    tmp_path, epochs_run, schedule, extra_epochs
):
    study, fresh = (
        tiny_study(tmp_path / "a", schedule=schedule),
        tiny_study(tmp_path / "b", schedule=schedule),
    )
    start = study.sgd("RGM", 4)
    short = study.chain(study.sghmc(start, samples=2))
    epochs_run.clear()
    long = study.chain(study.sghmc(start))
    assert len(epochs_run) == extra_epochs
    assert torch.equal(long.values, fresh.chain(fresh.sghmc(start)).values)
    assert torch.equal(short.values, fresh.chain(fresh.sghmc(start, samples=2)).values)


def test_every_setting_the_seed_and_the_data_change_a_runs_name(tmp_path):
    def key(temperature=1, **options):
        study = tiny_study(tmp_path, **options)
        return study.sghmc(study.sgd("IP", 2), temperature).key

    study = tiny_study(tmp_path)
    profile, other_data = study.profile, replace(study.data, train=cases(200, (1, 28, 28), 10, seed=9))
    keys = [key(), key(0.5), key(seed=1), key(data=other_data), key(profile=replace(profile, fraction=0.3))]
    for part in ("sgd", "sghmc"):
        settings = getattr(profile, part)
        for name in {field.name for field in fields(settings)} - {"samples", "temperature", "cycles"}:
            value = getattr(settings, name)
            if (part, name) == ("sgd", "schedule"):
                settings = replace(settings, milestones=None)
                keys.append(key(profile=replace(profile, sgd=settings)))
                keys.append(key(profile=replace(profile, sgd=replace(settings, schedule="one-cycle"))))
                settings = profile.sgd
                continue
            other = {"schedule": "cosine", "milestones": (7,), "batch_norm": "fitted"}.get(name) or (
                value * 2 if isinstance(value, int) else value / 2
            )
            keys.append(key(profile=replace(profile, **{part: replace(settings, **{name: other})})))
    assert len(set(keys)) == len(keys)
    assert key("1.0") == key(1) == key(profile=replace(profile, name="renamed"))


def test_all_methods_keep_equally_many_weights_and_rlm_copies_the_layer_rates(tmp_path):
    study = tiny_study(tmp_path)
    masks = {method: study.chain(study.sgd(method, 3)).mask for method in PAPERS_METHODS[1:]}
    assert len({bs.mask_sparsity(mask) for mask in masks.values()}) == 1
    for method in ("IP", "IPR"):
        assert bs.layer_sparsities(masks[f"RLM({method})"]) == bs.layer_sparsities(masks[method])
    other_draw = study.chain(study.sgd("RGM", 3, draw=1)).mask
    assert not torch.equal(other_draw["layers.0.weight"], masks["RGM"]["layers.0.weight"])


def test_a_studys_ipr_rewinds_to_the_dense_runs_start_and_its_ip_does_not(tmp_path):
    study = tiny_study(tmp_path)
    worker = Worker(study._cache, "cpu", 60, study.data)
    initial, rewound, kept = (
        worker.model_and_mask(study.sgd(*run))[0] for run in (("Full", 0), ("IPR", 2), ("IP", 2))
    )
    torch.testing.assert_close(rewound.state_dict(), initial.state_dict(), rtol=0, atol=0)
    torch.testing.assert_close(
        kept.state_dict(), study.chain(study.sgd("IP", 1)).state_dict(), rtol=0, atol=0
    )


def test_resnet20_runs_through_a_study(tmp_path):
    train = replace(cases(8, (3, 32, 32), 10), crop_fill=(0.0,) * 3)
    data = bs.Data(train, cases(20, (3, 32, 32), 10), tuple("0123456789"))
    study = Study("cifar10", "smoke", cache_dir=tmp_path, data=data, workers=1, device="cpu")
    chain = study.sghmc(study.sgd("IPR", 2), "1/N", samples=2)
    row = study.evaluate([chain]).iloc[0]
    assert row["nll"] == pytest.approx(
        study.ensemble(chain)
        .predict(data.test.x, backend="torch")
        .log()[range(20), data.test.y]
        .mean()
        .neg()
        .item(),
        rel=1e-3,
    )


def test_a_truncated_file_is_set_aside_and_computed_again(tmp_path):
    study = tiny_study(tmp_path)
    run = study.sghmc(study.sgd("RGM", 4))
    before = study.evaluate([run])[["accuracy", "nll", "ece"]]
    paths = list(tmp_path.glob("*/*.safetensors"))
    for path in paths:
        os.truncate(path, path.stat().st_size - 1)
    with pytest.warns(DamagedCacheWarning):
        assert study.evaluate([run])[list(before)].equals(before)
    assert len(list((tmp_path / "damaged").iterdir())) == len(paths) == 3


def test_a_full_disk_is_named_and_what_was_finished_stays(tmp_path, monkeypatch, epochs_run):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    study = tiny_study(tmp_path)
    study.compute([study.sgd("IP", 1)])
    with monkeypatch.context() as full:
        full.setattr(os, "fsync", no_space)
        with pytest.raises(OSError, match="disk is full"):
            study.compute([study.sgd("IP", 2)])
    epochs_run.clear()
    study.compute([study.sgd("IP", 2)])
    assert len(epochs_run) == 2


def test_one_diverged_chain_is_reported_and_the_others_are_kept(tmp_path):
    study = tiny_study(tmp_path)
    sound, lost = study.sghmc(study.sgd("RGM", 4)), study.sghmc(study.sgd("RGM", 4, draw=1), temperature=1e30)
    with pytest.warns(DivergenceWarning, match="RGM-SGHMC.*diverged in epoch 1"):
        rows = study.evaluate([[sound, lost], sound, lost])
    assert rows["diverged"].tolist() == [1, 0, 1]
    assert rows["nll"][0] == rows["nll"][1]
    assert rows["nll"].isna().tolist() == [False, False, True]


def test_a_late_divergence_does_not_cost_the_shorter_chain(tmp_path, monkeypatch):
    advance = Trajectory.advance

    def fail_late(trajectory):
        if len(trajectory.history) == 5:
            raise bs.DivergenceError("late")
        advance(trajectory)

    monkeypatch.setattr(Trajectory, "advance", fail_late)
    study = tiny_study(tmp_path)
    with pytest.warns(DivergenceWarning):
        rows = study.evaluate([study.sghmc(study.sgd("RGM", 4), samples=samples) for samples in (4, 2)])
    assert rows["diverged"].tolist() == [1, 0]


def fixture_study(cache_dir):
    x = (torch.arange(40 * 784).view(40, 1, 28, 28) * 7 % 13 - 6) / 4
    split = bs.Split(x, torch.arange(40) % 10)
    study = tiny_study(cache_dir, data=bs.Data(split, split, tuple("0123456789")))
    return study, study.sghmc(study.sgd("RLM(F)", 12), samples=1)


def test_a_thinned_run_of_cache_format_2_is_found_and_can_be_continued(tmp_path, epochs_run):
    study, run = fixture_study(shutil.copytree(FIXTURES / "cache-2", tmp_path / "cache"))
    chain = study.chain(study.sghmc(run.parent, samples=3, thin=2))
    assert (chain.sample_epochs, epochs_run) == ([4, 6, 8], ["SGHMC"] * 2)
    assert study._cache.read_prediction(prediction_key([run.parent]))[0].shape == (40, 10)
    assert study._cache.read_data(run.setup.data).fingerprint() == study.data.fingerprint()


def test_a_run_of_cache_format_3_is_found(tmp_path, epochs_run):
    study, run = fixture_study(shutil.copytree(FIXTURES / "cache-3", tmp_path / "cache"))
    assert study.chain(run.parent).sparsity == pytest.approx(run.sparsity, abs=1e-4)
    assert not epochs_run


def test_a_format_1_cache_is_still_found_and_can_be_continued(tmp_path, epochs_run):
    study, run = fixture_study(shutil.copytree(FIXTURES / "cache-1", tmp_path / "cache"))
    row = study.evaluate([run]).iloc[0]
    assert not epochs_run
    assert row["nll"] == pytest.approx(
        bs.nll(study.ensemble(run).predict(study.data.test.x), study.data.test.y)
    )
    assert len(study.chain(study.sghmc(run.parent, samples=2))) == 2
    assert len(epochs_run) == 1
    assert study._cache.read_data(run.setup.data).fingerprint() == study.data.fingerprint()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"profile": "quik"}, "Unknown profile 'quik'. Did you mean 'quick'"),
        ({"dataset": "mnist"}, "Unknown data set 'mnist'"),
        ({"profile": "reduced"}, "reduced profile is for CIFAR"),
        ({"seed": "one"}, "seed must be a number"),
        ({"workers": 0}, "workers must be"),
        ({"device": "gpu"}, "Unknown device"),
    ],
)
def test_bad_arguments_get_a_clear_error(arguments, message):
    with pytest.raises(ValueError, match=message):
        Study(**arguments)


@pytest.mark.parametrize("profile", ["smoke", "quick", "reduced", "short", "paper"])
def test_every_profile_reaches_the_papers_levels(profile):
    profile = get_profile(profile, "cifar10")
    assert [1 - (1 - profile.fraction) ** r for r in profile.rounds] == pytest.approx(
        [0.832, 0.893, 0.956], abs=5e-4
    )


def test_the_package_and_the_study_import_without_the_books_tools_or_pyro():
    code = """import sys
sys.modules.update(dict.fromkeys("pyro papermill jupyter_book IPython seaborn numba distributed".split()))
import bdlsparse, bdlsparse.study, bdlsparse.cli
print(len(bdlsparse.recorded_results().columns) > 0)"""
    assert python(code).strip() == "True"


def test_the_alternatives_match_the_papers_methods_in_size(tmp_path):
    study = tiny_study(tmp_path)
    pruned, one_shot, further, rates, narrow = (
        study.chain(study.sgd(method, 5)) for method in ("IP", "One-shot", "RLM+IP", "ER", "Narrow")
    )
    assert pruned.sparsity == one_shot.sparsity == further.sparsity == rates.sparsity
    assert narrow.sparsity == 0
    assert narrow.support.size == pytest.approx(pruned.support.size, rel=0.02)
    assert study.chain(study.sghmc(study.sgd("Narrow", 5))).support.size == narrow.support.size

    random = study.mask(study.sgd("RLM(F)", 4))
    assert all((keep <= random[name]).all() for name, keep in further.mask.items())
    dense = study.chain(study.sgd()).state_dict()
    kept, removed = (
        torch.cat([dense[name][keep == wanted].abs() for name, keep in one_shot.mask.items()])
        for wanted in (True, False)
    )
    assert kept.min() >= removed.max()


def test_cifar_in_any_order_is_the_same_study_and_a_part_is_not_the_papers_scale(tmp_path):
    x = np.random.default_rng(0).integers(256, size=(40, 32, 32, 3), dtype=np.uint8)
    y = np.arange(40) % 10
    for name, step in (("forward", 1), ("backward", -1)):
        np.savez(tmp_path / name, x_train=x[::step], y_train=y[::step], x_test=x[::step], y_test=y[::step])
    forward, backward = (
        Study("cifar10", "smoke", data_dir=tmp_path / f"{name}.npz", cache_dir=tmp_path, precision=precision)
        for name, precision in (("forward", "float32"), ("backward", "bfloat16"))
    )
    assert forward.data.fingerprint() == backward.data.fingerprint()
    assert forward.sgd().key != backward.sgd().key
    assert forward.describe(forward.sgd()).items() >= {"source": "npz", "train_cases": 32}.items()
    with pytest.raises(ValueError, match="needs all 50,000 .* has 40"):
        Study("cifar10", "paper", data_dir=tmp_path / "forward.npz")


def test_a_pool_shares_the_samples_among_masks_of_their_own(tmp_path):
    study = tiny_study(tmp_path)
    budget, pool = study.profile.sghmc.samples, study.pool("RGM", 1, 2, "1/N", friction=0.2)
    starts = [study.sgd("RGM", 1, draw=draw) for draw in (0, 1)]
    assert pool == [study.sghmc(start, "1/N", samples=budget // 2, friction=0.2) for start in starts]
    with pytest.raises(ValueError, match="cannot share"):
        study.pool("RGM", 1, budget + 1)
