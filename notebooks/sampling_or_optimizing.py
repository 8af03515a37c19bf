# ---
# jupyter:
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Experiment 4: sampling against optimization
#
# *Is a sparse posterior better than just training one network well?*
#
# Sampling costs 100 more epochs and 50 times the prediction time, so it should buy something. We compare each
# SGD solution (**-OPT**) with the chain in the same mask (**-SGHMC**). The paper reports that SGHMC always wins
# in NLL within a mask, and that on Fashion-MNIST a pruned chain loses to the dense SGD solution while ten
# layer-wise random chains beat it (its Figures 4 and 11).

# %% tags=["remove-cell"]
# Installs the package where it is missing, as in Colab. pip keeps the torch and ipywidgets that are there.
import importlib.util
import subprocess
import sys
from pathlib import Path

REPOSITORY = ""  # `make notebooks` fills this in from _config.yml or the git remote
if importlib.util.find_spec("bdlsparse") is None:
    wheels = sorted(Path().glob("bdlsparse-*.whl"))
    if not (wheels or REPOSITORY):
        raise RuntimeError(
            "bdlsparse is not installed, and is not on PyPI. Set REPOSITORY above to its git address, or build "
            "a wheel in a checkout (pip wheel --no-deps .) and upload it beside this notebook. Then run this again."
        )
    subprocess.check_call(
        [
            sys.executable,
            "-m",
            "pip",
            "install",
            "-q",
            wheels[-1] if wheels else f"git+{REPOSITORY}",
        ]
    )
    importlib.invalidate_caches()

# %% tags=["hide-cell"]
from functools import partial

from bdlsparse import viz
from bdlsparse.study import (
    CIFAR,
    Study,
    as_list,
    check_parameters,
    default_profile,
    offer,
    on_record,
)
from bdlsparse.study.verdicts import judge

viz.use_style()

# %% tags=["parameters"]
dataset = "fmnist"  # or "cifar10", "cifar100"
profile = default_profile()  # "smoke", "quick", "paper" or, for CIFAR, "reduced"
seed = 0
temperatures = None  # such as [1, "1/N"]; by default the profile's
random_methods = ["RLM(IPR)"]  # masks to run many chains in, for comparison
data_dir = None  # where the data set is, or is downloaded to
cache_dir = None  # where finished runs are kept
device = "auto"  # or "cpu", "cuda"; "auto" takes a GPU for ResNet20 if there is one
precision = "float32"  # or, for ResNet20, "bfloat16"
workers = None  # runs at once; by default as many as the machine has room for
scheduler = None  # the address of a Dask scheduler

# %% tags=["hide-input"]
check_parameters()
study = Study(
    dataset,
    profile,
    seed,
    data_dir,
    cache_dir=cache_dir,
    workers=workers,
    scheduler=scheduler,
    device=device,
    precision=precision,
)
study

# %% [markdown]
# ## Live: run it
#
# An SGD run is evaluated like any other: as an ensemble of one sample. If you have run Experiments 1 and 2, all
# of this is in the cache.

# %%
temperatures = as_list(temperatures, default=study.profile.temperatures)
levels, budget = study.profile.rounds, study.profile.sghmc.samples
many = max(study.profile.chain_counts)  # ten, or five at the reduced profile

points = [
    study.sgd("Full"),
    *(study.sgd(method, rounds) for method in ("IP", "IPR") for rounds in levels),
]
chains = [
    study.sghmc(point, temperature) for point in points for temperature in temperatures
]
random_chains = [
    [
        study.sghmc(
            study.sgd(method, rounds, draw=draw), temperature, samples=budget // many
        )
        for draw in range(many)
    ]
    for method in as_list(random_methods)
    for rounds in levels
    for temperature in temperatures
]

results = study.evaluate(points + chains + random_chains)
offer("metrics", results)
assert results["nll"].notna().all()
viz.plot_against_sparsity(results)

# %% [markdown]
# Dashed lines are SGD and solid lines SGHMC, in one colour for each mask. Be careful with the short live run:
# SGD has not converged, so a chain can gain simply by training for longer.

# %% [markdown] tags=["recorded"]
# ## Recorded: the paper's Figures 4 and 11

# %% tags=["hide-input"]
shown = on_record("metrics")
shown = shown[viz.temperature_labels(shown).isin(["T = 1", "T = 1/N", ""])]
most = shown.groupby(["dataset", "method"])["chains"].transform("max")
shown = shown.query(
    "method in ['Full', 'IP', 'IPR'] or (method == 'RLM(IPR)' and chains == @most)"
)
recorded, cifar = shown.query("dataset == 'fmnist'"), shown.query("dataset in @CIFAR")
viz.plot_against_sparsity(recorded)

# %% tags=["remove-input"]
nll, ece = (partial(viz.mean_of, recorded, column) for column in ("nll", "ece"))
dense_point, paper_levels = nll(method="Full", inference="OPT"), (8, 10, 14)
ten_cold = nll(method="RLM(IPR)", rounds=8, chains=10, T="1/N")
size = partial(viz.mean_of, recorded, "bytes")
memory = size(method="RLM(IPR)", rounds=8, chains=10) / size(
    method="Full", inference="OPT"
)
assert nll(method="Full", T="1/N") < dense_point < nll(method="Full")
assert all(
    nll(method=m, rounds=r) < nll(method=m, rounds=r, inference="OPT")
    for m in ("IP", "IPR")
    for r in paper_levels
)
assert dense_point < min(nll(method="IPR", rounds=r, T="1/N") for r in paper_levels)
assert abs(ten_cold / dense_point - 1) < 0.02
viz.say(f"""
**In the dense network, sampling wins only when it is cold.** On Fashion-MNIST, SGD scores an NLL of {dense_point:.3f}.
The chain has {nll(method="Full", T="1/N"):.3f} at T = 1/N, but {nll(method="Full"):.3f} at T = 1.

**In pruned networks, sampling repairs overconfidence.** IP-OPT at 83% is about as accurate as the dense network, yet
its NLL is {nll(method="IP", rounds=8, inference="OPT"):.3f} and its ECE {ece(method="IP", rounds=8, inference="OPT"):.1%}.
At T = 1 the chain brings these to {nll(method="IP", rounds=8):.3f} and {ece(method="IP", rounds=8):.1%}. In the top
middle panel, each coloured solid line for IP and IPR lies below its dashed one.

**One dense network is hard to beat.** The best that ten random chains do, at 83% and T = 1/N, is {ten_cold:.3f}: level
with it, for {memory:.0f} times its memory.
""")

# %% [markdown]
# ## Recorded: ResNet20 on CIFAR

# %% tags=["hide-input"]
viz.say_scale(cifar)
viz.plot_against_sparsity(cifar)
viz.show_verdicts(judge(claims=range(14, 18), datasets=CIFAR))

# %% tags=["remove-input"]
reduced = cifar.query("profile == 'reduced'")
if "cifar10" in set(reduced["dataset"]):
    ten = partial(viz.mean_of, reduced, dataset="cifar10", T="1/N")
    chain, point = partial(ten, "nll"), partial(ten, "nll", inference="OPT")
    for mask in (
        {"method": "Full"},
        *({"method": "IPR", "level": x} for x in (83, 89, 95)),
    ):
        assert chain(**mask) < point(**mask) < chain(**mask, T=1)
    overconfident = partial(ten, "ece", method="IP", level=83)
    assert overconfident(inference="OPT") > 2 * overconfident()
    viz.say(f"""
**On CIFAR-10 at this scale, sampling wins when it is cold and loses at T = 1.** In the dense network SGD scores
{point(method="Full"):.2f}, and the chain {chain(method="Full"):.2f} or {chain(method="Full", T=1):.2f}. Part of that gain is
only more training. In the IPR mask at 95% the three are {point(method="IPR", level=95):.2f},
{chain(method="IPR", level=95):.2f} and {chain(method="IPR", level=95, T=1):.2f}.

As on Fashion-MNIST, IP-OPT is badly calibrated and a chain repairs it: at 83%, from an ECE of
{overconfident(inference="OPT"):.0%} to {overconfident():.0%}.
""")
if "cifar100" in set(reduced["dataset"]):
    hundred = partial(viz.mean_of, reduced, "nll", dataset="cifar100", T="1/N")
    assert all(
        hundred(method=m, level=x) < hundred(method=m, level=x, inference="OPT")
        for m, x in (
            ("Full", 0),
            *((m, x) for m in ("IP", "IPR") for x in (83, 89, 95)),
        )
    )
    assert hundred(method="IPR", level=95) < hundred(method="Full", inference="OPT")
    viz.say(f"""
**On CIFAR-100, every cold chain beats SGD in its own mask.** The paper has IPR's chains behind one dense network here.
Ours are ahead, with {hundred(method="IPR", level=95):.2f} at 95% against {hundred(method="Full", inference="OPT"):.2f}, but our dense
network is undertrained.
""")

# %% [markdown]
# ## What we learned
#
# - On Fashion-MNIST, SGHMC gains little over SGD in a dense network, and much in a pruned one.
# - There the paper's sparse posteriors at best draw level with one dense network in NLL. What they add is a spread of
#   predictions, which we [put to the test](uncertainty.ipynb).
#
# ## Exercises
#
# 1. Evaluate a list of ten dense SGD runs, `[study.sgd("Full", draw=i) for i in range(10)]`. How does this plain
#    ensemble compare?
# 2. Use `bs.reliability` to check that IP-OPT is overconfident rather than underconfident.
