"""Exported posteriors, compiled by a C compiler or run by onnxruntime, against Python's own predictions."""

import ctypes
import json
import os
import shutil
import subprocess
from dataclasses import replace
from datetime import date, time
from itertools import chain, count, pairwise

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from torch import nn
from toys import ROOT, cases, chain_of, mlp, noisy_net

import bdlsparse as bs
from bdlsparse.benchmarks.exported import stated_memory
from bdlsparse.cli import main
from bdlsparse.estimators import fit_posterior

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wdouble-promotion", "-Werror", "-O2"]
ODD_NAMES = ['say "hi" \\', "*/ ??/ $lanes %s", "Größe\t猫"]
_NUMBERS = count()


def compiler(name):
    if not (shutil.which(name) or os.environ.get("CI")):
        pytest.skip(f"{name} is not installed")
    return name


def compiled(source):
    library = source.with_name(f"{next(_NUMBERS)}.so")  # a loaded name is not loaded again
    subprocess.run([compiler("cc"), *STRICT, "-shared", "-fPIC", source, "-o", library, "-lm"], check=True)
    return ctypes.CDLL(str(library))


def run_c(path, x, classes):
    library, x = compiled(path), np.ascontiguousarray(x, np.float32)
    probs, again, nats = (np.full((len(x), size), np.nan, np.float32) for size in (classes, classes, 3))
    for row in range(len(x)):
        library.bdlsparse_predict(x[row].ctypes, probs[row].ctypes)
        library.bdlsparse_uncertainty(x[row].ctypes, again[row].ctypes, nats[row].ctypes)
    np.testing.assert_array_equal(probs, again)
    return [probs, *nats.T]


def session_of(path):
    import onnxruntime

    return onnxruntime.InferenceSession(path)


def run_onnx(path, x, _classes=None):
    return session_of(path).run(None, {"x": np.asarray(x)})


@pytest.fixture
def onnx():
    return pytest.importorskip("onnx", reason="the onnx extra is not installed")


@pytest.fixture(params=[".c", ".onnx"])
def exported(request, tmp_path):
    """A path, and the function that runs such a file."""
    if request.param == ".onnx":
        request.getfixturevalue("onnx")
    return tmp_path / f"posterior{request.param}", {".c": run_c, ".onnx": run_onnx}[request.param]


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, np.asarray(theirs), atol=1e-5, rtol=0)


def posterior_of(data, model):
    return bs.Ensemble([chain_of(model, 0.5, seed=seed, data=data.train) for seed in (0, 1)], data=data)


def table(folder, offset=0):
    random = np.random.default_rng(0)
    columns = {
        ODD_NAMES[0]: (offset + random.normal(50, 9, 90)).round(1),
        ODD_NAMES[1]: random.choice(ODD_NAMES, 90),
        ODD_NAMES[2]: random.normal(0, 0.01, 90).round(4),
        "label": random.choice(ODD_NAMES, 90),
    }
    pd.DataFrame(columns).to_csv(folder / "table.csv", index=False)
    return pd.DataFrame(columns), bs.load_data(folder / "table.csv")


def test_a_regression_gives_its_mean_and_deviations_in_the_targets_units(exported, tmp_path):
    (path, run), frame = exported, table(tmp_path)[0].drop(columns=["label", ODD_NAMES[1]])
    data = bs.load_data(frame, label=ODD_NAMES[0], task="regression")
    posterior = posterior_of(data, bs.MLP([1, 16, 1], seed=0))
    posterior.export(path)
    mean, *deviations = run(path, frame[ODD_NAMES[2:]].to_numpy(np.float32), 1)[:4]
    expected = posterior.predict_raw(frame)[["mean", "total", "aleatoric", "epistemic"]]
    np.testing.assert_allclose(np.column_stack([mean, *deviations]), expected, atol=1e-4, rtol=0)


def intervals_in_c(path, x, level):
    library, x = compiled(path), np.ascontiguousarray(x, np.float32)
    low, high = np.full((2, len(x), 1), np.nan, np.float32)
    for row in range(len(x)):
        library.bdlsparse_interval(x[row].ctypes, ctypes.c_float(level), low[row].ctypes, high[row].ctypes)
    return [low[:, 0], high[:, 0]]


@pytest.mark.filterwarnings("ignore::bdlsparse.DataWarning")
@pytest.mark.parametrize(("outputs", "kind"), [(1, "counts"), (2, "counts"), (2, "shares")])
def test_intervals_agree_on_either_scale_with_dates_and_missing_values(exported, outputs, kind):
    (path, run), random = exported, np.random.default_rng(0)
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 20_000, 90), "h")
    size = random.normal(size=90)
    y = np.floor(8 * np.exp(size)) * (size > size.min()) if kind == "counts" else random.beta(0.4, 0.4, 90)
    frame = pd.DataFrame({"when": times, "size": np.where(size > 1, np.nan, size), "y": y})
    data = bs.load_data(frame, task="regression")
    assert (data.train.target.shift is None) == (kind == "shares")
    posterior = posterior_of(data, bs.MLP([9, 16, outputs], seed=0))
    posterior.export(path, level=0.8)
    clocks = [each.timetuple() for each in times]
    days = [(each.date() - date(1970, 1, 1)).days for each in times]
    parts = [(clock.tm_yday - 1, (clock.tm_wday + 1) % 7, clock.tm_hour) for clock in clocks]
    x = np.column_stack([days, parts, frame["size"]]).astype(np.float32)
    found = run(path, x, 1) + (intervals_in_c(path, x, 0.8) if path.suffix == ".c" else [])
    expected = posterior.predict_raw(frame, level=0.8)
    names = ["mean", "total", "aleatoric", "epistemic", "low", "high"]
    np.testing.assert_allclose(np.column_stack(found), expected[names], atol=1e-5, rtol=1e-4)
    assert expected["low"].min() >= 0


@pytest.mark.filterwarnings("ignore::bdlsparse.DataWarning")
@pytest.mark.parametrize("kind", ["classes", "log-normal", "mostly zeros"])
def test_a_fitted_table_agrees_with_many_categories_and_unknown_values(exported, kind):
    (path, run), random = exported, np.random.default_rng(0)
    shop, size = random.integers(40, size=300) * (random.random(300) < 0.8), random.normal(size=300)
    amount = np.exp(size + shop % 2 + 0.3 * random.normal(size=300))
    y = {"classes": amount > 2, "log-normal": amount, "mostly zeros": amount * (random.random(300) < 0.3)}[
        kind
    ]
    frame = pd.DataFrame(
        {
            "shop": [f"shop {number}" for number in shop],
            "size": size,
            "often blank": np.where(size > 1, np.nan, random.normal(size=300)),
            "colour": random.choice(["red", "blue", None], 300),
            "member": random.choice([1, np.nan], 300),
            "took": pd.to_timedelta(random.integers(1, 9000, 300), "min"),
            "opens": [time(hour, 30) for hour in random.integers(24, size=300)],
            "sold": pd.date_range("2022-01-01", periods=300, freq="53h", tz="Asia/Tokyo"),
        }
    )
    data = bs.load_data(frame.assign(y=y), task=None if kind == "classes" else "regression")
    fitted = fit_posterior(data, effort=0.1, max_kilobytes=60, seed=0)
    fitted.save(path.with_suffix(".safetensors"))
    assert main(["export", str(path.with_suffix(".safetensors")), str(path)]) == 0

    new = frame[:8].copy()
    new.iloc[0, 0], new.iloc[1, 0], new.iloc[2, 1], new.iloc[3, 2] = "never seen", None, np.nan, np.nan
    new.iloc[4, 3], new.iloc[5, 3], new.iloc[6, :2] = "green", None, ["another", np.nan]
    new.iloc[7, 5:] = None
    in_utc = new.assign(sold=new["sold"].dt.tz_convert("UTC"))
    expected = bs.Ensemble.load(path.with_suffix(".safetensors")).predict_raw(in_utc)
    pd.testing.assert_frame_equal(expected, fitted.predict_raw(new))
    clock = new["sold"].dt.tz_localize(None)
    raw = new.drop(columns="sold").assign(
        took=new["took"].dt.total_seconds() / 3600,
        opens=[np.nan if each is None else each.hour + 0.5 for each in new["opens"]],
        days=(clock - pd.Timestamp(0)).dt.days,
        season=clock.dt.dayofyear - 1,
        weekday=(clock.dt.dayofweek + 1) % 7,
        hour=clock.dt.hour,
    )
    for column in data.preprocessing.columns:
        if column.categories:
            places = pd.Index(column.categories).get_indexer(new[column.name])
            raw[column.name] = np.where(new[column.name].isna(), np.nan, places)
    x = raw.to_numpy(np.float32)
    if kind == "classes":
        assert_same(run(path, x, 2), [expected.iloc[:, 4:], *expected.iloc[:, 1:4].T.to_numpy()])
    else:
        found = run(path, x, 1) + (intervals_in_c(path, x, 0.9) if path.suffix == ".c" else [])
        names = ["mean", "total", "aleatoric", "epistemic", "low", "high"]
        np.testing.assert_allclose(np.column_stack(found), expected[names], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("task", "kilobytes"), [("regression", 64), ("classification", 32)])
def test_max_kilobytes_is_the_flash_on_a_cortex_m4(tmp_path, task, kilobytes):
    frame, _ = table(tmp_path)
    data = bs.load_data(frame, label=ODD_NAMES[0] if task == "regression" else "label", task=task)
    fit_posterior(data, max_kilobytes=kilobytes, effort=0.02, seed=0).export(tmp_path / "p.c")
    flags = ["-O2", "-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard"]
    subprocess.run([compiler("arm-none-eabi-gcc"), *flags, "-c", "p.c"], cwd=tmp_path, check=True)
    sizes = subprocess.check_output(["arm-none-eabi-size", "p.o"], cwd=tmp_path, text=True)
    assert 600 * kilobytes < sum(map(int, sizes.split()[6:8])) <= 1000 * kilobytes


@settings(max_examples=10, deadline=None, derandomize=True, phases=[Phase.generate])
@given(
    widths=st.lists(st.integers(2, 300), min_size=2, max_size=4),
    chains=st.lists(
        st.tuples(st.sampled_from([1, 2, 6, 17]), st.sampled_from([0, 0.7, 0.99])), min_size=1, max_size=3
    ),
    bias=st.booleans(),
)
def test_any_mlp_in_c_agrees_with_python(tmp_path_factory, widths, chains, bias):
    torch.manual_seed(0)
    steps = [[nn.Linear(*shape, bias=bias), nn.ReLU()] for shape in pairwise(widths)]
    model, data = nn.Sequential(*chain(*steps))[:-1], cases(20, widths[:1], widths[-1])
    options = {"data": data, "backend": "torch", "prior_precision": 10.0}
    ensemble = bs.Ensemble([chain_of(model, sparsity, samples, **options) for samples, sparsity in chains])
    path = tmp_path_factory.mktemp("c") / "p.c"
    ensemble.export(path)
    assert_same(run_c(path, data.x[:4], widths[-1]), ensemble.uncertainty(data.x[:4], backend="torch"))


@pytest.mark.filterwarnings("ignore::bdlsparse.DataWarning")
def test_a_tables_raw_numbers_go_in_and_its_names_stay_text(exported, tmp_path):
    (path, run), (frame, data) = exported, table(tmp_path)
    ensemble = posterior_of(data, bs.MLP([5, 8, 3], seed=0))
    ensemble.save(tmp_path / "saved.safetensors")
    assert main(["export", str(tmp_path / "saved.safetensors"), str(path)]) == 0
    if path.suffix == ".c":
        library = compiled(path)
        classes, names = (
            list((ctypes.c_char_p * 4).in_dll(library, f"bdlsparse_{of}")) for of in ("classes", "columns")
        )
        lists = (ctypes.POINTER(ctypes.c_char_p) * 3).in_dll(library, "bdlsparse_categories")
        assert classes[3] is names[3] is lists[1][3] is None
        classes = [text.decode() for text in classes[:3]]
        columns = {
            names[i].decode(): [each.decode() for each in lists[i][:3]] if lists[i] else None
            for i in range(3)
        }
    else:
        notes = session_of(path).get_modelmeta().custom_metadata_map
        classes, columns = json.loads(notes["classes"]), json.loads(notes["columns"])
    names = [column.name for column in data.preprocessing.columns]
    assert classes == list(data.classes)
    assert columns == dict(
        zip(names, [None, list(data.preprocessing.columns[1].categories), None], strict=True)
    )
    assert {ODD_NAMES[0], ODD_NAMES[1]} < set(classes)

    new = frame.iloc[:6, :3].copy()
    new.iloc[0, 0], new.iloc[1, 1], new.iloc[2, 1] = np.nan, np.nan, "never seen"
    new.to_csv(tmp_path / "new.csv", index=False)
    expected = ensemble.predict_file(tmp_path / "new.csv")
    places = pd.Index(columns[names[1]]).get_indexer(new.iloc[:, 1])
    raw = np.stack([new.iloc[:, 0], np.where(new.iloc[:, 1].isna(), np.nan, places), new.iloc[:, 2]], axis=1)
    assert_same(
        run(path, raw.astype(np.float32), 3), [expected.iloc[:, 4:], *expected.iloc[:, 1:4].T.to_numpy()]
    )


def test_an_exponent_sharpens_the_probabilities_everywhere(exported):
    (path, run), chain, x = exported, chain_of(mlp()), cases().x[:5]
    bs.Ensemble(replace(chain, exponent=2.0)).save(path.with_suffix(".safetensors"))
    ensemble = bs.Ensemble.load(path.with_suffix(".safetensors"))
    ensemble.export(path)
    plain = bs.Ensemble(chain).uncertainty(x)
    expected = plain._replace(probs=plain.probs**2 / (plain.probs**2).sum(dim=1, keepdim=True))
    assert_same(run(path, x, 3), expected)
    assert_same([ensemble.predict(x), *ensemble.uncertainty(x)], [expected.probs, *expected])


def test_raw_pixels_go_in_channel_by_channel(exported, tmp_path):
    (path, run), random = exported, np.random.default_rng(0)
    pixels = (random.random((60, 3, 5, 6)) * np.array([60, 120, 255])[:, None, None]).astype(np.uint8)
    np.savez(tmp_path / "images.npz", x=pixels, y=random.integers(3, size=60))
    data = bs.load_data(tmp_path / "images.npz")
    ensemble = posterior_of(data, bs.MLP([90, 7, 3], seed=0))
    ensemble.export(path)
    assert_same(
        run(path, pixels[:5].astype(np.float32), 3),
        ensemble.uncertainty(data.preprocessing.encode(pixels[:5])),
    )


def test_the_manuals_examples_run(tmp_path, monkeypatch, onnx):
    page = (ROOT / "book" / "manual" / "deploying.md").read_text()
    code = {kind: page.split(f"```{kind}\n")[1].split("```")[0] for kind in ("c", "python")}
    ensemble, found = bs.Ensemble(chain_of(mlp())), {}
    monkeypatch.chdir(tmp_path)
    for name in ("posterior.c", "posterior.onnx"):
        ensemble.export(name)
    exec(code["python"], found)
    assert_same([found["probs"]], [ensemble.predict(torch.from_numpy(found["x"]), backend="torch")])
    subprocess.run([compiler("cc"), "-xc", "-", "-lm"], input=code["c"], text=True, check=True)
    assert subprocess.check_output("./a.out", text=True).startswith(f"0: {found['probs'][0, 0]:.3f}")


def test_the_c_file_builds_for_a_cortex_m_in_the_memory_that_it_states(tmp_path, subset):
    bs.Ensemble(chain_of(bs.MLP200(seed=0), 0.95, 5, data=subset.test), data=subset).export(tmp_path / "p.c")
    target = ["-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-fstack-usage"]
    subprocess.run([compiler("arm-none-eabi-gcc"), *STRICT, *target, "-c", "p.c"], cwd=tmp_path, check=True)

    def output(tool):
        return subprocess.check_output(
            [f"arm-none-eabi-{tool[0]}", *tool[1:], "p.o"], cwd=tmp_path, text=True
        ).split()

    flash, stack = stated_memory(tmp_path / "p.c").values()
    text, data, bss = map(int, output(["size"])[6:9])
    assert (data, bss) == (0, 0)
    assert flash < text < flash + 3000
    frames = [int(line.split()[-2]) for line in (tmp_path / "p.su").read_text().splitlines()]
    assert stack - 100 < sum(frames) < stack + 500
    assert set(output(["nm", "-u"])) <= {"U", "expf", "logf", "fmaxf", "fminf", "memset", "memcpy"}


class Tokens(nn.Module):
    """Whole numbers in, a tied weight, and a buffer that is not saved."""

    def __init__(self):
        super().__init__()
        self.embedding, self.out = nn.Embedding(3, 6), nn.Linear(6, 3, bias=False)
        self.out.weight = self.embedding.weight
        self.register_buffer("places", torch.linspace(0, 1, 5)[:, None], persistent=False)

    def forward(self, x):
        return self.out((self.embedding(x) * self.places).mean(dim=1))


@pytest.mark.parametrize("kind", ["BatchNorm and dropout", "tokens", "ResNet20"])
def test_other_models_in_onnx_take_any_number_of_cases(kind, onnx, tmp_path):
    torch.manual_seed(0)
    model, data = {
        "BatchNorm and dropout": (noisy_net(), cases()),
        "tokens": (Tokens(), bs.Split(torch.randint(3, (50, 5)), cases().y)),
        "ResNet20": (bs.ResNet20(3, seed=0), cases(7, (3, 32, 32))),
    }[kind]
    options = {"data": data, "lr": 1e-4, "backend": "torch"}
    ensemble = bs.Ensemble([chain_of(model, 0.9, 2, seed, **options) for seed in (0, 1)])
    ensemble.export(tmp_path / "p.onnx", example=None if kind == "ResNet20" else data.x[:1])
    onnx.checker.check_model(tmp_path / "p.onnx", full_check=True)
    for number in (1, 7):
        assert_same(
            run_onnx(tmp_path / "p.onnx", data.x[:number]),
            ensemble.uncertainty(data.x[:number], backend="torch"),
        )
    written = onnx.load(tmp_path / "p.onnx")
    assert written.ir_version == 8
    assert {each.name for each in written.graph.initializer} <= {
        n for node in written.graph.node for n in node.input
    }
    assert b"site-packages" not in (tmp_path / "p.onnx").read_bytes()
    assert (tmp_path / "p.onnx").stat().st_size < 1.5 * ensemble.nbytes + 50_000


class Branching(nn.Linear):
    def forward(self, x):
        return super().forward(x if x.sum() > 0 else -x)


class Noisy(nn.Linear):
    def forward(self, x):
        return super().forward(x + 5 * torch.randn_like(x))


@pytest.mark.parametrize(
    ("model", "name", "has_example", "message"),
    [
        (mlp(), "p.txt", False, "end p.txt in .onnx or .c"),
        (noisy_net(), "p.c", False, "Only a plain MLP"),
        (noisy_net(), "p.onnx", False, "Pass example="),
        (Branching(12, 3), "p.onnx", True, "must not branch"),
        (Noisy(12, 3), "p.onnx", True, "draw no random numbers"),
    ],
)
@pytest.mark.usefixtures("onnx")
def test_what_cannot_be_exported_is_refused_and_the_old_file_stays(
    model, name, has_example, message, tmp_path
):
    before = b"written by bdlsparse" if name.endswith(".c") else b"\x12\x09bdlsparse"
    (tmp_path / name).write_bytes(before)
    with pytest.raises(ValueError, match=message):
        bs.Ensemble(chain_of(model)).export(tmp_path / name, example=cases().x if has_example else None)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_column_that_float32_rounds_coarsely_is_named(tmp_path):
    _, data = table(tmp_path, offset=1.7e9)
    with pytest.warns(bs.DataWarning, match="say .*coarsely"):
        posterior_of(data, bs.MLP([5, 3], seed=0)).export(tmp_path / "p.c")


def test_the_command_does_not_write_over_its_ensemble(tmp_path):
    bs.Ensemble(chain_of(mlp())).save(tmp_path / "saved")
    (tmp_path / "p.c").symlink_to(tmp_path / "saved")
    assert main(["export", str(tmp_path / "saved"), str(tmp_path / "p.c")]) == 2


def test_an_export_replaces_only_an_export_and_holds_what_is_frozen(exported):
    (path, run), model = exported, mlp()
    model.layers[0].requires_grad_(False)
    ensemble, x = bs.Ensemble(chain_of(model, 0.3)), cases().x[:3]
    for _ in range(2):
        ensemble.export(path)
    assert_same(run(path, x, 3), ensemble.uncertainty(x, backend="torch"))
    path.write_text("int main(void) {}")
    with pytest.raises(ValueError, match="is not an export"):
        ensemble.export(path)


def test_two_c_files_share_a_program_and_know_a_missing_value_under_fast_math(tmp_path):
    frame, data = table(tmp_path)
    numbers = bs.load_data(frame.drop(columns="label"), task="regression")
    ensemble = posterior_of(data, bs.MLP([5, 8, 3], seed=0))
    ensemble.export(tmp_path / "a.c", prefix="kind")
    ensemble.export(tmp_path / "b.c", prefix="twin")
    posterior_of(numbers, bs.MLP([4, 8, 1], seed=0)).export(tmp_path / "c.c", prefix="size")
    program = """#include <stdio.h>
        #include <stdlib.h>
        int values, masks, counts, means, add, average, noise, Sum, SAMPLES;
        #include "a.c"
        #include "b.c"
        #include "c.c"
        int main(int n, char **words) {
            float x[KIND_INPUTS] = {strtof(words[1], 0), strtof(words[1], 0), 0}, p[KIND_CLASSES];
            kind_predict(x, p);
            printf("%f", p[0]);
        }"""
    subprocess.run(
        [compiler("cc"), "-Ofast", "-xc", "-", "-lm"], input=program, text=True, check=True, cwd=tmp_path
    )
    with pytest.warns(bs.DataWarning):
        expected = ensemble.predict_raw(pd.DataFrame([[np.nan, np.nan, 0]], columns=frame.columns[:3]))
    assert float(subprocess.check_output([tmp_path / "a.out", "nan"])) == pytest.approx(
        expected.iloc[0, 4], abs=1e-4
    )
    with pytest.raises(ValueError, match="prefix must be"):
        ensemble.export(tmp_path / "a.c", prefix="a b")
