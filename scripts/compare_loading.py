"""Time `load_data` on a long table against `pandas.read_csv`, taking turns in one process.

python scripts/compare_loading.py [ROWS]
"""

import sys
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import pandas as pd

import bdlsparse as bs

TURNS = 15


def seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main(rows: str = "500000") -> None:
    random, count = np.random.default_rng(0), int(rows)
    numbers = pd.DataFrame(random.normal(100, 50, (count, 29)).round(4)).add_prefix("x")
    mixed = numbers.iloc[:, :15].join(pd.DataFrame(random.integers(90, size=(count, 10))).add_prefix("n"))
    mixed = mixed.join(pd.DataFrame(random.choice(["red", "green", "blue"], (count, 4))).add_prefix("c"))
    european = {"sep": ";", "decimal": ","}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        for name, frame, marks in (("numbers", numbers, {}), ("mixed, decimal commas", mixed, european)):
            frame.assign(label=random.choice(["yes", "no"], count)).to_csv(path, index=False, **marks)
            ours, theirs = partial(bs.load_data, path), partial(pd.read_csv, path, **marks)
            turns = [(seconds(ours), seconds(theirs)) for _ in range(TURNS)]
            tracemalloc.start()
            ours()
            peak = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            ratios = sorted(ours / theirs for ours, theirs in turns)
            print(
                f"{name}: {median(ours for ours, _ in turns):.2f} s, {median(ratios):.2f} times read_csv "
                f"({ratios[0]:.2f} to {ratios[-1]:.2f}); at most {peak / 1e6:.0f} MB for a file of "
                f"{path.stat().st_size / 1e6:.0f} MB"
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
