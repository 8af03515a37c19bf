"""The lines of Python that train what a row of results describes. They come from its configuration."""

from typing import Any

import pandas as pd

from ..method.models import MLP200
from ..method.samplers import SGDSettings, SGHMCSettings
from ..method.samplers.defaults import PAPERS
from ..study.configuration import Configuration, Members, configuration_of, sgd_settings
from ..study.labels import temperature_text
from ..study.methods import narrowed
from ..study.profiles import get_profile

_MASKS = {
    "Full": "None",
    "Narrow": "None",
    "RLM(F)": "bs.random_layerwise_mask(model, {sparsity:.3f}, seed=seed)",
    "ER": "bs.erdos_renyi_mask(model, {sparsity:.3f}, seed=seed)",
    "SET": "bs.erdos_renyi_mask(model, {sparsity:.3f}, seed=seed)",
    "IPR": "bs.iterative_pruning(model, data.train, seed=seed, **pruning)[-1].mask",
}


def code_of(row: pd.Series) -> str:
    """Calls of a study for a row at its profile's settings, and of the library for a tuned row. Else none."""
    configuration = configuration_of(row)
    if configuration is None or row["variant"] or len(configuration.members) > 1:
        return ""
    (members,) = configuration.members
    if members.sampler not in ("", "SGHMC") or members.draws != list(range(len(members.draws))):
        return ""
    profile = get_profile(row["profile"], row["dataset"])
    has_usual_sgd = members.is_control or sgd_settings(members.sgd) == profile.sgd
    if has_usual_sgd and configuration.applied_to(profile) == profile:
        return "\n".join(_with_a_study(row, members, configuration))
    if row["dataset"] == "fmnist" and members.method in _MASKS and not configuration.retrain:
        return "\n".join(_with_the_library(row, members, configuration))
    return ""


def _with_a_study(row: pd.Series, members: Members, configuration: Configuration) -> list[str]:
    options = f"seed={row['seed']}"
    if configuration.held_out_cases:
        options += f", hold_out={row['hold_out']:g}"
    if configuration.precision != "float32":
        options += f', precision="{configuration.precision}"'
    network = f'study.sgd("{members.method}", {members.sparsity:.4g}, draw=i)'
    lines = [
        "from bdlsparse.study import Study",
        f'study = Study("{row["dataset"]}", "{row["profile"]}", {options})',
        f"runs = [{network} for i in range({len(members.draws)})]",
    ]
    if members.is_control:
        lines.append("runs = [study.control(run) for run in runs]")
    if members.sampler:
        temperature = temperature_text(members.chain["temperature"], row["train_cases"])
        chain = f'study.sghmc(run, "{temperature}", samples={members.chain["samples"]})'
        lines.append(f"runs = [{chain} for run in runs]")
    return [*lines, "ensemble = study.ensemble(runs)"]


def _with_the_library(row: pd.Series, members: Members, configuration: Configuration) -> list[str]:
    usual_sgd = SGDSettings().filled(**PAPERS)
    lines = [
        "import bdlsparse as bs",
        'data = bs.load_data("fmnist")',
        f"sgd = dict({_arguments(members.sgd, usual_sgd)})",
    ]
    if members.method == "IPR":
        rounds = f"rounds={row['rounds']:.0f}, fraction={configuration.fraction}, rewind=True"
        lines.append(f"pruning = dict({rounds}, {_arguments(configuration.pruning, usual_sgd)})")
    if members.method == "SET":
        lines.append('sgd["rewire"] = bs.Regrowth("SET")')
    if members.sampler:
        lines.append(f"sghmc = dict({_arguments(members.chain, SGHMCSettings().filled(**PAPERS))})")
    model = "bs.MLP200(seed=seed)"
    if members.method == "Narrow":
        model = f"bs.MLP({list(narrowed(MLP200(seed=0), members.sparsity, 0).widths)}, seed=seed)"
    lines += [
        "members = []",
        f"for seed in range({len(members.draws)}):",
        f"    model = {model}",
        f"    mask = {_MASKS[members.method].format(sparsity=members.sparsity)}",
        "    member = bs.train_sgd(model, data.train, mask=mask, seed=seed, **sgd)",
    ]
    if members.sampler:
        lines.append("    member = bs.sample_sghmc(model, data.train, mask=member.mask, seed=seed, **sghmc)")
    return [*lines, "    members.append(member)", "ensemble = bs.Ensemble(members, data=data)"]


def _arguments(settings: dict[str, Any], usual: Any) -> str:
    """The settings as keyword arguments, without those that the library would choose anyway."""
    follow_the_data = ("epochs", "burn_in", "samples", "thin", "prior_precision")
    return ", ".join(
        f"{name}={value:g}" if isinstance(value, float) else f"{name}={value!r}".replace("'", '"')
        for name, value in settings.items()
        if name in follow_the_data or value != getattr(usual, name)
    )
