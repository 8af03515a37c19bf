"""Time an epoch of ResNet20's SGD in this checkout against another commit, in turns, on one core.

    python scripts/compare_speed.py COMMIT

Each version runs in a process of its own, on random images, with augmentation and the paper's batch of 128.
The masks are RLM(F), and those of the pruned networks in the folder networks.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[1]
IMAGES, ROUNDS = 1024, 7

SERVER = f"""
import sys, torch, bdlsparse as bs
torch.set_num_threads(1)
data = bs.Split(torch.randn({IMAGES}, 3, 32, 32), torch.randint(10, ({IMAGES},)), crop_fill=(0.0,) * 3)
for line in sys.stdin:
    model, name = bs.ResNet20(seed=0), line.strip()
    if name.endswith(".safetensors"):
        mask = bs.Ensemble.load(name).chains[0].mask
    else:
        mask = bs.random_layerwise_mask(model, float(name), seed=0)
    trained = bs.train_sgd(model, data, mask=mask, epochs=2, seed=0, backend="sparse", progress=False)
    print(trained.trace["seconds"].iloc[-1], flush=True)  # the first epoch touches fresh memory
"""


def serve(folder: Path | str) -> subprocess.Popen[str]:
    variables = os.environ | {"PYTHONPATH": str(folder)}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    return subprocess.Popen([sys.executable, "-c", SERVER], cwd=folder, env=variables, text=True, **pipes)


def epoch_seconds(server: subprocess.Popen[str], mask: str) -> float:
    print(mask, file=server.stdin, flush=True)
    return float(server.stdout.readline())


def main(commit: str) -> None:
    masks = {"dense": "0", "RLM(F) at 83%": "0.832", "RLM(F) at 95%": "0.956"}
    for level in (83, 95):
        if (path := ROOT / "networks" / f"cifar10-seed0-IPR-{level}.safetensors").exists():
            masks[f"IPR at {level}%"] = str(path)
    with tempfile.TemporaryDirectory() as other:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", commit, "bdlsparse"])
        subprocess.run(["tar", "-x", "-C", other], input=archive, check=True)
        with serve(other) as theirs, serve(ROOT) as ours:
            for name, mask in masks.items():
                times = np.array([[epoch_seconds(s, mask) for s in (theirs, ours)] for _ in range(ROUNDS)])
                ratios, (before, now) = times[:, 0] / times[:, 1], np.median(times, axis=0) * 1e3 / IMAGES
                print(
                    f"{name}: {np.median(ratios):.2f}× ({ratios.min():.2f}–{ratios.max():.2f}); "
                    f"{now:.2f} ms an image against {before:.2f}",
                    flush=True,
                )


if __name__ == "__main__":
    main(*sys.argv[1:])
