"""Building the book in a staging tree, so that the checkout stays clean."""

import shutil
import subprocess
import sys
import tempfile
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..method.common.progress import PROGRESS_VARIABLE
from ..study.execution.pools import ONE_THREAD, default_workers
from ..study.parameters import PAGES_VARIABLE, environment
from .address import repository_address, with_address, with_launch_buttons
from .chapters import ChapterError, Execution, plan
from .commands import for_each

BENCHMARK_TAG = "benchmark"  # a chapter with such a cell runs by itself
FOLDING_TAGS = {"hide-input", "hide-cell", "remove-input", "remove-cell"}
_BUILD = "from jupyter_book.cli.main import main; main()"
_BUILD_FLAGS = ("build", "-W", "--keep-going", "-q")


def book(options: Namespace) -> bool:
    """Execute every chapter, and build the book into _build/html with warnings as errors."""
    root: Path = options.root.absolute()
    executions = plan(options, [], ["fmnist"], ["0"])
    stage = root / "_build" / "stage"
    address = _prepare(root, stage)
    with environment({PAGES_VARIABLE: "1"}):
        if not _execute_all(executions, stage / "notebooks", options):
            return False
    if not address:
        _offer_wheel(root, stage)
    for execution in executions:
        executed = stage / "notebooks" / execution.notebook.name
        source = execution.notebook.with_suffix(".py")
        _tidy(executed, address)
        if options.update:
            shutil.copy(executed, execution.notebook)
            source.write_text(with_address(source.read_text(encoding="utf-8"), address), encoding="utf-8")
    for stale in ("html", ".doctrees", "jupyter_execute"):
        shutil.rmtree(root / "_build" / stale, ignore_errors=True)
    command = [sys.executable, "-c", _BUILD, *_BUILD_FLAGS, "--path-output", str(root), str(stage)]
    _run("jupyter-book", command)
    print(f"The book is built. Open {(root / '_build' / 'html' / 'index.html').as_uri()}")
    return True


def _run(tool: str, command: list[str]) -> None:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        raise ChapterError(f"{tool} failed:\n{done.stdout}{done.stderr}")


def _offer_wheel(root: Path, stage: Path) -> None:
    """With no address to install from, a downloaded notebook needs one. A copy keeps the checkout clean."""
    if not (root / "pyproject.toml").exists():
        return
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(
            root / "bdlsparse", Path(copy, "bdlsparse"), ignore=shutil.ignore_patterns("__pycache__")
        )
        for name in ("pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(root / name, copy)
        build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", copy]
        _run("Building the wheel", [*build, "--outdir", str(stage / "book" / "_static")])


def _execute_all(executions: list[Execution], folder: Path, options: Namespace) -> bool:
    def execute(execution: Execution) -> None:
        execution.execute(folder / execution.notebook.name)

    if options.profile == "paper" or options.parameter:
        return for_each(executions, execute)
    # Short chapters are mostly start-up, so each gets a core, not a pool. Timings need a quiet machine.
    alone = [each for each in executions if each.first_cell_tagged(BENCHMARK_TAG) is not None]
    others = [
        replace(each, parameters=each.parameters | {"workers": "1"}) if "workers" in each.declared else each
        for each in executions
        if each not in alone
    ]
    timed = for_each(alone, execute)
    with environment({PROGRESS_VARIABLE: "off", **ONE_THREAD}):
        return for_each(others, execute, at_once=min(default_workers("cpu"), 4)) and timed


def _prepare(root: Path, stage: Path) -> str:
    """Copy all but the notebooks into the staging tree, and return the repository's address."""
    import yaml

    shutil.rmtree(stage, ignore_errors=True)
    shutil.copytree(root / "book", stage / "book")
    shutil.copy(root / "_toc.yml", stage)
    config = yaml.safe_load((root / "_config.yml").read_text(encoding="utf-8"))
    address = repository_address(root, config)
    (stage / "_config.yml").write_text(yaml.safe_dump(with_launch_buttons(config, address)))
    return address


def _tidy(path: Path, address: str) -> None:
    """Remove papermill's time stamps and paths, and the cell that it injected."""
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    for key in ("papermill", "widgets"):
        notebook.metadata.pop(key, None)
    for cell in list(notebook.cells):
        tags = cell.metadata.get("tags", [])
        cell.metadata = {"tags": tags} if tags else {}
        if FOLDING_TAGS.intersection(tags):
            cell.metadata["cellView"] = "form"  # Colab ignores the tags, and shows only the cell's @title
        cell.source = with_address(cell.source, address)
        for output in cell.get("outputs", []):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)  # its kernel is gone
        if "injected-parameters" in tags:
            notebook.cells.remove(cell)
    nbformat.write(notebook, path)
