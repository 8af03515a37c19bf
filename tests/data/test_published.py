import gzip
import os
import pickle
import runpy
import socket
import tarfile
import urllib.error

import numpy as np
import pytest
import torch
import torchvision
from toys import ROOT, write_class_folders

import bdlsparse as bs
from bdlsparse.method.data import formats, published

random = np.random.default_rng(0)


def write_fmnist(folder, compress):
    folder.mkdir(parents=True, exist_ok=True)
    arrays = [
        random.integers(high, size=shape, dtype=np.uint8)
        for n in (20, 5)
        for high, shape in ((256, (n, 28, 28)), (10, (n,)))
    ]
    for name, array in zip(formats.FMNIST_FILES, arrays, strict=True):
        content = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes() + array.tobytes()
        (folder / (f"{name}.gz" if compress else name)).write_bytes(
            gzip.compress(content) if compress else content
        )


def write_cifar(root, name):
    folder = root / published.SOURCES[name].formats[0].subfolder
    folder.mkdir(parents=True)
    ten = name == "cifar10"
    key, classes = ("label", 10) if ten else ("fine_label", 100)
    for part in [*(f"data_batch_{i}" for i in range(1, 6)), "test_batch"] if ten else ["train", "test"]:
        batch = {
            "data": random.integers(256, size=(4, 3072), dtype=np.uint8),
            f"{key}s": [0, 3, classes - 1, 1],
        }
        (folder / part).write_bytes(pickle.dumps(batch, protocol=4))
    (folder / ("batches.meta" if ten else "meta")).write_bytes(
        pickle.dumps({f"{key}_names": list(map(str, range(classes)))})
    )
    return folder


def standardised(x, like):
    return (x - like.mean(dim=(0, 2, 3), keepdim=True)) / like.std(dim=(0, 2, 3), keepdim=True, correction=0)


def test_the_shipped_subset_is_balanced_and_standardised(subset):
    assert subset.train.y.bincount().tolist() == [600] * 10
    assert subset.test.y.bincount().tolist() == [100] * 10
    assert (subset.train.x.mean().item(), subset.train.x.std().item()) == pytest.approx((0, 1), abs=1e-4)
    assert subset.train.crop_fill is None


@pytest.mark.skipif(
    not published.DEBIAN_FMNIST.exists(), reason="Debian's dataset-fashion-mnist is not installed"
)
def test_the_script_draws_the_shipped_subset_from_debians_files():
    drawn = runpy.run_path(str(ROOT / "scripts" / "draw_fmnist_subset.py"))["draw_subset"]()
    with np.load(published.SUBSET_FILE) as shipped:
        assert all(np.array_equal(drawn[key], shipped[key]) for key in shipped)


def test_fmnist_is_read_as_torchvision_reads_it(tmp_path):
    write_fmnist(tmp_path / "FashionMNIST" / "raw", compress=False)
    train, test = (torchvision.datasets.FashionMNIST(tmp_path, train=part) for part in (True, False))
    data = bs.load_data("fmnist", tmp_path, download=False)
    torch.testing.assert_close(
        data.test.x, standardised(test.data[:, None].float(), train.data[:, None].float())
    )
    assert torch.equal(data.train.y, train.targets)
    assert list(data.classes) == train.classes


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar_is_read_as_torchvision_reads_it(tmp_path, name, monkeypatch):
    write_cifar(tmp_path, name)
    monkeypatch.setattr(torchvision.datasets.cifar, "check_integrity", lambda *_: True)
    theirs = getattr(torchvision.datasets, name.upper())(tmp_path)
    images = torch.from_numpy(theirs.data).permute(0, 3, 1, 2).float()
    data = bs.load_data(name, tmp_path, download=False)
    torch.testing.assert_close(data.train.x, standardised(images, images))
    assert data.train.y.tolist() == theirs.targets
    assert data.train.crop_fill == pytest.approx(
        standardised(torch.zeros(1, 3, 1, 1), images).flatten().tolist()
    )
    assert data.test.crop_fill is None


@pytest.mark.parametrize(("name", "classes"), [("cifar10", 10), ("cifar100", 100)])
def test_cifars_binary_files_class_folders_and_npz_give_the_same_data(tmp_path, name, classes):
    x, y = random.integers(256, size=(classes, 32, 32, 3), dtype=np.uint8), np.arange(classes, dtype=np.uint8)
    names = np.array([f"kind_{label:02}" for label in y])
    np.savez(tmp_path / f"my-{name}.npz", x_train=x, y_train=y, x_test=x[:3], y_test=y[:3], classes=names)
    for part, cases in (("train", classes), ("test", 3)):
        write_class_folders(tmp_path / "folders" / part, x[:cases], names[:cases])
    binary = tmp_path / "binary" / published.SOURCES[name].formats[1].subfolder
    binary.mkdir(parents=True)
    records = np.column_stack([*[y // 5] * (classes == 100), y, x.transpose(0, 3, 1, 2).reshape(classes, -1)])
    if classes == 10:
        files = {f"data_batch_{i + 1}": records[2 * i : 2 * i + 2] for i in range(5)} | {
            "test_batch": records[:3]
        }
    else:
        files = {"train": records, "test": records[:3]}
    for stem, part in files.items():
        part.tofile(binary / f"{stem}.bin")
    (binary / ("batches.meta.txt" if classes == 10 else "fine_label_names.txt")).write_text(
        "\n".join(names) + "\n\n"
    )

    places = (f"my-{name}.npz", "", "folders", "binary")
    loaded = [bs.load_data(name, tmp_path / place, download=False) for place in places]
    assert [data.source for data in loaded] == ["npz", "npz", "class folders", "binary files"]
    assert len({(data.fingerprint(), data.classes) for data in loaded}) == 1
    images = torch.from_numpy(x).permute(0, 3, 1, 2).float()
    torch.testing.assert_close(loaded[0].test.x, standardised(images[:3], images))
    with pytest.raises(ValueError, match=f"have {classes} classes"):
        bs.load_data("cifar100" if classes == 10 else "cifar10", tmp_path / "folders", download=False)


def test_a_cifar_archive_put_there_by_hand_is_unpacked_without_a_download(tmp_path):
    folder = write_cifar(tmp_path / "elsewhere", "cifar10")
    with tarfile.open(tmp_path / "cifar-10-python.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    assert len(bs.load_data("cifar10", tmp_path, download=False).train) == 20


def test_a_cifar_file_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    (write_cifar(tmp_path, "cifar10") / "test_batch").write_bytes(pickle.dumps(Trap()))
    with pytest.raises(ValueError, match="damaged.*mkdir"):
        bs.load_data("cifar10", tmp_path, download=False)
    assert not (tmp_path / "sprung").exists()


def test_a_truncated_file_is_reported(tmp_path):
    write_fmnist(tmp_path, compress=True)
    assert len(bs.load_data("fmnist", tmp_path, download=False).train) == 20
    path = tmp_path / "train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:500])
    with pytest.raises(ValueError, match="damaged.*Replace them"):
        bs.load_data("fmnist", tmp_path, download=False)


def test_torchvision_downloads_what_is_missing(tmp_path, monkeypatch):
    monkeypatch.setattr(
        torchvision.datasets,
        "FashionMNIST",
        lambda root, download: write_fmnist(root / "FashionMNIST/raw", True),
    )
    assert len(bs.load_data("fmnist", tmp_path).test) == 5


@pytest.mark.parametrize(
    ("name", "file"), [("fmnist", "t10k-labels-idx1-ubyte.gz"), ("cifar100", "cifar-100-python.tar.gz")]
)
def test_a_failed_download_says_which_files_to_put_where(tmp_path, monkeypatch, name, file):
    def offline(*_, **__):
        assert socket.getdefaulttimeout() == published.DOWNLOAD_TIMEOUT_SECONDS
        raise urllib.error.URLError("no route")

    for module in (torchvision.datasets.mnist, torchvision.datasets.cifar):
        monkeypatch.setattr(module, "download_and_extract_archive", offline)
    with pytest.raises(FileNotFoundError, match=f"Put these files into {tmp_path}.*{file}"):
        bs.load_data(name, tmp_path)
    assert socket.getdefaulttimeout() is None


def test_an_unknown_data_set_gets_a_suggestion():
    with pytest.raises(ValueError, match="Did you mean 'cifar10'"):
        bs.load_data("CIFAR-10")


def packed_cifar(root):
    folder = write_cifar(root / "elsewhere", "cifar10")
    with tarfile.open(root / "cifar-10-python.tar.gz", "w:gz") as archive:
        archive.add(folder, folder.name)
    return bs.load_data("cifar10", folder, download=False).fingerprint()


def test_an_interrupted_unpacking_leaves_nothing_that_passes_for_the_data(tmp_path, monkeypatch):
    def interrupted(_, folder):
        (write_cifar(folder, "cifar10") / "test_batch").write_bytes(b"")
        raise KeyboardInterrupt

    expected = packed_cifar(tmp_path)
    with monkeypatch.context() as patch:
        patch.setattr(torchvision.datasets.utils, "extract_archive", interrupted)
        with pytest.raises(KeyboardInterrupt):
            bs.load_data("cifar10", tmp_path, download=False)
    assert not (tmp_path / "cifar-10-batches-py").exists()
    assert bs.load_data("cifar10", tmp_path, download=False).fingerprint() == expected
    assert not list(tmp_path.glob(".*.part"))


@pytest.mark.parametrize("lacking", ["data_batch_5", "batches.meta"])
def test_a_half_unpacked_folder_is_completed_from_the_archive_beside_it(tmp_path, lacking):
    expected, folder = packed_cifar(tmp_path), write_cifar(tmp_path, "cifar10")
    (folder / lacking).unlink()
    (folder / "test_batch").write_bytes((folder / "test_batch").read_bytes()[:100])
    assert bs.load_data("cifar10", tmp_path, download=False).fingerprint() == expected


def test_a_download_that_was_cut_short_is_made_again(tmp_path, monkeypatch):
    packed_cifar(tmp_path)
    write_fmnist(tmp_path / "FashionMNIST/raw", compress=True)
    for path in (
        tmp_path / "cifar-10-python.tar.gz",
        tmp_path / "FashionMNIST/raw/t10k-images-idx3-ubyte.gz",
    ):
        path.write_bytes(path.read_bytes()[:500])
    datasets = torchvision.datasets
    monkeypatch.setattr(
        datasets, "FashionMNIST", lambda at, download: write_fmnist(at / "FashionMNIST/raw", True)
    )
    monkeypatch.setattr(datasets, "CIFAR10", lambda at, download: write_cifar(at, "cifar10"))
    assert [len(bs.load_data(name, tmp_path).train) for name in ("fmnist", "cifar10")] == [20, 20]


def test_whole_files_of_other_data_are_not_overwritten(tmp_path):
    packed_cifar(tmp_path)
    names = write_cifar(tmp_path, "cifar10") / "batches.meta"
    names.write_bytes(own := pickle.dumps({"label_names": ["cat", "dog"]}))
    with pytest.raises(ValueError, match="have 2 classes"):
        bs.load_data("cifar10", tmp_path)
    assert names.read_bytes() == own
