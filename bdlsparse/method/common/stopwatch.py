"""Timing work on a machine that may be busy with other things."""

import time

import torch


class Stopwatch:
    """The `seconds` that a block took. On the CPU, time spent waiting for a core does not count."""

    def __init__(self, device: torch.device) -> None:
        self.on_cpu, self.seconds = device.type == "cpu", 0.0

    def __enter__(self) -> "Stopwatch":
        self._wall = time.perf_counter()
        self._cpu = time.process_time()
        return self

    def __exit__(self, *_: object) -> None:
        wall = time.perf_counter() - self._wall
        cpu = time.process_time() - self._cpu
        self.seconds = min(wall, cpu) if self.on_cpu else wall
