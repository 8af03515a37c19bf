"""From a saved ensemble and raw input to a table of predictions."""

import csv
import io
import json

import numpy as np
import pandas as pd
import pytest
import torch
from toys import FIXTURES, chain_of, mlp, write_class_folders

import bdlsparse as bs
from bdlsparse.cli import main

random = np.random.default_rng(0)
SIZES = random.normal(size=40).round(2)
FRAME = pd.DataFrame({"size": SIZES, "ripe": [True, False] * 20, "label": np.where(SIZES > 0, "=1+1", "<b>")})


def saved_posterior(data, path):
    model = bs.MLP([data.train.x[0].numel(), 8, len(data.classes)], seed=0)
    bs.train_sgd(model, data.train, epochs=30, lr=0.1, batch_size=8, seed=0)
    chain = bs.sample_sghmc(model, data.train, burn_in=0, samples=3, lr=1e-3, prior_precision=1, seed=0)
    bs.Ensemble(chain, data=data).save(path)
    return bs.Ensemble.load(path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    FRAME.to_csv("fruit.csv", index=False)
    saved_posterior(bs.load_data("fruit.csv"), "posterior.safetensors")
    return tmp_path


def test_raw_rows_get_the_predictions_of_the_prepared_ones(folder):
    posterior, data = bs.Ensemble.load("posterior.safetensors"), bs.load_data("fruit.csv")
    table = posterior.predict_file("fruit.csv")
    expected = posterior.predict(torch.cat([data.train.x, data.test.x]))[:, 0]
    np.testing.assert_allclose(sorted(table["p(<b>)"]), sorted(expected), atol=1e-6)
    assert (table["label"].to_numpy() == FRAME["label"]).mean() > 0.9
    assert list(table.index[:2]) == [2, 3]

    resaved = FRAME.assign(ripe=["TRUE", "FALSE"] * 20)[["ripe", "size"]].rename(columns=str.title)
    resaved.to_csv("new.csv", sep=";", decimal=",", index=False, encoding="utf-16")
    assert posterior.predict_file("new.csv").equals(table)


def test_the_command_writes_every_row_and_keeps_formulas_as_text(folder, capsys):
    (folder / "new.csv").write_text("size,ripe,note\n2.5,True,a\n,maybe,b\n-2,False,c\n")
    assert main(["predict", "posterior.safetensors", "new.csv"]) == 0
    printed = capsys.readouterr()
    header, *rows = csv.reader(io.StringIO(printed.out))
    assert header == ["row", "label", "total", "aleatoric", "epistemic", "p(<b>)", "p(=1+1)"]
    assert (len(rows), rows[0][:2], rows[2][:2]) == (3, ["2", "'=1+1"], ["4", "<b>"])
    assert all(notice in printed.err for notice in ("column 'note'", "missing in row 3", "('maybe')"))

    assert main(["predict", "posterior.safetensors", "new.csv", "--out", "out.csv"]) == 0
    assert (folder / "out.csv").read_text("utf-8-sig") == printed.out
    assert main(["predict", "posterior.safetensors", "new.csv", "--out", "./new.csv"]) == 2
    assert (folder / "new.csv").read_text().startswith("size")


def test_what_cannot_be_predicted_is_named(folder, capsys):
    (folder / "new.csv").write_text("weight,ripe\n1,True\n")
    bs.Ensemble(chain_of(mlp())).save("bare.safetensors")
    for ensemble, cases, message in [
        (
            "posterior",
            "new.csv",
            "new.csv lacks the column 'size', which the model was trained on. Add it, or rename",
        ),
        ("posterior", ".", "trained on a table"),
        ("posterior", "absent.csv", "no file or folder"),
        ("bare", "new.csv", "does not know how its inputs were prepared"),
    ]:
        assert main(["predict", f"{ensemble}.safetensors", cases]) == 1
        assert message in capsys.readouterr().err


def test_images_are_predicted_from_folders_files_and_arrays_alike(tmp_path):
    images = random.integers(256, size=(12, 6, 5, 3), dtype=np.uint8)
    write_class_folders(tmp_path / "images", images, ["a"] * 6 + ["b"] * 6)
    posterior = saved_posterior(bs.load_data(tmp_path / "images"), tmp_path / "posterior")
    table = posterior.predict_file(tmp_path / "images")
    assert table.index[-1] == "b/011.png"
    np.savez(tmp_path / "last.npz", x=images)
    np.save(tmp_path / "first.npy", images.transpose(0, 3, 1, 2))
    for name, rows in {"last.npz": table, "first.npy": table, "images/a/000.png": table[:1]}.items():
        np.testing.assert_allclose(posterior.predict_file(tmp_path / name)["p(a)"], rows["p(a)"], atol=1e-6)
    for wrong, message in (
        (images / 255, "Scale them alike"),
        (images[:, :5], "trained on examples of shape"),
    ):
        np.save(tmp_path / "wrong.npy", wrong)
        with pytest.raises(ValueError, match=message):
            posterior.predict_file(tmp_path / "wrong.npy")


@pytest.mark.parametrize("kind", ["table", "array"])
def test_format_2_still_opens_with_its_preprocessing(kind, tmp_path):
    expected = json.loads((FIXTURES / "ensemble-2.json").read_text())[kind]
    if kind == "table":
        (new := tmp_path / "new.csv").write_text(expected["input"])
    else:
        np.save(new := tmp_path / "new.npy", expected["input"])
    table = bs.Ensemble.load(FIXTURES / f"ensemble-2-{kind}.safetensors").predict_file(new)
    pd.testing.assert_frame_equal(
        table.reset_index(), pd.DataFrame(expected["output"]), check_dtype=False, atol=1e-5
    )


READERS = {
    ".xlsx": lambda path: pd.read_excel(path, engine="calamine"),
    ".parquet": pd.read_parquet,
    ".tsv": lambda path: pd.read_csv(path, sep="\t"),
}


@pytest.mark.parametrize("suffix", READERS)
def test_out_has_the_format_of_its_name_and_replaces_only_predictions(folder, suffix, capsys):
    command, out = ["predict", "posterior.safetensors", "fruit.csv", "--out"], folder / f"out{suffix}"
    assert main([*command, str(out)]) == main([*command, str(out)]) == 0
    written, expected = (
        READERS[suffix](out),
        bs.Ensemble.load("posterior.safetensors").predict_file("fruit.csv"),
    )
    assert written["label"].str.lstrip("'").tolist() == expected["label"].tolist()  # a formula would be empty
    np.testing.assert_allclose(written["p(<b>)"], expected["p(<b>)"], rtol=1e-5)
    out.write_text("size,label")
    assert main([*command, str(out)]) == main([*command, "out.json"]) == 2
    assert out.read_text() == "size,label"
    assert "end out.json in .csv" in capsys.readouterr().err


def test_a_long_file_is_predicted_in_pieces_and_a_lack_of_memory_is_explained(folder, monkeypatch, capsys):
    pd.concat([FRAME] * 20).to_csv("long.csv", index=False)
    posterior = bs.Ensemble.load("posterior.safetensors")
    whole = posterior.predict_file("long.csv")
    monkeypatch.setattr("bdlsparse.method.posterior.ensemble.VALUES_AT_ONCE", 1)
    pd.testing.assert_frame_equal(posterior.predict_file("long.csv"), whole, atol=1e-6)
    monkeypatch.setattr(bs.Ensemble, "predict_file", lambda *_, **__: torch.empty(2**60, dtype=torch.uint8))
    assert main(["predict", "posterior.safetensors", "long.csv"]) == 1
    assert "not enough memory" in capsys.readouterr().err
