"""Random streams that a seed fixes, kept apart from the caller's global random state."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from .checks import check_count


def resolve_seed(seed: int | None) -> int:
    """Return `seed`, or draw one from PyTorch's global generator, so that `torch.manual_seed` still works."""
    if seed is None:
        return int(torch.randint(2**62, ()))
    check_count("seed", seed, minimum=0)
    return int(seed)


def derive_seed(seed: int, *purpose: str | int) -> int:
    """Give each purpose its own stream: the same seed must not tie a mask to the weights or the noise."""
    text = "/".join(str(part) for part in (seed, *purpose))
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8], "little") >> 1


@contextmanager
def seeded(seed: int | None, *purpose: str | int, device: torch.device | None = None) -> Iterator[None]:
    """Seed the global generators, which a model's dropout also uses, and restore them afterwards."""
    stream = derive_seed(resolve_seed(seed), *purpose)
    gpus = [device] if device is not None and device.type in ("cuda", "mps") else []
    with torch.random.fork_rng(gpus, device_type=gpus[0].type if gpus else "cuda"):
        torch.default_generator.manual_seed(stream)
        for gpu in gpus:
            if gpu.type == "mps":
                torch.mps.manual_seed(stream)
            else:
                with torch.cuda.device(gpu):
                    torch.cuda.manual_seed(stream)
        yield
