"""The code in the exercises' folded solutions runs after its chapter, and prints its answer."""

import re
from unittest.mock import Mock

import jupytext
import pytest
import seaborn as sns
from toys import ROOT

CHAPTERS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.py"))
# Where the solutions need only the start of a chapter: the last variable to wait for.
ENOUGH = dict.fromkeys(["optimized_masks", "random_masks", "mixing", "sampling_or_optimizing"], "study")
ENOUGH["cost"] = "sparse"


@pytest.mark.filterwarnings("ignore::bdlsparse.EmptyLayerWarning")
@pytest.mark.parametrize("chapter", CHAPTERS)
def test_every_exercise_has_a_solution_that_runs(chapter, live, monkeypatch, capsys):
    monkeypatch.setattr(sns, "lineplot", lambda *_, **__: None)  # which takes most of the time
    monkeypatch.setattr("bdlsparse.viz.plot_distances", lambda _: None)
    monkeypatch.setattr("IPython.display.display", Mock())  # outside a kernel, it returns no handle
    exercises = (
        jupytext.read(ROOT / "notebooks" / f"{chapter}.py").cells[-1].source.partition("## Exercises")[2]
    )
    solutions = re.findall(r"<details>.*?```python\n(.*?)```", exercises, re.DOTALL)
    assert len(solutions) == len(re.findall(r"^\*\*\d\.\*\*", exercises, re.MULTILINE)) > 0

    variables = live(chapter, ENOUGH.get(chapter))
    for solution in solutions:
        capsys.readouterr()
        exec(solution, variables)
        assert capsys.readouterr().out or "print" not in solution
