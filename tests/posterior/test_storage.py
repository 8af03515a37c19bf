import errno
import json
import os

import pytest
import safetensors.torch
import torch
from toys import FIXTURES, cases, chain_of, mlp, noisy_net, python

import bdlsparse as bs


@pytest.fixture
def saved(tmp_path):
    path = tmp_path / "posterior.safetensors"
    bs.Ensemble([chain_of(mlp()), chain_of(mlp(), seed=1)]).save(path)
    return path


def rewrite(path, change):
    with safetensors.safe_open(path, "pt") as file:
        metadata = file.metadata()
    tensors, header = safetensors.torch.load(path.read_bytes()), json.loads(metadata["header"])
    change(tensors, header, metadata)
    path.write_bytes(safetensors.torch.save(tensors, metadata | {"header": json.dumps(header)}))


def test_a_95_percent_chain_is_small_and_predicts_the_same_in_a_new_process(tmp_path, subset):
    chain = chain_of(bs.MLP200(seed=0), 0.95, samples=50, burn_in=50, data=subset.train.balanced_subset(20))
    ensemble, path = bs.Ensemble([chain]), tmp_path / "posterior.safetensors"
    ensemble.save(path)
    assert path.stat().st_size < 2.1e6
    code = """import sys, bdlsparse as bs
print(bs.Ensemble.load(sys.argv[1]).predict(bs.load_data("fmnist-subset").test.x[:30]).tolist())"""
    assert json.loads(python(code, path)) == ensemble.predict(subset.test.x[:30]).tolist()


def test_each_resnet_sample_keeps_its_batch_norm_statistics(tmp_path):
    chain = chain_of(bs.ResNet20(3, seed=0), 0.9, samples=2, data=cases(4, (3, 32, 32)))
    bs.Ensemble([chain, chain]).save(tmp_path / "resnet")
    loaded = bs.Ensemble.load(tmp_path / "resnet").chains[1]
    for sample in range(2):
        torch.testing.assert_close(loaded.state_dict(sample), chain.state_dict(sample), rtol=0, atol=0)
    assert loaded.trace.equals(chain.trace)


def test_your_own_architecture_is_passed_in(tmp_path):
    ensemble, path = bs.Ensemble(chain_of(noisy_net())), tmp_path / "own"
    ensemble.save(path)
    assert torch.equal(bs.Ensemble.load(path, noisy_net()).predict(cases().x), ensemble.predict(cases().x))
    with pytest.raises(bs.FileFormatError, match="your own Sequential.*model="):
        bs.Ensemble.load(path)
    with pytest.raises(bs.FileFormatError, match="does not fit the model"):
        bs.Ensemble.load(path, mlp())


def test_format_1_still_opens():
    expected = json.loads((FIXTURES / "ensemble-1.json").read_text())
    probs = bs.Ensemble.load(FIXTURES / "ensemble-1.safetensors").predict(expected["x"])
    torch.testing.assert_close(probs, torch.tensor(expected["probs"]))


COLUMNS, COUNTS = "mask0/layers.0.weight/columns", "mask0/layers.0.weight/counts"
DAMAGE = {
    "out of range": lambda t, h, m: t[COLUMNS].fill_(12),
    "repeated or unsorted": lambda t, h, m: t[COLUMNS].fill_(3),
    "do not add up": lambda t, h, m: t[COUNTS].add_(1),
    "another mask": lambda t, h, m: t.update({"chain0/values": t["chain0/values"][:, 1:].clone()}),
    "non-finite": lambda t, h, m: t["chain1/values"].fill_(torch.nan),
    "float64": lambda t, h, m: t.update({"chain0/values": t["chain0/values"].double()}),
    "no samples": lambda t, h, m: t.update({"chain0/values": t["chain0/values"][:0]}),
    "chain1/trace": lambda t, h, m: t.pop("chain1/trace"),
    "architecture is absurdly large": lambda t, h, m: h["architecture"].update(widths=[10**12, 3]),
    "layers are absurdly large": lambda t, h, m: h["architecture"].update(widths=[10**7, 10**7]),
    "does not fit": lambda t, h, m: h["shapes"].update({"layers.0.weight": [10**9, 10**9]}),
    "Unknown architecture": lambda t, h, m: h["architecture"].update(name="os.system"),
    "inconsistent": lambda t, h, m: h["chains"][0].update(mask=7),
    "version 4.*Upgrade": lambda t, h, m: m.update(version="4", checksums="4:"),
    "class names": lambda t, h, m: h["notes"].update(classes=[1, 2, 3]),
    "standardisation is malformed": lambda t, h, m: h["notes"].update(
        preprocessing={"kind": "array", "shape": [12], "mean": [0], "deviation": [0], "largest": 1}
    ),
    "not a bdlsparse ensemble": lambda t, h, m: m.pop("format"),
}


@pytest.mark.parametrize("message", DAMAGE)
def test_an_inconsistent_file_is_refused_by_name(saved, message):
    rewrite(saved, DAMAGE[message])
    with pytest.raises(bs.FileFormatError, match=f"posterior.safetensors.*{message}"):
        bs.Ensemble.load(saved)


def test_truncated_and_foreign_files_are_refused_by_name(saved):
    whole = saved.read_bytes()
    torch.save(mlp().state_dict(), saved)
    for content in (saved.read_bytes(), b"", whole[:7], whole[:200], whole[:-1], b"\xff" * 64):
        saved.write_bytes(content)
        with pytest.raises(bs.FileFormatError, match=r"posterior\.safetensors is truncated"):
            bs.Ensemble.load(saved)


def test_a_full_disk_is_named_and_spares_the_old_file(saved, monkeypatch):
    def no_space(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before, ensemble = saved.read_bytes(), bs.Ensemble(chain_of(mlp(), seed=5))
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(OSError, match="the disk is full.*Free some space"):
        ensemble.save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]
