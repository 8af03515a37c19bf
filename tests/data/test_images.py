"""A user's .npz files and class folders."""

import zipfile

import numpy as np
import pytest
import torch
import torchvision
from PIL import Image
from toys import write_class_folders

import bdlsparse as bs
from bdlsparse.method.data import warnings_and_limits
from bdlsparse.tables.reading import pictures

random = np.random.default_rng(0)
X, Y = random.integers(256, size=(20, 6, 5, 3), dtype=np.uint8), np.arange(20) % 2
KERAS = {"x_train": X[:14], "y_train": Y[:14], "x_test": X[14:], "y_test": Y[14:]}


@pytest.fixture
def load(tmp_path):
    def load(arrays, **options):
        np.savez(tmp_path / "own.npz", **arrays)
        return bs.load_data(tmp_path / "own.npz", **options)

    return load


def raw(data, split):
    mean, deviation = (
        torch.tensor(v)[:, None, None] for v in (data.preprocessing.mean, data.preprocessing.deviation)
    )
    return (split.x * deviation + mean).round().byte()


def test_an_npz_is_standardised_by_its_training_part(load):
    data = load(KERAS)
    expected = (X[14:] - X[:14].mean(axis=(0, 1, 2))) / X[:14].std(axis=(0, 1, 2))
    np.testing.assert_allclose(data.test.x.permute(0, 2, 3, 1), expected, atol=1e-5)
    assert (data.classes, data.test.y.tolist()) == (("0", "1"), Y[14:].tolist())


@pytest.mark.parametrize(
    "change",
    [
        lambda key, a: (key.upper(), a),
        lambda key, a: (key, a.transpose(0, 3, 1, 2) if a.ndim == 4 else a[:, None]),
        lambda key, a: (key, a / 255 if a.ndim == 4 else a + 1.0),
        lambda key, a: (key, a if a.ndim == 4 else np.eye(2)[a]),
        lambda key, a: (key, a if a.ndim == 4 else np.array([b"ant", b"bee"])[a]),
    ],
    ids=["capitals", "channels first", "floats, labels from 1", "one-hot", "text labels"],
)
def test_other_layouts_give_the_same_data(load, change):
    clean, other = load(KERAS), load(dict(change(*item) for item in KERAS.items()))
    torch.testing.assert_close(other.test.x, clean.test.x)
    assert other.train.y.equal(clean.train.y)


def test_features_without_a_test_part_are_split_and_keep_the_given_names(load):
    seconds = 1_700_000_000 + np.arange(20)[:, None]
    data = load({"x": seconds, "y": Y, "classes": ["no", "maybe"]}, test_fraction=0.3)
    assert (data.classes, data.test.y.bincount().tolist()) == (("no", "maybe"), [3, 3])
    assert data.train.x.std(correction=0).item() == pytest.approx(1)
    assert len(data.train.x.unique()) == 14


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"y_test": Y[14:] + 1}, "the class '2' is only in the test part"),
        ({"y_train": Y[:14] * 0}, "only the class '0'"),
        ({"y_train": Y[:3]}, "y_train has shape"),
        ({"y_train": Y[:14] / 2}, r"y_train\[1\] is 0.5"),
        ({"y_test": None}, "lacks 'y_test'"),
        ({"x_test": X[14:, :5]}, "have the shapes"),
        ({"x_test": X[14:] / 255}, "the pixels reach 1"),
        (
            {"x_test": X[14:] * np.array([1, 1, np.nan, 1, 1, 1])[:, None, None, None]},
            r"x_test\[2\] holds NaN",
        ),
        ({"x_train": X[:14, :3]}, "could be first or last"),
        ({"y_train": Y[:14].astype(object)}, "y_train holds Python objects"),
        ({"y_train": np.array(["a", "b"] * 6 + ["", "a"])}, r"y_train\[12\] is ''"),
        ({"y_train": Y[:14].astype(str), "classes": ["0", "2"]}, "'1', which names no class"),
        ({"classes": ["one"]}, "must number 1 distinct class names"),
    ],
)
def test_a_bad_npz_is_refused_by_name(load, changes, message):
    with pytest.raises(ValueError, match=f"own.npz.*{message}"):
        load({key: array for key, array in (KERAS | changes).items() if array is not None})


def test_an_oversized_or_truncated_npz_is_refused_before_it_is_loaded(tmp_path):
    path = tmp_path / "huge.npz"
    with zipfile.ZipFile(path, "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(
            member, {"descr": "|u1", "fortran_order": False, "shape": (10**6, 10**6)}
        )
    with pytest.raises(ValueError, match="huge.npz would load as 1,000,000,000,000 values"):
        bs.load_data(path)
    path.write_bytes(path.read_bytes()[:40])
    with pytest.raises(ValueError, match="huge.npz cannot be read"):
        bs.load_data(path)


@pytest.fixture
def folders(tmp_path):
    for part, cases in (("train", slice(14)), ("test", slice(14, None))):
        write_class_folders(tmp_path / part, X[cases], np.array(["cat", "train"])[Y[cases]])
    return tmp_path


@pytest.mark.filterwarnings("error")
def test_class_folders_are_read_as_torchvision_reads_them_whatever_lies_around(folders):
    theirs = torchvision.datasets.ImageFolder(folders / "test", torchvision.transforms.PILToTensor())
    for stray in (".DS_Store", "train/.DS_Store", "train/cat/._0.png", "test/cat/Thumbs.db", "README.md"):
        (folders / stray).write_bytes(b"\0")
    (folders / "train" / ".ipynb_checkpoints").mkdir()
    data = bs.load_data(folders)
    assert raw(data, data.test).equal(torch.stack([image for image, _ in theirs]))
    assert (data.test.y.tolist(), list(data.classes)) == (theirs.targets, theirs.classes)
    unsplit = bs.load_data(folders / "train")  # in which "train" is a class
    assert (len(unsplit.train), len(unsplit.test), unsplit.classes) == (12, 2, data.classes)


def test_images_of_any_size_and_mode_become_alike(folders):
    grey = Image.new("L", (40, 9), 77)
    odd = {
        "a.JPG": grey.convert("CMYK"),
        "b.png": Image.fromarray(np.full((6, 5), 77 * 257, np.uint16)),
        "c.gif": grey.convert("P"),
        "d.png": Image.new("RGBA", (5, 6), (9, 9, 9, 0)),
    }
    for name, image in odd.items():
        image.save(folders / "test" / "train" / name)
    (folders / "test" / "train" / "notes.txt").touch()
    with pytest.warns(bs.DataWarning) as caught:
        data = bs.load_data(folders)
    assert "'notes.txt' left out" in str(caught[0].message)
    assert "2 of 24 images were resized to 6 × 5" in str(caught[1].message)
    assert [image.unique().tolist() for image in raw(data, data.test)[-4:]] == [[77], [77], [77], [255]]


def test_a_photo_is_turned_upright(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # to be turned clockwise
    Image.fromarray(X[0]).save(tmp_path / "photo.png", exif=exif)
    files = [tmp_path / "photo.png"]
    decoded = pictures.decode(tmp_path, files, pictures.common_shape(files, None))
    assert np.array_equal(decoded[0].transpose(1, 2, 0), np.rot90(X[0], -1))


def test_the_parts_of_a_competitions_download_are_not_taken_for_classes(folders):
    expected = bs.load_data(folders).fingerprint()
    (folders / "train").rename(folders / "Training")
    (folders / "test").rename(folders / "valid")
    write_class_folders(folders, X[:2], ["test"] * 2)
    with pytest.warns(bs.DataWarning, match="the folder 'test' is left out"):
        assert bs.load_data(folders).fingerprint() == expected
    write_class_folders(folders / "flat", X[:4], ["train", "test"] * 2)
    with pytest.raises(ValueError, match="no train/CLASS"):
        bs.load_data(folders / "flat")


def test_bad_folders_are_refused_by_name(folders, monkeypatch):
    with monkeypatch.context() as small:
        small.setattr(warnings_and_limits, "MAX_VALUES", 1000)
        with pytest.raises(ValueError, match="would load as 1,800 values.*image_size"):
            bs.load_data(folders)
        assert bs.load_data(folders, image_size=4).train.x.shape == (14, 3, 4, 4)
    broken = next((folders / "test" / "cat").iterdir())
    broken.write_bytes(broken.read_bytes()[:60])
    with pytest.raises(ValueError, match=f"cat.{broken.name} cannot be read as an image"):
        bs.load_data(folders)
    (folders / "test" / "cat").rename(folders / "test" / "dog")
    with pytest.raises(ValueError, match="the class 'dog' is only in the test part"):
        bs.load_data(folders)
    (folders / "train" / "empty").mkdir()
    with pytest.raises(ValueError, match="empty holds no image"):
        bs.load_data(folders)
