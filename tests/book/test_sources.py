"""What is committed: notebooks in step with their sources, clean outputs, and manual code that runs."""

import ast
import base64
import doctest
import importlib
import io
import json
import re
import runpy
import sys
import tomllib
from types import SimpleNamespace

import jupytext
import pytest
import torch
import yaml
from PIL import Image
from toys import ROOT

import bdlsparse
from bdlsparse.cli.address import repository_address, with_address, with_launch_buttons
from bdlsparse.cli.book import FOLDING_TAGS

NOTEBOOKS = sorted({path.with_suffix(".ipynb") for path in (ROOT / "notebooks").glob("*.*py*")})


def cells_of(path):
    return [
        (cell.cell_type, cell.source, cell.metadata.get("tags", [])) for cell in jupytext.read(path).cells
    ]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_is_in_step_executed_and_clean(path):
    assert cells_of(path) == cells_of(path.with_suffix(".py")), "run `make notebooks`"
    notebook = jupytext.read(path)
    assert "{cite}" not in path.read_text(), "only the book would render it"
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in code)
    outputs = [output for cell in code for output in cell.outputs]
    assert not [
        output for output in outputs if output.output_type == "error" or output.get("name") == "stderr"
    ]
    for output in outputs:
        picture = output.get("data", {}).pop("image/png", None)
        if output.get("metadata", {}).get("bdlsparse", {}).pop("narrow", None):
            assert Image.open(io.BytesIO(base64.b64decode(picture))).width > 550, "the phone's took its place"
    text = json.dumps([outputs, notebook.metadata])
    assert not re.findall(r"Warning|%\||widget-view|/(?:home|root|Users|tmp|work)/|site-packages", text)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_chapter_asserts_nothing_computes_little_prose_and_folds_in_colab_too(path):
    code = [cell for cell in jupytext.read(path).cells if cell.cell_type == "code"]
    assert not [cell for cell in code if re.search(r"^ *assert ", cell.source, re.MULTILINE)]
    assert sum(cell.source.count("viz.say(") for cell in code) <= 2
    for cell in code:
        is_folded = bool(FOLDING_TAGS.intersection(cell.metadata.get("tags", [])))
        assert cell.source.startswith("# @title ") == (cell.metadata.get("cellView") == "form") == is_folded


def imports_of(path):
    code = "\n".join(source for kind, source, _ in cells_of(path.with_suffix(".py")) if kind == "code")
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield from (
                f"{node.module}.{name.name}" if isinstance(node, ast.ImportFrom) else name.name
                for name in node.names
            )


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_chapter_imports_only_what_the_package_installs(path):
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    modules = {re.match(r"[\w-]+", each)[0].replace("scikit-learn", "sklearn") for each in declared}
    modules |= {"bdlsparse", "IPython", *sys.stdlib_module_names}  # a kernel has IPython
    assert {name.partition(".")[0] for name in imports_of(path)} <= modules


@pytest.mark.parametrize(
    "path",
    [path for path in NOTEBOOKS if path.stem != "your_data"],
    ids=lambda path: path.stem,
)
def test_a_chapter_imports_only_what_the_reference_lists(path, built):
    listed = set(
        re.findall(r'id="(?:module-)?(bdlsparse[\w.]*)"', (built / "book/manual/api.html").read_text())
    )
    assert {name for name in imports_of(path) if name.startswith("bdlsparse")} <= listed


def test_every_notebook_starts_with_the_same_install_cell():
    (first,) = {next(source for kind, source, _ in cells_of(path) if kind == "code") for path in NOTEBOOKS}
    assert 'REPOSITORY = "file:///a\\"b"' in with_address(first, 'file:///a"b')


@pytest.mark.parametrize("page", ["README.md", "book/manual/quickstart.md", "book/manual/library.md"])
def test_the_examples_in_the_prose_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example in re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        names = {}
        exec(example, names)
        bs, test = names["bs"], names["data"].test
        if test.target:
            assert bs.rmse(names["prediction"], test.y) < 0.9 * test.y.std()
        else:
            assert bs.accuracy(names["probs"], test.y) > 0.75


def test_the_estimators_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "book/manual/fitting.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert 0.83 < names["y_new"].between(*names["intervals"].T).mean() < 0.97
    assert (tmp_path / "progression.c").exists()


def test_the_docstrings_examples_run():
    paths = [path for path in (ROOT / "bdlsparse").rglob("*.py") if ">>> " in path.read_text()]
    names = [
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__") for path in paths
    ]
    assumed = {"bs": bdlsparse, "torch": torch}
    found = [
        test
        for name in names
        for test in doctest.DocTestFinder().find(importlib.import_module(name), extraglobs=assumed)
    ]
    outcomes = [doctest.DocTestRunner().run(test) for test in found if test.examples]
    assert len(outcomes) >= 20
    assert not any(outcome.failed for outcome in outcomes)


@pytest.mark.parametrize(
    ("remote", "address"),
    [
        ("git@github.com:owner/name.git", "https://github.com/owner/name"),
        ("https://user:secret@github.com/owner/name", "https://github.com/owner/name"),
        ("/some/folder", ""),
        ("", ""),
    ],
)
def test_the_address_is_the_configured_one_or_a_github_remote(remote, address, monkeypatch):
    monkeypatch.setattr("bdlsparse.cli.address.output_of", lambda *_: remote)
    config = yaml.safe_load((ROOT / "_config.yml").read_text()) | {"repository": {"url": ""}}
    assert repository_address(ROOT, config) == address
    assert repository_address(ROOT, {"repository": {"url": "chosen"}}) == "chosen"
    assert ("colab_url" in with_launch_buttons(config, address)["launch_buttons"]) == bool(address)


@pytest.mark.parametrize(
    ("suffix", "labels"), [(".md", ["source"]), (".ipynb", ["colab", "source", "download-wheel-button"])]
)
def test_only_a_notebook_offers_colab_and_the_wheel(tmp_path, suffix, labels):
    (tmp_path / "book" / "_static").mkdir(parents=True)
    (tmp_path / "book" / "_static" / "bdlsparse-1.whl").touch()
    groups = [
        {"label": "launch-buttons", "buttons": [{"label": "colab"}]},
        {"label": "download-buttons", "buttons": [{"label": "source"}]},
    ]
    context = {"header_buttons": groups, "page_source_suffix": suffix, "pathto": lambda path, _: path}
    mend_buttons = runpy.run_path(ROOT / "book" / "extension.py")["mend_buttons"]
    mend_buttons(SimpleNamespace(srcdir=tmp_path), "page", "", context, None)
    assert [button["label"] for group in groups for button in group["buttons"]] == labels
