"""The package works outside the checkout, as pip installs it."""

import io
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from functools import partial
from pathlib import Path

import nbformat
import numpy as np
import pandas as pd
import pytest
from toys import ROOT, python

from bdlsparse.cli.address import with_address
from bdlsparse.cli.chapters import Execution
from bdlsparse.study import recorded_table

EXAMPLE = """
import bdlsparse as bs

data = bs.load_data("fmnist-subset")
model = bs.MLP200()
mask = bs.random_layerwise_mask(model, 0.89, seed=0)
bs.train_sgd(model, data.train, mask=mask, epochs=60, seed=0)
chain = bs.sample_sghmc(model, data.train, mask=mask, burn_in=50, samples=50, temperature=1.0, seed=0)

posterior = bs.Ensemble([chain])
probs = posterior.predict(data.test.x)
scores = bs.accuracy(probs, data.test.y), bs.nll(probs, data.test.y), bs.ece(probs, data.test.y)
posterior.save("posterior.safetensors")
assert bs.Ensemble.load("posterior.safetensors").predict(data.test.x).equal(probs)
bs.SGHMC(model.named_parameters(), lr=0.01, friction=0.1, num_data=60_000,
         prior_precision=60.0, temperature=1.0, mask=mask)
print(bs.__file__, len(bs.recorded_results()), scores[0])
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def project(tmp_path):
    """A git repository of the package as it is now."""
    folder = tmp_path / "project"
    shutil.copytree(ROOT / "bdlsparse", folder / "bdlsparse", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    for step in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test"],
    ):
        run("git", *step, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_example(tmp_path, project, source):
    site, target = tmp_path / "site", f"git+{project.as_uri()}"
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", project)
        (target,) = (project / "dist").glob("*.whl")
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        site,
        target,
    )
    shutil.rmtree(project)

    exports = ["posterior.c", "posterior.onnx"] if source == "wheel" else []
    location, recorded, accuracy = python(
        EXAMPLE + "".join(f"bs.Ensemble(chain[:2]).export({name!r})\n" for name in exports),
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(site)},
    ).split()
    assert location.startswith(str(site))
    assert int(recorded) > 0
    assert float(accuracy) > 0.78
    assert (site / "bdlsparse" / "method" / "data" / "FASHION-MNIST-LICENSE").exists()
    assert (site / "bin" / "bdlsparse").exists()
    assert all((tmp_path / name).stat().st_size > 100_000 for name in exports)
    if source == "wheel":
        check_from_a_sheet_to_c(site, tmp_path)
        check_a_readers_mask_over_three_seeds(site, tmp_path)


def check_a_readers_mask_over_three_seeds(site, folder):
    """The three steps of "Try your own idea", at the smallest profile and with the seeds side by side."""
    page = (ROOT / "book/manual/own_idea.md").read_text()
    mask, _, tuning, *_ = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    (loop,) = re.findall(r"```bash\n(.*?)```", page, re.DOTALL)
    (folder / "mine.py").write_text(mask)
    live_part = Execution(
        ROOT / "notebooks" / "random_masks.ipynb", {}, []
    ).live_part()  # the rest only draws
    nbformat.write(live_part, folder / "random_masks.ipynb")
    paths = {"PYTHONPATH": str(site), "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    loop = loop.replace("profile paper", "profile smoke").replace("results\ndone", "results &\ndone; wait")
    run("bash", "-c", loop, cwd=folder, env=os.environ | paths)
    rows = recorded_table("metrics", folder / "results")
    assert sorted(rows["seed"]) == [0, 1, 2]
    assert set(rows[["method", "chains", "level"]].itertuples(index=False)) == {("SNIP", 10, 83)}
    assert "weight_decay" in python(tuning.replace('"quick"', '"smoke"'), cwd=folder, env=os.environ | paths)


MAIN_C = """
#include <stdio.h>
#include "price.c"
int main(void) {
    float x[PRICE_INPUTS] = {85, 1}, low, high;
    price_interval(x, 0.9f, &low, &high);
    printf("%f %f", low, high);
}
"""


def check_from_a_sheet_to_c(site, folder):
    random = np.random.default_rng(0)
    houses = pd.DataFrame(
        {"area": random.lognormal(4.5, 0.5, 80), "town": random.choice(["Bodø", "Oslo"], 80)}
    )
    houses.assign(price=houses["area"] * random.lognormal(8, 0.2, 80)).to_excel(
        folder / "houses.xlsx", index=False
    )
    pd.DataFrame({"town": ["Oslo"], "area": [85]}).to_excel(folder / "new.xlsx", index=False)
    command = partial(run, site / "bin" / "bdlsparse", cwd=folder, env=os.environ | {"PYTHONPATH": str(site)})
    command("fit", "houses.xlsx", "--label", "price", "--task", "regression", "--effort", "0.3")
    answers = pd.read_csv(io.StringIO(command("predict", "houses.safetensors", "new.xlsx")))
    command("export", "houses.safetensors", "price.c", "--prefix", "price")
    (folder / "main.c").write_text(MAIN_C)
    run("cc", "main.c", "-lm", cwd=folder)
    low, high = map(float, run(folder / "a.out").split())
    assert [low, high] == pytest.approx(answers.loc[0, ["low", "high"]].tolist(), rel=1e-4)
    assert low < 85 * np.exp(8) < high < 4 * low


def like_colab(folder):
    """A new environment with Colab's widget versions. It borrows our torch, but not the package."""
    venv.create(folder)
    borrowed = folder / "borrowed"
    borrowed.mkdir()
    absent = (
        "bdlsparse",
        "widget",
        "pyro",
        "jupyter_book",
        "myst",
        "sphinx",
        "jupytext",
        "dask",
        "distributed",
    )
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not any(word in entry.name.lower() for word in absent):
            (borrowed / entry.name).symlink_to(entry)
    (next(folder.glob("lib/*/site-packages")) / "borrowed.pth").write_text(str(borrowed))
    interpreter = folder / "bin" / "python"
    run(interpreter, "-m", "pip", "install", "-q", "--no-compile", "ipywidgets==7.7.1", "anywidget==0.9.21")
    return interpreter


def test_a_lone_notebook_installs_the_package_beside_colabs_versions(tmp_path, project):
    interpreter, lone = like_colab(tmp_path / "colab"), tmp_path / "lone"
    (lone / "bdlsparse").mkdir(parents=True)  # as cloning the repository leaves one
    notebook = nbformat.read(ROOT / "notebooks" / "frontier.ipynb", as_version=4)
    install = next(cell for cell in notebook.cells if cell.cell_type == "code")
    unset = subprocess.run(
        [interpreter, "-c", with_address(install.source, "")], cwd=lone, capture_output=True, text=True
    )
    assert "choose .whl in the download menu" in unset.stderr

    def versions():
        frozen = run(interpreter, "-m", "pip", "freeze", cwd=lone).splitlines()
        return [line for line in frozen if line.startswith(("torch", "ipywidgets", "anywidget", "numpy"))]

    before = versions()
    install.source = with_address(install.source, project.as_uri())
    nbformat.write(notebook, lone / "lone.ipynb")
    run(interpreter, "-m", "papermill", "lone.ipynb", "out.ipynb", cwd=lone)
    assert versions() == before
    assert "ipywidgets==7.7.1" in before
    assert list((tmp_path / "colab").glob("lib/*/site-packages/bdlsparse/viz/static/trade_offs.js"))
    executed = nbformat.read(lone / "out.ipynb", as_version=4)
    outputs = [output.get("data", {}) for cell in executed.cells for output in cell.get("outputs", [])]
    assert sum("application/vnd.jupyter.widget-view+json" in output for output in outputs) >= 3
