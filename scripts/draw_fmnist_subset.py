"""Draw the class-balanced Fashion-MNIST subset that ships in the package.

Usage: python scripts/draw_fmnist_subset.py [DATA_DIR]
"""

import sys

import numpy as np

from bdlsparse.method.data.published import SUBSET_FILE, read_images

CASES_PER_CLASS = {"train": 600, "test": 100}


def draw_subset(data_dir: str | None = None) -> dict[str, np.ndarray]:
    images = read_images("fmnist", data_dir)[0]._asdict()
    random = np.random.RandomState(0)  # its stream is frozen across NumPy versions
    arrays = {}
    for part, count in CASES_PER_CLASS.items():
        x, y = images[f"x_{part}"], images[f"y_{part}"]
        by_class = [random.choice(np.flatnonzero(y == label), count, replace=False) for label in range(10)]
        chosen = np.sort(np.concatenate(by_class))
        arrays[f"x_{part}"], arrays[f"y_{part}"] = x[chosen, 0], y[chosen]
    return arrays


if __name__ == "__main__":
    np.savez_compressed(SUBSET_FILE, **draw_subset(*sys.argv[1:]))
