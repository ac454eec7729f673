"""The random numbers that Inductor's kernels make for themselves, worked out in eager.

Each depends only on a seed and on its index. In eager, Inductor's own ops for them draw other numbers.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch

_WORD = 0xFFFFFFFF
_MULTIPLIERS, _KEY_STEPS = (0xD2511F53, 0xCD9E8D57), (0x9E3779B9, 0xBB67AE85)
_TO_UNIT = 4.6566127342e-10
#: How many numbers are made at a time: few enough for a CPU's cache, and enough to be worth a launch on a GPU.
_AT_ONCE = {True: 1 << 16, False: 1 << 24}


def _words(seed: int, index: Any) -> tuple[Any, Any]:
    """The first two of the four that Philox-4x32-10 gives for each index."""
    zero = torch.zeros_like(index)
    counter, keys = (index & _WORD, zero, zero, zero), (seed & _WORD, (seed >> 32) & _WORD)
    for _ in range(10):
        first, second = counter[0] * _MULTIPLIERS[0], counter[2] * _MULTIPLIERS[1]
        counter = (
            ((second >> 32) ^ counter[1] ^ keys[0]) & _WORD,
            second,
            ((first >> 32) ^ counter[3] ^ keys[1]) & _WORD,
            first,
        )
        keys = (keys[0] + _KEY_STEPS[0], keys[1] + _KEY_STEPS[1])
    return counter[0], counter[1] & _WORD


def _made(size: Any, seed: Any, in_cpp: bool, dtype: Any, number: Callable[[Any, Any], Any]) -> Any:
    key, step = int(seed) & _WORD if in_cpp else int(seed), _AT_ONCE[seed.device.type == "cpu"]
    flat = torch.empty(math.prod(size), dtype=dtype, device=seed.device)
    for start in range(0, len(flat), step):
        index = torch.arange(start, min(start + step, len(flat)), device=seed.device)
        flat[start : start + step] = number(*_words(key, index))
    return flat.view(size)


def random(size: Any, seed: Any, mode: str, in_cpp: bool) -> Any:
    """Inductor's C++ and Triton differ in small ways."""

    def uniform(word: Any) -> Any:
        bits = word & (_WORD >> 1) if in_cpp else torch.minimum(word, _WORD - word)
        return bits.float() * _TO_UNIT

    def number(first: Any, second: Any) -> Any:
        if mode == "rand":
            return uniform(first)
        radius = 1 - uniform(first) if in_cpp else uniform(first).clamp(min=1e-7)
        return (-2 * radius.log()).sqrt() * (2 * math.pi * uniform(second)).cos()

    return _made(size, seed, in_cpp, torch.float32, number)


def randint(low: int, high: int, size: Any, seed: Any, in_cpp: bool) -> Any:
    def number(first: Any, second: Any) -> Any:
        # The 64 bits are unsigned in the kernel, and signed here.
        bits, count = first | (second << 32), high - low
        return (bits % count - (bits < 0) * (-(2**64) % count)) % count + low

    return _made(size, seed, in_cpp, torch.int64, number)
