"""What a GPU needs: few copies to and from the host, and float32 that is float32."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor


def copied_to(device: torch.device | str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies on `device`. The host waits for each transfer, so all of one dtype travel together."""
    kinds: dict[tuple[torch.dtype, torch.device], list[str]] = {}
    for name, tensor in tensors.items():
        kinds.setdefault((tensor.dtype, tensor.device), []).append(name)
    pieces: dict[str, Tensor] = {}
    for names in kinds.values():
        packed = torch.cat([tensors[name].detach().reshape(-1) for name in names]).to(device)
        pieces.update(zip(names, packed.split([tensors[name].numel() for name in names]), strict=True))
    return {name: pieces[name].view(tensor.shape) for name, tensor in tensors.items()}


@contextmanager
def convolving_on(device: torch.device, *, tune: bool = False) -> Iterator[None]:
    """By default cuDNN rounds float32 to TF32's ten bits. Here it does not.

    With `tune` it times its algorithms and takes the fastest, which may be another in the next process.
    `torch.use_deterministic_algorithms(True)` forbids that.
    """
    if device.type != "cuda":
        yield
        return
    cudnn: Any = torch.backends.cudnn
    # Since PyTorch 2.9 each operation has its own switch, and reading the old one fails once they differ.
    exact: str | bool
    if hasattr(cudnn, "conv"):
        owner, switch, exact = cudnn.conv, "fp32_precision", "ieee"
    else:
        owner, switch, exact = cudnn, "allow_tf32", False
    precision_before, benchmark_before = getattr(owner, switch), cudnn.benchmark
    setattr(owner, switch, exact)
    cudnn.benchmark |= tune and not torch.are_deterministic_algorithms_enabled()
    try:
        yield
    finally:
        setattr(owner, switch, precision_before)
        cudnn.benchmark = benchmark_before
