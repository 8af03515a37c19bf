"""Finding notebooks, checking their parameters, and executing them with papermill."""

import argparse
import importlib.util
import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..method.common.checks import UsageError, check_choice, check_count
from ..method.common.files import check_apart
from ..method.common.progress import PROGRESS_VARIABLE
from ..study.execution.estimate import EstimateGivenError
from ..study.parameters import as_list, environment
from ..study.profiles import CIFAR_PROFILES, default_profile, get_profile

RECORDED_TAG = "recorded"  # marks the cell at which a chapter's live part ends
_OWN_FLAGS = ("dataset", "profile", "seed")


class ChapterError(RuntimeError):
    """A notebook or the book's build failed."""


@dataclass(frozen=True)
class Execution:
    notebook: Path
    parameters: dict[str, Any]
    declared: list[str]

    @property
    def name(self) -> str:
        varying = (self.parameters[key] for key in _OWN_FLAGS if key in self.parameters)
        return "-".join(map(str, (self.notebook.stem, *varying)))

    def read(self) -> Any:
        import nbformat

        return nbformat.read(self.notebook, as_version=4)

    def first_cell_tagged(self, tag: str) -> int | None:
        return next(
            (i for i, cell in enumerate(self.read().cells) if tag in cell.metadata.get("tags", ())), None
        )

    def by_part(self) -> list["Execution"]:
        """One for each of the independent experiments that the notebook's parameter `parts` lists."""
        import papermill

        if "parts" not in self.declared:
            return [self]
        usual = papermill.inspect_notebook(str(self.notebook))["parts"]["default"]
        parts = as_list(self.parameters.get("parts", usual))
        return [replace(self, parameters=self.parameters | {"parts": part}) for part in parts]

    def live_part(self) -> Any | None:
        """The notebook up to its recorded part; None if it has no such parts."""
        notebook = self.read()
        end = self.first_cell_tagged(RECORDED_TAG)
        if end is None:
            return None
        del notebook.cells[end:]
        return notebook

    def execute(self, output: Path, notebook: Any = None, variables: Mapping[str, str] | None = None) -> None:
        import papermill
        from nbclient.exceptions import DeadKernelError
        from traitlets.config import Config

        check_apart("--out", output, self.notebook)
        output.parent.mkdir(parents=True, exist_ok=True)
        # Bars go to the terminal, so that none is left in the notebook.
        bars = {PROGRESS_VARIABLE: os.environ.get(PROGRESS_VARIABLE) or "terminal"}
        try:
            with environment(bars | dict(variables or {})), tempfile.TemporaryDirectory() as private:
                # Sockets in a private folder, where there are such, rather than open TCP ports.
                sockets = {"transport": "ipc", "ip": f"{private}/kernel"} if os.name == "posix" else {}
                executed = papermill.execute_notebook(
                    notebook or self.read(),
                    str(output),
                    self.parameters,
                    progress_bar=False,
                    config=Config(KernelManager=Config(sockets)),
                )
        except papermill.PapermillExecutionError as error:
            if error.ename == EstimateGivenError.__name__:
                return
            raise ChapterError(f"{self.name} failed: {error.ename}: {error.evalue} See {output}.") from error
        except DeadKernelError as error:
            raise ChapterError(f"{self.name} failed: its kernel died, perhaps out of memory.") from error
        # papermill swallows a Ctrl-C, and returns the notebook as far as it got.
        if any(cell.metadata["papermill"]["status"] == "running" for cell in executed.cells):
            raise KeyboardInterrupt


def plan(
    options: argparse.Namespace, chapters: Sequence[str], datasets: Sequence[str], seeds: Sequence[str]
) -> list[Execution]:
    """Every execution that the arguments ask for, once all of them are known to be valid."""
    if importlib.util.find_spec("papermill") is None:
        raise ImportError('This command needs the book\'s tools. In the checkout, run: pip install ".[book]"')
    import papermill

    if options.profile is None:
        options.profile = default_profile()
    try:
        notebooks = _find(options.root / "notebooks", chapters)
        declared = {path: list(papermill.inspect_notebook(str(path))) for path in notebooks}
        given = dict(options.parameter)
        for name in given:
            if name in _OWN_FLAGS:
                raise ValueError(f"Set {name} with --{name}, not with -p.")
            check_choice("parameter", name, dict.fromkeys(n for names in declared.values() for n in names))
        for flag, values_given in (("--dataset", datasets), ("--seed", seeds)):
            if not all(map(as_list, values_given)):
                raise ValueError(f"{flag} is empty. Give it a value, or leave it out.")
        executions: dict[str, Execution] = {}
        for dataset in as_list(",".join(datasets)):
            get_profile(options.profile, dataset)
            for seed in as_list(",".join(seeds)):
                check_count("A seed", seed, minimum=0)
                values = {"dataset": dataset, "profile": options.profile, "seed": seed}
                values |= {name: None if value == "None" else value for name, value in given.items()}
                for path, names in declared.items():
                    if options.profile in CIFAR_PROFILES and "dataset" not in names:
                        if chapters:
                            raise ValueError(
                                f"{path.stem} does not run on CIFAR, so it has no {options.profile} profile."
                            )
                        continue
                    execution = Execution(
                        path, {name: values[name] for name in values if name in names}, names
                    )
                    executions.setdefault(execution.name, execution)
    except ValueError as error:
        raise UsageError(str(error)) from error
    return list(executions.values())


def _find(folder: Path, chapters: Sequence[str]) -> list[Path]:
    known = {path.stem: path for path in sorted(folder.glob("*.ipynb"))}
    paths = []
    for chapter in chapters or known:
        if chapter.endswith(".ipynb") and Path(chapter).is_file():
            paths.append(Path(chapter))
        elif known:
            check_choice("chapter", Path(chapter).stem, known)
            paths.append(known[Path(chapter).stem])
    if len(paths) < max(len(chapters), 1):
        raise ValueError(
            f"There are no notebooks in {folder.absolute()}. Run this in the checkout, or pass --root."
        )
    return paths
