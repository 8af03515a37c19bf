"""Run bde as its benchmark does, on airfoil and on one core, and record it beside our own rows.

    python scripts/compare_bde.py CLONE PYTHON

CLONE is one of github.com/scikit-learn-contrib/bde, and PYTHON that of an environment where it is installed.
"""

import json
import math
import subprocess
import sys

import pandas as pd
import torch

from bdlsparse.data.uci import load_uci
from bdlsparse.study import code_version, hardware, offer
from bdlsparse.study.records import RECORDS_FOLDER, recording

SETTINGS = {  # those of its paper/scripts/benchmark.py
    "n_members": 10, "hidden_layers": [16] * 4, "epochs": 1200, "validation_split": 0.15, "lr": 1e-3,
    "weight_decay": 1e-4, "warmup_steps": 50_000, "n_samples": 1000, "n_thinning": 10, "patience": 20,
    "seed": 0,
}  # fmt: skip
RUN = """
import json, os, sys, time
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # before JAX counts the cores
import numpy as np
from bde import BdeRegressor
from bde.loss import GaussianNLL

settings, *arrays = json.load(sys.stdin)
x, y, new = (np.array(each, np.float32) for each in arrays)
started = time.process_time()
mean, deviation = BdeRegressor(loss=GaussianNLL(), **settings).fit(x, y).predict(new, mean_and_std=True)
print(json.dumps([mean.tolist(), deviation.tolist(), time.process_time() - started]))
"""

clone, python = sys.argv[1:]
data = load_uci(clone, "airfoil", 0)
target = data.train.target
arrays = data.train.x, target.standardised(data.train.y), data.test.x
problem = json.dumps([SETTINGS, *(each.tolist() for each in arrays)])
printed = subprocess.run([python, "-c", RUN], input=problem, stdout=subprocess.PIPE, text=True, check=True)
mean, deviation, seconds = json.loads(printed.stdout.splitlines()[-1])

gaussian, y = (
    torch.distributions.Normal(*map(torch.tensor, (mean, deviation))),
    target.standardised(data.test.y),
)
row = {
    "dataset": "airfoil", "split": 0, "variant": "bde", "profile": "paper", "sparsity": 0, "seed": 0,
    "rmse": target.deviation * math.sqrt((gaussian.mean - y).square().mean()),
    "gaussian_nll": -gaussian.log_prob(y).mean().item(),
    "coverage": ((gaussian.cdf(y) - 0.5).abs() <= 0.45).double().mean().item(),
    "seconds": seconds, "train_cases": len(data.train), "data": data.fingerprint()[:12],
    "settings": json.dumps(SETTINGS), "version": code_version(), "hardware": hardware(),
}  # fmt: skip
print(row)
with recording(RECORDS_FOLDER, replace=True):
    offer("uci", pd.DataFrame([row]))
