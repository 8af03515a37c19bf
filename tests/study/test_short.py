"""What the `short` profile adds to a study: its starts, rates and control, and the networks that are kept."""

from dataclasses import replace
from types import SimpleNamespace

import pandas as pd
import pytest
import torch
from toys import ROOT, cases, tiny_study

import bdlsparse as bs
from bdlsparse.cli import main
from bdlsparse.study import Study, get_profile, verification
from bdlsparse.study.execution.cache import Cache
from bdlsparse.study.execution.networks import files_in, save_network
from bdlsparse.study.provenance import device_of, hardware

IMAGES = bs.Data(cases(8, (3, 32, 32), 10), cases(4, (3, 32, 32), 10), tuple("0123456789"))


def test_a_chain_starts_from_the_pruned_level_at_the_rate_of_its_temperature(tmp_path):
    profile = replace(get_profile("short", "cifar10"), cold_lr=0.123)
    study = Study("cifar10", profile, data=IMAGES, cache_dir=tmp_path)
    level = study.sgd("IPR", 4)
    warm, cold = (study.sghmc(level, temperature) for temperature in (1, "1/N"))
    assert warm.parent == cold.parent == level
    assert (warm.settings.lr, cold.settings.lr) == (profile.sghmc.lr, 0.123)


def test_a_control_has_its_rivals_epochs_and_its_own_start(tmp_path):
    study = tiny_study(tmp_path)
    study = tiny_study(tmp_path, profile=replace(study.profile, retrain=False))
    dense, pruned, random = study.sgd("Full"), study.sgd("IPR", 2), study.sgd("RLM(F)", 2)
    controls = study.evaluate([study.control(start) for start in (dense, pruned, random)])
    rivals = study.evaluate([study.sghmc(dense), study.sghmc(pruned), pruned])
    assert controls["train_epochs"].equals(rivals["train_epochs"])
    assert set(controls["inference"]) == {"OPT-long"}
    for start in (pruned, random):
        torch.testing.assert_close(study.mask(study.control(start)), study.mask(start))
    with pytest.raises(TypeError, match="study.sgd"):
        study.control(study.sghmc(dense))


def test_kept_networks_spare_another_cache_its_training(tmp_path, epochs_run, capsys):
    study, folder = tiny_study(tmp_path / "first"), tmp_path / "networks"
    level = study.sgd("IPR", 1)
    expected = study.evaluate([level, study.sghmc(level.parent)]).drop(columns="predict_seconds")
    for run in level.lineage():
        save_network(Cache(tmp_path / "first"), run, study.data, folder / f"{run.rounds}.safetensors")
    for said in ("2 networks added, 0 already", "0 networks added, 2 already"):
        assert main(["cache", "--cache-dir", str(tmp_path / "second"), "--add", str(folder)]) == 0
        assert said in capsys.readouterr().out
    epochs_run.clear()
    again = tiny_study(tmp_path / "second").evaluate([level, study.sghmc(level.parent)])
    assert "SGD" not in epochs_run
    pd.testing.assert_series_equal(again.loc[0, expected.columns], expected.loc[0])
    assert again["nll"].equals(expected["nll"])

    bs.Ensemble.load(folder / "1.safetensors").save(folder / "plain.safetensors")
    for wrong, cause in ((folder, "names no run"), (tmp_path, "no networks in")):
        assert main(["cache", "--cache-dir", str(tmp_path / "third"), "--add", str(wrong)]) == 1
        assert cause in capsys.readouterr().err


def test_the_networks_in_the_checkout_are_whole_and_small(tmp_path):
    paths = sorted((ROOT / "networks").glob("*.safetensors"))
    assert 0 < sum(path.stat().st_size for path in files_in(ROOT / "networks")) < 30e6
    assert main(["cache", "--cache-dir", str(tmp_path), "--add", str(ROOT / "networks")]) == 0
    for path in paths:
        network = bs.Ensemble.load(path)
        assert path.name.startswith(f"cifar{len(network.classes)}-")
        profile = get_profile("paper" if "-paper-" in path.name else "short", "cifar10")
        assert len(network.chains[0].trace) == profile.sgd.epochs


@pytest.mark.parametrize("workers_have_one", [True, False])
def test_with_a_scheduler_the_workers_gpu_counts_and_not_the_clients(tmp_path, monkeypatch, workers_have_one):
    class Client:
        def submit(self, function, **_):
            monkeypatch.setattr(torch.cuda, "is_available", lambda: workers_have_one)
            return SimpleNamespace(result=function)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: not workers_have_one)
    study = Study("cifar10", "smoke", data=IMAGES, cache_dir=tmp_path, scheduler=Client())
    assert (study.device, study.sgd().setup.device) == ("cpu", "cuda" if workers_have_one else "cpu")


def test_verify_takes_the_device_of_the_row(tmp_path, monkeypatch, subset):
    row = bs.recorded_results().query("dataset == 'cifar10'").iloc[0].copy()
    assert [device_of(name) for name in (hardware(), "Tesla T4", "NVIDIA H100 80GB HBM3")] == [
        "cpu",
        "cuda",
        "cuda",
    ]

    def stop(*_, device, **__):
        raise InterruptedError(device)

    monkeypatch.setattr(verification, "Study", stop)
    monkeypatch.setattr("bdlsparse.study.Profile.load", lambda *_: replace(subset, train=subset.test))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    with pytest.raises(InterruptedError, match="cpu"):
        verification.recompute(row, None, tmp_path)
    row["hardware"] = "Tesla T4"
    with pytest.raises(InterruptedError, match="cuda"):
        verification.recompute(row, None, tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    with pytest.raises(ValueError, match="computed on a GPU"):
        verification.recompute(row, None, tmp_path)
