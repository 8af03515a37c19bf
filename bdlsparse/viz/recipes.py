"""The lines of Python that train what a row of results describes."""

import pandas as pd

from ..study.methods import METHODS
from ..study.profiles import DATASETS, PROFILES
from ..study.runs import CONTROL

_MASKS = {
    "Full": "None",
    "RLM(F)": "bs.random_layerwise_mask(model, {sparsity:.3f}, seed=seed)",
    "ER": "bs.erdos_renyi_mask(model, {sparsity:.3f}, seed=seed)",
    "SET": "bs.erdos_renyi_mask(model, {sparsity:.3f}, seed=seed)",
    "IPR": "bs.iterative_pruning(model, data.train, seed=seed, **pruning)[-1].mask",
}


def code_of(row: pd.Series) -> str:
    """Empty unless a study or the chapter on the frontier computed it. `temperature` is the row's label."""
    if (
        row["method"] not in METHODS
        or row["dataset"] not in DATASETS
        or row["profile"] not in PROFILES
        or row["rounds"] < 0
        or row["variant"]
        or row["inference"] not in ("OPT", CONTROL, "SGHMC")
    ):
        return ""
    return "\n".join(_tuned(row) if row["sgd_lr"] > 0 else _of_study(row))


def _of_study(row: pd.Series) -> list[str]:
    method, chains = row["method"], int(row["chains"])
    lines = [
        "from bdlsparse.study import Study",
        f'study = Study("{row["dataset"]}", "{row["profile"]}", seed=0)',
        f'runs = [study.sgd("{method}", rounds={row["rounds"]:.0f}, draw=i) for i in range({chains})]',
    ]
    if row["inference"] == CONTROL:
        lines.append("runs = [study.control(run) for run in runs]")
    if temperature := row["temperature"].removeprefix("T = "):
        lines.append(f"samples = study.profile.sghmc.samples // {chains}")
        lines.append(f'runs = [study.sghmc(run, "{temperature}", samples=samples) for run in runs]')
    return [*lines, "posterior = study.ensemble(runs)"]


def _tuned(row: pd.Series) -> list[str]:
    method, rounds, is_sampled = row["method"], int(row["rounds"]), row["inference"] == "SGHMC"
    epochs = int(row["epochs"]) // 2 if is_sampled else int(row["epochs"])
    sgd = f"epochs={epochs}, lr={row['sgd_lr']:g}, weight_decay={row['weight_decay']:g}"
    lines = [
        "import bdlsparse as bs",
        'data, members = bs.load_data("fmnist"), []',
        f'sgd = dict({sgd}, schedule="one-cycle")',
    ]
    if method == "IPR":
        each = (row["train_epochs"] / row["chains"] - row["epochs"]) / rounds
        lines.append(f"pruning = sgd | dict(epochs={each:.0f}, lr=0.1, weight_decay=5e-4)")
        lines.append(f"pruning |= dict(rounds={rounds}, fraction=0.36, rewind=True)")
    if method == "SET":
        lines.append('sgd |= dict(rewire=bs.Regrowth("SET"))')
    if is_sampled:
        samples, thin = min(10, epochs), max(1, epochs // 12)
        temperature = row["temperature"].removeprefix("T = ")
        dials = f"lr={row['lr']:g}, prior_precision={row['prior_precision']:g}, temperature={temperature}"
        length = f"burn_in={epochs - samples * thin}, samples={samples}, thin={thin}"
        lines += [f"sghmc = dict({dials})", f'sghmc |= dict({length}, schedule="cosine")']
    lines += [
        f"for seed in range({row['chains']:.0f}):",
        "    model = bs.MLP200(seed=seed)",
        f"    mask = {_MASKS[method].format(sparsity=row['sparsity'])}",
        "    member = bs.train_sgd(model, data.train, mask=mask, seed=seed, **sgd)",
    ]
    if is_sampled:
        lines.append("    member = bs.sample_sghmc(model, data.train, mask=member.mask, seed=seed, **sghmc)")
    return [*lines, "    members.append(member)", "posterior = bs.Ensemble(members, data=data)"]
