"""Building the book in a staging tree, so that the checkout stays clean."""

import shutil
import subprocess
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from ..common.progress import PROGRESS_VARIABLE
from ..study.execution.pools import ONE_THREAD, default_workers
from ..study.parameters import environment
from .address import repository_address, with_address, with_launch_buttons
from .chapters import ChapterError, Execution, plan
from .commands import for_each

BENCHMARK_TAG = "benchmark"  # a chapter with such a cell runs by itself
_BUILD = "from jupyter_book.cli.main import main; main()"
_BUILD_FLAGS = ("build", "-W", "--keep-going", "-q")


def book(options: Namespace) -> bool:
    """Execute every chapter, and build the book into _build/html with warnings as errors."""
    root: Path = options.root.absolute()
    executions = plan(options, [], ["fmnist"], ["0"])
    stage = root / "_build" / "stage"
    address = _prepare(root, stage)
    if not _execute_all(executions, stage / "notebooks", options):
        return False
    for execution in executions:
        executed, source = (
            stage / "notebooks" / execution.notebook.name,
            execution.notebook.with_suffix(".py"),
        )
        _tidy(executed, address, keep_parameters=not options.update)
        if options.update:
            shutil.copy(executed, execution.notebook)
            source.write_text(with_address(source.read_text(encoding="utf-8"), address), encoding="utf-8")
    for stale in ("html", ".doctrees", "jupyter_execute"):
        shutil.rmtree(root / "_build" / stale, ignore_errors=True)
    command = [sys.executable, "-c", _BUILD, *_BUILD_FLAGS, "--path-output", str(root), str(stage)]
    built = subprocess.run(command, capture_output=True, text=True, check=False)
    if built.returncode:
        raise ChapterError(f"jupyter-book failed:\n{built.stdout}{built.stderr}")
    print(f"The book is built. Open {(root / '_build' / 'html' / 'index.html').as_uri()}")
    return True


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


def _tidy(path: Path, address: str, keep_parameters: bool) -> None:
    """Remove papermill's time stamps and paths, and fold or drop the cell that it injected."""
    import nbformat

    notebook = nbformat.read(path, as_version=4)
    for key in ("papermill", "widgets"):
        notebook.metadata.pop(key, None)
    for cell in list(notebook.cells):
        tags = cell.metadata.get("tags", [])
        cell.metadata = {"tags": tags} if tags else {}
        cell.source = with_address(cell.source, address)
        for output in cell.get("outputs", []):
            output.get("data", {}).pop("application/vnd.jupyter.widget-view+json", None)  # its kernel is gone
        if "injected-parameters" in tags:
            tags.append("hide-cell")
            if not keep_parameters:
                notebook.cells.remove(cell)
    nbformat.write(notebook, path)
