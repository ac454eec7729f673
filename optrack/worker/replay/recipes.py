"""Makes up a buffer's values from its recipe. They are the same on any machine and with any version of NumPy.

Recordings hold digests of what kernels made of these values, so the rules here can never change.
"""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

#: A buffer repeats this many values, which lets a device fill gigabytes by copying. They are primes, and differ from
#: one buffer to the next, so that neither rows nor results repeat.
_PERIODS = (16381, 16369, 16363, 16361, 16349, 16339, 16333, 16319)
#: Of this byte and the next seven, a float of any width is far from zero.
_FILLER, _FILLER_BYTES = 0x41, 1 << 16
#: A prime that is larger than any count, so that its multiples come to each place once.
_SHUFFLER = 2654435761


@cache
def noise(name: str) -> Any:
    """Random numbers of 64 bits. NumPy's own generators do not promise to stay as they are."""
    return np.frombuffer(hashlib.shake_128(name.encode()).digest(8 * max(_PERIODS)), "<u8")


def stored_as(dtype: str) -> Any:
    return np.dtype({"bfloat16": "uint16", "bool": "uint8"}.get(dtype, dtype))


def _floats(low: float, high: float, random: Any) -> Any:
    """In a bell, as weights and activations are."""
    share = random.view("<u2").reshape(-1, 4).sum(axis=1, dtype=np.int64) / (4 * 0xFFFF)
    return low + (high - low) * share


def _integers(low: int, high: int, order: str | None, count: int, random: Any) -> Any:
    """Modulo 2**64, which the cast to their dtype undoes."""
    if order is None:
        above = random % np.uint64(min(high - low + 1, 2**64 - 1))
    else:
        places = np.arange(count, dtype=np.uint64)
        places = places * np.uint64(_SHUFFLER) % np.uint64(count) if order == "distinct" else places
        # Evenly spaced, so that no step between two offsets is longer than the longest real one.
        above = places * np.uint64(high - low) // np.uint64(max(count - 1, 1))
    return above + np.uint64(low % 2**64)


def pattern(recipe: Mapping[str, Any], number: int) -> bytes:
    """The start of the buffer with this number. The rest of it repeats that."""
    if "low" not in recipe:
        return bytes([_FILLER + number % 8]) * min(recipe["bytes"], _FILLER_BYTES)
    dtype, low, high = recipe["dtype"], recipe["low"], recipe["high"]
    count = recipe["bytes"] // stored_as(dtype).itemsize
    random = noise(f"values {number}")[: min(count, _PERIODS[number % len(_PERIODS)])]
    if "float" in dtype:
        values = _floats(low, high, random).astype(np.float64 if dtype == "float64" else np.float32)
    else:
        values = _integers(low, high, recipe.get("order"), count, random).astype(stored_as(dtype))
    if "also" in recipe:
        # Never the first, which may be the only one.
        values[1:][noise(f"also {number}")[1 : len(values)] % np.uint64(8) == 0] = recipe["also"]
    return bytes((values.view(np.uint32) >> 16 if dtype == "bfloat16" else values).astype(stored_as(dtype)).tobytes())
