"""Where the kernels find each parameter. The orders are those of the tensor cores' operands."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

THREADS = 256
SHARED_BYTES = 184 * 1024
STEP_SHARED_BYTES = 8 * THREADS * 4
CHANNELS = 7 * (16 + 32 + 64)
WORD_SPACING = 32  # every four of BatchNorm's sums get 256 bytes, so that they spread over the cache
MOST_IMAGES = 255  # a byte counts them


@dataclass(frozen=True)
class Layout:
    """The tables that memory.cuh and update.cuh describe."""

    names: list[str]  # of the layers
    layers: Sequence[tuple[int, ...]]
    filters: Tensor  # the parameter in each place of the filters, or -1
    places: Tensor
    head: int
    head_slots: int
    saved_size: int


def layout_of(indices: Mapping[str, Tensor], is_active: Tensor) -> Layout:
    """`indices` has, in each parameter's shape, the places of its entries in the flat vector."""
    blocks = (f"blocks.{block}.{part}" for block in range(9) for part in ("first", "shortcut", "second"))
    names = [name for name in ("stem", *blocks) if f"{name}.conv.weight" in indices]
    filters: list[Tensor] = []
    slots: list[Tensor] = []
    layers, channel, saved = [], 0, 0
    for name in names:
        weights = indices[f"{name}.conv.weight"].flatten(2)
        weights = torch.nn.functional.pad(weights, (0, 0, 0, -weights.shape[1] % 16), value=-1)
        norm = torch.cat([indices[f"{name}.norm.weight"], indices[f"{name}.norm.bias"]])
        forward, backward = (_append(filters, _as_filter(w)) // 8 for w in (weights, weights.transpose(0, 1)))
        own_slots = _append(slots, _as_gradient(weights)), _append(slots, norm)
        layers.append((forward, backward, *own_slots, int(norm[0]), channel, saved))
        channel += len(weights)
        saved += 2 * len(weights) * (512 // len(weights)) ** 2 // 8
    head = torch.cat([indices["head.weight"].flatten(), indices["head.bias"]])
    head_slots = _append(slots, head)
    _append(slots, torch.full((-sum(map(len, slots)) % THREADS,), -1))
    in_filters, in_slots = torch.cat(filters), torch.cat(slots)
    places = _places(in_slots.where(is_active[in_slots], -1), filters, len(is_active))
    return Layout(names, layers, in_filters, places, int(head[0]), head_slots, saved)


def _append(parts: list[Tensor], part: Tensor) -> int:
    parts.append(part)
    return sum(map(len, parts[:-1]))


def _as_filter(weights: Tensor) -> Tensor:
    """From [output, input, tap] to [16 outputs, 16 inputs, tap, lane, 8 entries]."""
    outputs, inputs, taps = weights.shape
    split = weights.reshape(outputs // 16, 2, 8, inputs // 16, 2, 4, 2, taps)
    return split.permute(0, 3, 7, 2, 5, 4, 1, 6).flatten()


def _as_gradient(weights: Tensor) -> Tensor:
    """From [output, input, tap] to [16 outputs, 8 inputs, tap, lane, 4 entries]."""
    outputs, inputs, taps = weights.shape
    return (
        weights.reshape(outputs // 16, 2, 8, inputs // 8, 4, 2, taps).permute(0, 3, 6, 2, 4, 1, 5).flatten()
    )


def _places(slots: Tensor, filters: list[Tensor], parameters: int) -> Tensor:
    places, start = torch.full((parameters + 1, 4), -1), 0  # the last row stands for -1
    places[:, 0] = torch.arange(parameters + 1)
    for index, part in enumerate(filters):
        places[part, 1 + index % 2] = torch.arange(start, start + len(part))
        start += len(part)
    places[-1] = -1
    return places[slots].int()
