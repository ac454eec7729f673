"""Lays a launch's buffers out between guard bytes, and compares what comes back with the recording."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import element_map

_GUARD_BYTES = 4096
#: As torch's allocator gives, and Triton's kernels are compiled to expect.
_ALIGNMENT = 512
#: rtol and atol, as in torch.testing. Every other dtype has to be equal.
_TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    **dict.fromkeys(("float32", "complex64"), (1.3e-6, 1e-5)),
    **dict.fromkeys(("float64", "complex128"), (1e-7, 1e-7)),
}


class Layout:
    def __init__(self, buffers: Sequence[bytes]) -> None:
        self.starts: list[int] = []
        self._sizes = [len(buffer) for buffer in buffers]
        memory = bytearray()
        for number, buffer in enumerate(buffers):
            # No two guards are alike, or a copy that ran past both its buffers would change nothing.
            guards = hashlib.shake_128(str(number).encode()).digest(2 * _GUARD_BYTES + -len(buffer) % _ALIGNMENT)
            self.starts.append(len(memory) + _GUARD_BYTES)
            memory += guards[:_GUARD_BYTES] + buffer + guards[_GUARD_BYTES:]
        self.memory = bytes(memory)

    def buffers(self, memory: bytes) -> list[bytes]:
        return [memory[start : start + size] for start, size in zip(self.starts, self._sizes)]

    def stray_write(self, memory: bytes) -> str | None:
        """Where the kernel first wrote outside its buffers."""
        for number, (start, size) in enumerate(zip(self.starts, self._sizes)):
            end = start + size + _GUARD_BYTES + -size % _ALIGNMENT
            for side, guard in (("before", slice(start - _GUARD_BYTES, start)), ("past", slice(start + size, end))):
                if memory[guard] != self.memory[guard]:
                    changed = sum(new != old for new, old in zip(memory[guard], self.memory[guard]))
                    return f"It changed {changed:,} guard bytes {side} buffer {number}, which has {size:,} bytes."
        return None


def _values(content: bytes, dtype: str) -> Any:
    if dtype == "bfloat16":
        return (np.frombuffer(content, np.uint16).astype(np.uint32) << 16).view(np.float32)
    # As numbers, since NumPy takes any byte but zero for true.
    return np.frombuffer(content, np.uint8 if dtype == "bool" else dtype)


def _shaped(flat: Any, pointers: Sequence[Mapping[str, Any]]) -> Any:
    """In the shape of a tensor that fills the buffer, if there is one."""
    for pointer in pointers:
        shape, strides = pointer.get("shape"), pointer.get("strides", ())
        if shape and math.prod(shape) == flat.size:
            order = sorted(range(len(shape)), key=lambda dim: -strides[dim])
            return flat.reshape([shape[dim] for dim in order]).transpose(np.argsort(order))
    return flat


def compare(number: int, got: bytes, wanted: bytes, args: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """For a buffer whose bits differ: its `error_ratio`, and the rest of a failure if it is past the tolerance."""
    pointers = [argument for argument in args if argument.get("buffer") == number]
    dtypes = {pointer["dtype"] for pointer in pointers}
    dtype = dtypes.pop() if len(dtypes) == 1 else "uint8"
    actual, expected = (_shaped(_values(content, dtype), pointers) for content in (got, wanted))
    rtol, atol = _TOLERANCES.get(dtype, (0.0, 0.0))
    with np.errstate(all="ignore"):
        wide, exact = element_map.widened(actual), element_map.widened(expected)
        wrong = ~np.isclose(wide, exact, rtol, atol, equal_nan=True) if rtol else actual != expected
        errors = abs(wide - exact)
        ratios = np.nan_to_num(errors / (atol + rtol * abs(exact)), nan=0.0, posinf=math.inf)
        if not wrong.any():
            return {"error_ratio": float(ratios.max())}
        lines = [
            f"Buffer {number} is not as it was recorded.",
            f"Mismatched elements: {int(wrong.sum())} / {wrong.size}",
            f"Greatest absolute difference: {float(errors[wrong].max())} (up to {atol:g} allowed)",
            f"Greatest relative difference: {float((errors / abs(exact))[wrong].max())} (up to {rtol:g} allowed)",
        ]
    return {
        "outcome": "fail",
        "kind": "mismatch",
        "message": "\n".join(lines),
        "error_ratio": float(ratios.max()) if (ratios[wrong] > 1).all() else math.inf,
        "elements": element_map.record(f"buffer {number}", dtype, actual, expected, wrong),
    }
