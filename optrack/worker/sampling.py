"""Takes a buffer's recipe: enough to make up values that its kernel can work on, and too little to tell the real ones.

A range is read from a sample, and its ends are rounded to two binary digits.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .channel import Message

_FLOATS = ("float16", "bfloat16", "float32", "float64")
_FLOATS_SAMPLED, _INTEGERS_SAMPLED = 1 << 14, 1 << 20
#: Larger floats are masks, or lie in memory that is yet to be written. Made-up ones would overflow.
_LARGEST = {"float16": 32_000.0}
_LARGEST_OTHERWISE = 1e9
#: Up to here, the arithmetic that spaces integers evenly is exact.
_LARGEST_IN_ORDER = 1 << 40


def _sample(tensor: Any, most: int) -> Any:
    """On the host. Only so much is copied, whatever the tensor's size."""
    while (count := tensor.numel()) > most:
        # From the longest dimension, and by an odd step, which comes to every lane of a warp.
        dim = max(range(tensor.dim()), key=tensor.size)
        tensor = tensor.transpose(0, dim)[:: math.ceil(count / most) | 1]
    return tensor.cpu().reshape(-1)


def _rounded(value: float, how: Callable[[float], int]) -> float:
    fraction, exponent = math.frexp(value)
    return math.ldexp(how(fraction * 4), exponent - 2)


def _float_range(values: Any, largest: float) -> Message:
    values = values[abs(values) < largest]
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    # As after a ReLU, where a backward kernel tells zeros from the rest.
    zeros = {"also": 0} if low < high and (values == 0).mean() > 0.1 else {}
    low, high = _rounded(low, math.floor), _rounded(high, math.ceil)
    # Only the first launch is recorded, when a bias or a running sum is still zero and would hide what is done with it.
    return {"low": low, "high": high, **({"also": low / 2 or 0.5} if low == high else zeros)}


def _inward(value: int, up: bool) -> int:
    step = 1 << max(abs(value).bit_length() - 2, 0)
    return -(-value // step) * step if up else value // step * step


def _ordered(values: Any, low: int, high: int) -> Message | None:
    """Offsets rise, and the places that a kernel scatters to are distinct."""
    rising = (values[1:] >= values[:-1]).all()
    distinct = high - low >= len(values) - 1 and len(np.unique(values)) == len(values)
    start = _inward(low, up=low < 0)
    end = max(_inward(high, up=False), start + (len(values) - 1) * distinct)
    fits = (rising or distinct) and end <= high and max(-low, high) < _LARGEST_IN_ORDER
    return {"low": start, "high": end, "order": "rising" if rising else "distinct"} if fits else None


def _integer_range(values: Any, whole: bool) -> Message:
    """Integers may steer addresses, so this lies inside the real range, or else between that and zero."""
    low, high, more = int(values.min()), int(values.max()), {}
    # A label that is to be ignored. What lies between it and zero is no label at all.
    if -128 <= low < 0 <= high and (values[values < 0] == low).all():
        more, low = {"also": low}, int(values[values >= 0].min())
    elif whole and low < high and (ordered := _ordered(values, low, high)):
        return ordered
    start, end = _inward(low, up=True), _inward(high, up=False)
    if start > end:
        start = end = _inward(low, up=low < 0)
    return {"low": start, "high": end, **more}


def recipe_of(size: int, read: Sequence[Any]) -> Message:
    """`read` holds the tensors through which the kernel may read this buffer. Without one, it gets a filler."""
    if (tensor := max(read, key=lambda each: each.numel(), default=None)) is None or not tensor.numel():
        return {"bytes": size}
    tensor, dtype = tensor.detach(), str(tensor.dtype).rpartition(".")[2]
    if dtype in _FLOATS:
        values = _sample(tensor, _FLOATS_SAMPLED).double().numpy()
        return {"bytes": size, "dtype": dtype, **_float_range(values, _LARGEST.get(dtype, _LARGEST_OTHERWISE))}
    if tensor.is_floating_point():
        import torch

        # One of 8 bits or fewer, as bytes with no sign. The last of those is NaN, and is rounded away.
        values = _sample(tensor.view(torch.uint8), _FLOATS_SAMPLED).numpy() & 0x7F
        return {"bytes": size, "dtype": "uint8", **_integer_range(values, whole=False)}
    values = _sample(tensor, _INTEGERS_SAMPLED).numpy()
    whole = dtype != "bool" and values.nbytes == size
    return {"bytes": size, "dtype": dtype, **_integer_range(values, whole)}
