"""No changed bit goes unnoticed, and no output takes an input's place."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import FIXTURES, ROOT, tiny_study

import bdlsparse as bs
from bdlsparse.cli import main
from bdlsparse.method.common.files import check_apart
from bdlsparse.study.execution.cache import DamagedCacheWarning


def flipped(content, bit):
    changed = bytearray(content)
    changed[bit // 8 % len(changed)] ^= 1 << bit % 8
    return changed


def test_a_changed_bit_in_any_byte_of_an_ensemble_is_refused_by_name(tmp_path):
    whole, path = (FIXTURES / "ensemble-3.safetensors").read_bytes(), tmp_path / "damaged"
    for place in range(len(whole)):
        path.write_bytes(flipped(whole, 8 * place + place % 8))
        with pytest.raises(bs.FileFormatError, match="damaged"):
            bs.Ensemble.load(path)


@pytest.fixture(scope="module")
def cached(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    study = tiny_study(folder)
    return folder, study.evaluate([study.sgd("RGM", 12)])["nll"][0], study.chain(study.sgd("RGM", 12)).values


@settings(max_examples=25, deadline=None, derandomize=True)
@given(kind=st.sampled_from(["run", "prediction"]), bit=st.integers(0, 10**6))
def test_a_cache_entry_with_a_changed_bit_is_computed_again(cached, tmp_path_factory, kind, bit):
    folder = shutil.copytree(cached[0], tmp_path_factory.mktemp("copy"), dirs_exist_ok=True)
    (path,) = (folder / kind).iterdir()
    path.write_bytes(flipped(path.read_bytes(), bit))
    study = tiny_study(folder)
    with pytest.warns(DamagedCacheWarning):
        nll, chain = study.evaluate([run := study.sgd("RGM", 12)])["nll"][0], study.chain(run)
    assert nll == cached[1]
    assert chain.values.equal(cached[2])


def test_an_input_is_not_overwritten_under_any_name(tmp_path):
    (tmp_path / "images").mkdir()
    table, image = tmp_path / "t.csv", tmp_path / "images" / "a.png"
    for path in (table, image, tmp_path / "images" / "earlier.csv"):
        path.write_text("x")
    (tmp_path / "soft").symlink_to(table)
    (tmp_path / "hard").hardlink_to(table)
    for output in (table, tmp_path / "soft", tmp_path / "hard", tmp_path / "images" / ".." / "t.csv", image):
        with pytest.raises(ValueError, match="save_to would overwrite"):
            check_apart("save_to", output, table, image.parent)
    check_apart("save_to", tmp_path / "images" / "earlier.csv", table, image.parent)


def test_a_batch_neither_replaces_its_notebook_nor_succeeds_on_nothing(tmp_path, capsys):
    pytest.importorskip("papermill")
    (tmp_path / "notebooks").mkdir()
    notebook = shutil.copy(ROOT / "notebooks" / "scorecard.ipynb", tmp_path / "notebooks")
    command = ["run", str(notebook), "--root", str(tmp_path)]
    assert main([*command, "--out", str(tmp_path / "notebooks")]) == 1
    assert "--out would overwrite" in capsys.readouterr().err
    for flag in ("--seed", "--dataset"):
        assert main([*command, flag, ""]) == 2
        assert f"{flag} is empty" in capsys.readouterr().err
