"""A form that trains a sparse posterior and adds it to a trade-off explorer."""

import html
from typing import Any

import ipywidgets
import pandas as pd

from ..study import Study
from ..study.methods import PAPERS_METHODS
from .trade_offs import TradeOffExplorer
from .widget import with_html


class TrainingForm(ipywidgets.VBox):
    """`study` trains the posterior that the reader chooses, and `explorer` shows the result.

    Make and display both in one cell. Running that cell again then replaces the two together.
    """

    def __init__(self, study: Study, explorer: TradeOffExplorer) -> None:
        self.study, self.explorer = study, explorer
        profile = study.profile
        sparsities = map(profile.sparsity_after, range(1, max(profile.rounds) + 2))
        counts = [count for count in (1, 2, 5, 10) if profile.sghmc.samples % count == 0]
        self.method = ipywidgets.Dropdown(options=PAPERS_METHODS[1:], value="RLM(F)", description="Mask")
        self.sparsity = ipywidgets.SelectionSlider(
            options=[(f"{sparsity:.1%}", sparsity) for sparsity in sparsities],
            value=profile.sparsities[0],
            description="Sparsity",
        )
        self.chains = ipywidgets.Dropdown(options=counts, description="Chains")
        self.temperature = ipywidgets.Dropdown(options=["1", "0.1", "0.01", "1/N"], description="Temperature")
        self.button = ipywidgets.Button(description="Train and add", button_style="primary")
        self.progress = ipywidgets.IntProgress(description="Runs done")
        self.status = ipywidgets.Label()
        self.button.on_click(self._on_click)
        self._fields = [self.method, self.sparsity, self.chains, self.temperature]
        super().__init__([*self._fields, self.button, self.progress, self.status])

    def _on_click(self, _: Any) -> None:
        self.button.disabled, self.status.value = True, "Training ..."
        try:
            results = self._train()
            self.explorer.add(results)
            self.status.value = f"Added: accuracy {results['accuracy'][0]:.1%}, NLL {results['nll'][0]:.3f}."
        except KeyboardInterrupt:
            self.status.value = "Stopped. Press the button again to go on from there."
        except Exception as error:  # Jupyter would hide a callback's traceback in its log
            self.status.value = f"Failed: {error}"
        finally:
            self.button.disabled = False

    def _train(self) -> pd.DataFrame:
        chains = self.study.pool(*(field.value for field in self._fields))
        runs = list(dict.fromkeys(run for chain in chains for run in chain.lineage()))
        self.progress.value, self.progress.max = 0, len(runs)
        for _ in self.study.as_finished(runs):
            self.progress.value += 1
        return self.study.evaluate([chains])

    def _repr_mimebundle_(self, **options: Any) -> Any:
        chosen = html.escape(", ".join(f"{field.description}: {field.label}" for field in self._fields))
        stand_in = (
            f'<div class="bdl-explorer"><p>{chosen} <button disabled>Train and add</button></p>'
            '<p class="note">Training needs Python. In Jupyter or Colab this is a '
            "form that trains the posterior you choose and adds it to the plot above.</p></div>"
        )
        widget = getattr(super(), "_repr_mimebundle_", lambda **_: None)(**options)  # ipywidgets 7 has none
        return with_html(widget, stand_in, type(self).__name__)
