"""A form that trains a sparse posterior and adds it to a trade-off explorer."""

import html
from typing import Any

import ipywidgets

from ..study import Study
from ..study.methods import PAPERS_METHODS
from .trade_offs import TradeOffExplorer
from .widget import with_html


class TrainingForm(ipywidgets.VBox):
    """`study` trains the posterior that the reader chooses, and `explorer` shows the result."""

    def __init__(self, study: Study, explorer: TradeOffExplorer) -> None:
        self.study, self.explorer = study, explorer
        levels = [
            (f"{study.sgd('RGM', rounds).sparsity:.1%}", rounds)
            for rounds in range(1, max(study.profile.rounds) + 2)
        ]
        counts = [count for count in (1, 2, 5, 10) if study.profile.sghmc.samples % count == 0]
        self.method = ipywidgets.Dropdown(options=PAPERS_METHODS[1:], value="RLM(F)", description="Mask")
        self.rounds = ipywidgets.SelectionSlider(
            options=levels, value=study.profile.rounds[0], description="Sparsity"
        )
        self.chains = ipywidgets.Dropdown(options=counts, description="Chains")
        self.temperature = ipywidgets.Dropdown(options=["1", "0.1", "0.01", "1/N"], description="T")
        self.button = ipywidgets.Button(description="Train and add", button_style="primary")
        self.status = ipywidgets.Label()
        self.button.on_click(self._train)
        super().__init__([self.method, self.rounds, self.chains, self.temperature, self.button, self.status])

    def _train(self, _: Any) -> None:
        study, chains = self.study, self.chains.value
        self.button.disabled, self.status.value = True, "Training ..."
        try:
            starts = [study.sgd(self.method.value, self.rounds.value, draw=draw) for draw in range(chains)]
            samples = study.profile.sghmc.samples // chains
            results = study.evaluate(
                [[study.sghmc(start, self.temperature.value, samples=samples) for start in starts]]
            )
            self.explorer.add(results)
            self.status.value = f"Added: accuracy {results['accuracy'][0]:.1%}, NLL {results['nll'][0]:.3f}."
        except KeyboardInterrupt:
            self.status.value = "Stopped. Press the button again to go on from there."
        except Exception as error:  # Jupyter would hide a callback's traceback in its log
            self.status.value = f"Failed: {error}"
        finally:
            self.button.disabled = False

    def _repr_mimebundle_(self, **options: Any) -> Any:
        fields = (self.method, self.rounds, self.chains, self.temperature)
        chosen = html.escape(", ".join(f"{field.description}: {field.label}" for field in fields))
        stand_in = (
            f'<div class="bdl-explorer"><p>{chosen} <button disabled>Train and add</button></p>'
            '<p class="note">Training needs Python. In Jupyter or Colab this is a '
            "form that trains the posterior you choose and adds it to the plot above.</p></div>"
        )
        widget = getattr(super(), "_repr_mimebundle_", lambda **_: None)(**options)  # ipywidgets 7 has none
        return with_html(widget, stand_in, type(self).__name__)
