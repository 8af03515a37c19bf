"""An epoch of ResNet20's SGD on each of the package's dense paths, against the loop of most tutorials."""

from collections.abc import Callable
from functools import partial

import pandas as pd
import torch

from ..backends.select import images_at_once
from ..data import Split
from ..models import ResNet20
from ..samplers import SGDSettings
from ..study.provenance import hardware
from ..training import train_sgd
from .baselines import dataloader_sgd
from .timing import Entrant, race


def race_resnet_epochs(images: Split, device: str, *, epochs: int, rounds: int, loaders: int) -> pd.DataFrame:
    """Each call is timed whole, with its set-up and the images' trip to the device."""
    black, white = images.x.aminmax()
    augmented = Split(images.x, images.y, crop_fill=(black.item(),) * 3)
    as_bytes = ((images.x - black) / (white - black) * 255).byte().permute(0, 2, 3, 1).contiguous().numpy()

    def tutorial_loop() -> None:
        dataloader_sgd(ResNet20(seed=0).to(device), as_bytes, images.y, epochs, loaders)

    def ours(backend: str) -> None:
        model = ResNet20(seed=0).to(device)
        train_sgd(model, augmented, epochs=epochs, seed=0, backend=backend, progress=False)

    is_possible = {
        "fused": True,
        "mixed": device == "cuda" and torch.cuda.get_device_capability() >= (8, 0),
        "resident": images_at_once(torch.device(device)) > SGDSettings.batch_size,
    }
    paths: dict[Entrant, Callable[[], None]] = {
        (f"backend {name}", "none", 0): partial(ours, name) for name in is_possible if is_possible[name]
    }
    timed = race(
        "ResNet20 epoch", {("DataLoader loop", "none", 0): tutorial_loop}, paths, rounds=rounds, units=epochs
    )
    return timed.assign(images=len(images), hardware=hardware(device))
