"""One chain of ResNet20, laid out for the kernel that predicts."""

import numpy as np

from ..samples import Samples
from ..simd.vectors import OCTET, TILE
from ..sparse_mlp.prediction import rows_of
from ..sparse_mlp.recognition import Layer
from .kernels.prediction import predict_images
from .topology import Unit, stem_and_blocks


class ResNetPredictor:
    """For ResNet20 on 3 × 32 × 32 images."""

    few_cases = 0

    def __init__(self, chain: Samples) -> None:
        self.chain, self.samples = chain, chain.values.contiguous().numpy()
        head = Layer("head.weight", "head.bias")
        self.head_rows = rows_of(chain.support, head)
        self.columns = np.zeros(chain.support.size, np.uint32)
        self.columns[chain.support.slices[head.weight]] = (
            chain.support.rows_and_columns(head.weight)[1] * TILE
        )
        self.classes, self.workspace_size = len(self.head_rows), 0
        steps: list[list[int]] = []
        rows: list[np.ndarray] = []
        norms: list[np.ndarray] = []

        def add(
            unit: Unit, side: int, source: int, target: int, residual: int = -1, rectify: bool = True
        ) -> None:
            weight, stride = f"{unit.name}.conv.weight", unit.conv.stride[0]
            self._place_columns(weight, side * stride)
            layer_rows = rows_of(chain.support, Layer(weight, None))
            steps.append(
                [sum(map(len, rows)), len(layer_rows), side, stride, source, target, residual, rectify]
            )
            rows.append(layer_rows)
            norms.append(self._scale_and_shift(f"{unit.name}.norm", unit.norm.eps))

        # Each stage has two images' worth of its own, since borders stay zero only at one size.
        (stem, blocks), side = stem_and_blocks(chain.architecture), 32
        image = self._reserve(stem.conv.in_channels, side)
        current, middle = (self._reserve(stem.conv.out_channels, side) for _ in range(2))
        add(stem, side, image, current)
        for first, second, shortcut in blocks:
            source = current
            if shortcut:
                side //= shortcut.conv.stride[0]
                current, middle = (self._reserve(shortcut.conv.out_channels, side) for _ in range(2))
                add(shortcut, side, source, current, rectify=False)
            add(first, side, source, middle)
            add(second, side, middle, current, residual=current)
        self.steps = np.array(steps)
        self.rows = np.concatenate(rows)
        self.norms = np.concatenate(norms, axis=1).reshape(len(chain), -1)

    def _reserve(self, channels: int, side: int) -> int:
        start = self.workspace_size + OCTET  # past the left border, rows then start on a cache line
        self.workspace_size += (channels * (side + 2) ** 2 + 2) * OCTET
        return start

    def _place_columns(self, weight: str, input_side: int) -> None:
        support = self.chain.support
        shape = support.shapes[weight]
        channel, row, column = np.unravel_index(support.rows_and_columns(weight)[1], shape[1:])
        centring, padded = (3 - shape[2]) // 2, input_side + 2  # a 1 × 1 kernel reads the middle of the 3 × 3
        offsets = (channel * padded + row + centring) * padded + column + centring
        self.columns[support.slices[weight]] = offsets * OCTET

    def _scale_and_shift(self, norm: str, eps: float) -> np.ndarray:
        chain = self.chain
        mean, variance = (
            chain.buffers[f"{norm}.running_{name}"].double().numpy() for name in ("mean", "var")
        )
        gain, bias = np.zeros((2, *mean.shape))
        for dense, name in ((gain, f"{norm}.weight"), (bias, f"{norm}.bias")):
            dense[:, chain.support.rows_and_columns(name)[0]] = self.samples[:, chain.support.slices[name]]
        scale = gain / np.sqrt(variance + eps)
        return np.stack([scale, bias - scale * mean], axis=2).astype(np.float32)

    def add_tiles(self, tiles: np.ndarray, cases: int, work: np.ndarray, totals: np.ndarray) -> None:
        network = self.steps, self.rows, self.head_rows, self.columns, self.samples, self.norms
        for index, tile in enumerate(tiles):
            predict_images(*network, tile, min(TILE, cases - index * TILE), work, totals[index])
