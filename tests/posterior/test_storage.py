import errno
import json
import os
import stat

import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import FIXTURES, cases, chain_of, mlp, noisy_net, python

import bdlsparse as bs
from bdlsparse.method.posterior import packing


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


def test_a_regression_on_a_table_without_a_header_still_opens(tmp_path):
    expected = json.loads((FIXTURES / "ensemble-4.json").read_text())
    (tmp_path / "new.csv").write_text(expected["table"])
    answers = bs.Ensemble.load(FIXTURES / "ensemble-4.safetensors").predict_file(tmp_path / "new.csv")
    for name, values in expected["answers"].items():
        assert answers[name].tolist() == pytest.approx(values, rel=1e-5)


def test_a_file_in_float16_still_opens():
    whole, halved = (bs.Ensemble.load(FIXTURES / f"ensemble-3{end}.safetensors") for end in ("", "-float16"))
    torch.testing.assert_close(halved.chains[0].values, whole.chains[0].values, rtol=2**-11, atol=0)


@settings(max_examples=100)
@given(st.lists(st.sampled_from([0, 1, 254, 255, 256, 509, 510]) | st.integers(0, 2000), max_size=20))
def test_any_positions_come_back_from_their_gaps(gaps):
    positions = (torch.tensor(gaps, dtype=torch.int64) + 1).cumsum(0) - 1
    packed = packing.gaps_between(positions)
    assert packed.tolist() == [byte for gap in gaps for byte in [255] * (gap // 255) + [gap % 255]]
    assert packing.positions_after(packed).equal(positions)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("scale", [1e-30, 1e-9, 1, 1e9, 1e30])
def test_float16_keeps_three_digits_of_weights_of_any_size(tmp_path, scale, dtype):
    model = mlp().to(dtype)
    state = model.state_dict()
    state["layers.0.weight"] *= scale
    state["layers.0.bias"].zero_()
    chain = bs.Chain.from_state_dicts(model, [state])
    bs.Ensemble(chain).save(tmp_path / "half", precision="float16")
    (loaded,) = bs.Ensemble.load(tmp_path / "half", model).chains
    torch.testing.assert_close(loaded.values, chain.values, rtol=2**-11, atol=0)
    assert not loaded.values.equal(chain.values)


def test_float16_halves_a_file_and_spares_batch_norm(tmp_path):
    chain = chain_of(bs.ResNet20(3, seed=0), 0.5, samples=4, data=cases(4, (3, 32, 32)))
    for precision in ("float32", "float16"):
        bs.Ensemble(chain).save(tmp_path / precision, precision=precision)
    assert (tmp_path / "float16").stat().st_size < 0.55 * (tmp_path / "float32").stat().st_size
    (loaded,) = bs.Ensemble.load(tmp_path / "float16").chains
    torch.testing.assert_close(loaded.buffers, chain.buffers, rtol=0, atol=0)
    with pytest.raises(ValueError, match="precision.*float16"):
        bs.Ensemble(chain).save(tmp_path / "other", precision="int8")


@pytest.mark.parametrize(
    ("message", "tensor", "value"),
    [("out of range", "columns", 99), ("repeated or unsorted", "columns", 0), ("do not add up", "counts", 0)],
)
def test_bad_indices_in_format_1_are_refused(saved, message, tensor, value):
    saved.write_bytes((FIXTURES / "ensemble-1.safetensors").read_bytes())
    rewrite(saved, lambda t, h, m: t[f"mask0/layers.0.weight/{tensor}"].fill_(value))
    with pytest.raises(bs.FileFormatError, match=message):
        bs.Ensemble.load(saved)


GAPS = "mask0/layers.0.weight/gaps"
DAMAGE = {
    "out of range": lambda t, h, m: t[GAPS].fill_(200),
    "not a list of bytes": lambda t, h, m: t.update({GAPS: -t[GAPS].long()}),
    "chain0/exponents": lambda t, h, m: h["chains"][0].update(halved="torch.float32"),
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
    "version 99.*Upgrade": lambda t, h, m: m.update(version="99", checksums="99:"),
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


def test_only_an_ensemble_is_replaced_even_a_damaged_one(saved):
    whole, ensemble = saved.read_bytes(), bs.Ensemble.load(saved)
    for content in (b"", whole[:200], whole[:-1]):
        saved.write_bytes(content)
        ensemble.save(saved)
    for content in (b"size,label\n1,a\n", safetensors.torch.save(mlp().state_dict(), {"format": "pt"})):
        saved.write_bytes(content)
        with pytest.raises(ValueError, match="is not a saved ensemble"):
            ensemble.save(saved)
        assert saved.read_bytes() == content


@pytest.mark.skipif(os.name != "posix", reason="links, modes and locks are POSIX's")
def test_saving_keeps_a_link_and_a_mode_and_clears_only_abandoned_drafts(saved):
    import fcntl

    saved.chmod(0o600)
    (link := saved.with_name("current")).symlink_to(saved)
    abandoned, living = (saved.with_name(f"{saved.name}.{digit * 8}.part") for digit in "01")
    abandoned.touch()
    with living.open("wb") as writer:
        fcntl.flock(writer, fcntl.LOCK_EX)
        bs.Ensemble(chain_of(mlp(), samples=1)).save(link)
    assert len(bs.Ensemble.load(saved)) == 1
    assert stat.S_IMODE(saved.stat().st_mode) == 0o600
    assert set(saved.parent.iterdir()) == {saved, link, living}


def test_float16_is_refused_where_it_would_move_a_number_by_more_than_its_noise(tmp_path):
    model = bs.MLP([2, 1], seed=0)
    model.layers[0].bias.data += 1e5
    with pytest.raises(ValueError, match="precision='full'"):
        bs.Ensemble(bs.Chain.from_state_dicts(model, [model.state_dict()], noise=[1])).save(
            tmp_path / "p", precision="float16"
        )
