"""The package works outside the checkout, as pip installs it."""

import os
import shutil
import subprocess
import sys

import pytest
from toys import ROOT, python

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


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_example(tmp_path, source):
    project, site = tmp_path / "project", tmp_path / "site"
    shutil.copytree(ROOT / "bdlsparse", project / "bdlsparse", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, project)
    if source == "wheel":
        run(sys.executable, "-m", "build", "--no-isolation", project)
        (target,) = (project / "dist").glob("*.whl")
    else:
        for step in (
            ["init"],
            ["add", "."],
            ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "test"],
        ):
            run("git", *step, cwd=project)
        target = f"git+{project.as_uri()}"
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

    location, recorded, accuracy = python(
        EXAMPLE, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(site)}
    ).split()
    assert location.startswith(str(site))
    assert int(recorded) > 0
    assert float(accuracy) > 0.78
    assert (site / "bdlsparse" / "data" / "FASHION-MNIST-LICENSE").exists()
    assert (site / "bin" / "bdlsparse").exists()
