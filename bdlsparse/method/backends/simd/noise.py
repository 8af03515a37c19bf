"""Standard normal noise from a counter: Threefry-2x32 (Salmon et al., 2011), then Box-Muller.

A draw depends only on the key, the step and its position, so the loop has no state and vectorises.
That makes it several times faster than NumPy's generator, whose ziggurat branches on every draw.
"""

import math
from typing import Any

import numpy as np
from numpy import float32, int32, uint32

from .compiling import helper, kernel


@helper
def _round(a: Any, b: Any, rotation: int) -> Any:
    a = uint32(a + b)
    return a, uint32(uint32(uint32(b << uint32(rotation)) | uint32(b >> uint32(32 - rotation))) ^ a)


@helper
def _four_rounds(a: Any, b: Any, rotations: Any, key_a: Any, key_b: Any, count: int) -> Any:
    a, b = _round(a, b, rotations[0])
    a, b = _round(a, b, rotations[1])
    a, b = _round(a, b, rotations[2])
    a, b = _round(a, b, rotations[3])
    return uint32(a + key_a), uint32(b + key_b + uint32(count))


@helper
def threefry(key0: Any, key1: Any, counter0: Any, counter1: Any) -> Any:
    """Two random 32-bit words, from the standard 20 rounds."""
    key2 = uint32(key0 ^ key1 ^ uint32(0x1BD11BDA))
    odd, even = (13, 15, 26, 6), (17, 29, 16, 24)
    a, b = _four_rounds(uint32(counter0 + key0), uint32(counter1 + key1), odd, key1, key2, 1)
    a, b = _four_rounds(a, b, even, key2, key0, 2)
    a, b = _four_rounds(a, b, odd, key0, key1, 3)
    a, b = _four_rounds(a, b, even, key1, key2, 4)
    return _four_rounds(a, b, odd, key2, key0, 5)


@helper
def _radius(word: Any) -> Any:
    """√(−2 log u) for u uniform on (0, 1]. It reaches 6.6 standard deviations."""
    u = (float32(int32(word >> uint32(1))) + float32(0.5)) * float32(2.0**-31)
    bits = float32(u).view(int32)
    exponent = int32(int32(bits - 0x3F3504F3) >> 23)  # so that the mantissa lies between √½ and √2
    mantissa = int32(bits - (exponent << 23)).view(float32)
    ratio = (mantissa - float32(1)) / (mantissa + float32(1))
    square = ratio * ratio
    artanh = ratio * (
        float32(1) + square * (float32(1 / 3) + square * (float32(1 / 5) + square * float32(1 / 7)))
    )
    return np.sqrt(float32(-4) * artanh - float32(2 * math.log(2)) * float32(exponent))


@helper
def _direction(word: Any) -> Any:
    """The cosine and sine of a uniform angle, from short series for half of it."""
    half = float32(int32(word)) * float32(math.pi * 2.0**-32)
    square = half * half
    sine, cosine = float32(1), float32(1)
    for order in (12, 10, 8, 6, 4, 2):
        sine = float32(1) - sine * square * float32(1 / (order * (order + 1)))
        cosine = float32(1) - cosine * square * float32(1 / (order * (order - 1)))
    sine *= half
    return cosine * cosine - sine * sine, float32(2) * sine * cosine


@kernel
def fill_normal(seed: int, step: int, out: np.ndarray) -> None:
    """Fill `out`, whose length is even, with the draws that belong to a 63-bit seed and a step."""
    key0, key1, half = uint32(seed), uint32(seed >> 32), len(out) // 2
    first, second = out[:half], out[half:]
    for position in range(half):
        a, b = threefry(key0, key1, uint32(position), uint32(step))
        radius = _radius(a)
        cosine, sine = _direction(b)
        first[position], second[position] = radius * cosine, radius * sine
