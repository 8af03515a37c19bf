"""Time each sample of a posterior that has no kernels, torchvision's resnet18, against the plain model.

python scripts/compare_prediction.py
"""

import copy
from functools import partial

import torch
from torchvision.models import resnet18

import bdlsparse as bs
from bdlsparse.benchmarks.timing import race

SAMPLES = 4
BATCHES = [(32, 32), (128, 32), (8, 224)]  # images, and their side


@torch.inference_mode()
def plainly(model: torch.nn.Module, x: torch.Tensor) -> None:
    for _ in range(SAMPLES):
        model(x).softmax(dim=1)


def main() -> None:
    model = resnet18(num_classes=10).eval()
    mask = bs.random_layerwise_mask(model, 0.9, seed=0)
    for name, keep in mask.items():
        model.get_parameter(name).data *= keep
    states = [copy.deepcopy(model.state_dict()) for _ in range(SAMPLES)]
    posterior = bs.Ensemble(bs.Chain.from_state_dicts(model, states, mask))
    for images, side in BATCHES:
        x = torch.randn(images, 3, side, side)
        plain, ours = partial(plainly, model, x), partial(posterior.predict, x)
        times = race("resnet18", {("plain", "", 0): plain}, {("ours", "", 90): ours}, rounds=5).iloc[1]
        print(
            f"{images} images of {side} × {side}: {1 / times['speed_up']:.2f} times the plain model "
            f"({1 / max(times['speed_ups']):.2f} to {1 / min(times['speed_ups']):.2f})"
        )


if __name__ == "__main__":
    main()
