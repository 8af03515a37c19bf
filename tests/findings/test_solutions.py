"""The code in the exercises' folded solutions runs after its chapter, and prints its answer."""

import re

import jupytext
import pytest
import seaborn as sns
from toys import ROOT

CHAPTERS = sorted(path.stem for path in (ROOT / "notebooks").glob("*.py"))


@pytest.mark.filterwarnings("ignore::bdlsparse.EmptyLayerWarning")
@pytest.mark.parametrize("chapter", CHAPTERS)
def test_every_exercise_has_a_solution_that_runs(chapter, live, monkeypatch, capsys):
    monkeypatch.setattr(sns, "lineplot", lambda *_, **__: None)  # which takes most of the time
    monkeypatch.setattr("bdlsparse.viz.plot_distances", lambda _: None)
    exercises = (
        jupytext.read(ROOT / "notebooks" / f"{chapter}.py").cells[-1].source.partition("## Exercises")[2]
    )
    solutions = re.findall(r"<details>.*?```python\n(.*?)```", exercises, re.DOTALL)
    assert len(solutions) == len(re.findall(r"^\*\*\d\.\*\*", exercises, re.MULTILINE)) > 0

    variables = live(chapter, None, benchmarks="latency")
    for solution in solutions:
        capsys.readouterr()
        exec(solution, variables)
        assert capsys.readouterr().out or "print" not in solution
