"""Lays a launch's buffers out between guard bytes, and compares what comes back with the recording."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import element_map
from .device import Device

Verdict = dict[str, Any]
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


class Buffer(NamedTuple):
    size: int
    #: Its first bytes, which the rest of it repeats.
    pattern: bytes


class Layout:
    def __init__(self, buffers: Sequence[Buffer]) -> None:
        self.starts: list[int] = []
        self._buffers, self.size = buffers, 0
        #: Each by where it starts.
        self._guards: list[tuple[int, bytes]] = []
        writes = {(start := 0): list[bytes]()}
        for number, (size, pattern) in enumerate(buffers):
            # No two guards are alike, or a copy that ran past both its buffers would change nothing.
            guards = hashlib.shake_128(str(number).encode()).digest(2 * _GUARD_BYTES + -size % _ALIGNMENT)
            self.starts.append(self.size + _GUARD_BYTES)
            self._guards += [(self.size, guards[:_GUARD_BYTES]), (self.starts[-1] + size, guards[_GUARD_BYTES:])]
            writes[start] += [guards[:_GUARD_BYTES], pattern]
            start = start if len(pattern) == size else self.starts[-1] + size
            writes.setdefault(start, []).append(guards[_GUARD_BYTES:])
            self.size += size + len(guards)
        self._writes = {at: b"".join(parts) for at, parts in writes.items()}

    def fill(self, device: Device, base: int) -> None:
        for at, content in self._writes.items():
            device.write(base + at, content)
        for start, (size, pattern) in zip(self.starts, self._buffers):
            filled = len(pattern)
            while filled < size:
                device.copy(base + start + filled, base + start, min(filled, size - filled))
                filled *= 2

    def buffers(self, memory: bytes) -> list[bytes]:
        return [memory[start : start + size] for start, (size, _) in zip(self.starts, self._buffers)]

    def stray_write(self, read: Callable[[int, int], Any]) -> str | None:
        """Where the kernel first wrote outside its buffers. `read` takes an offset and a size."""
        for place, (start, guard) in enumerate(self._guards):
            if (found := bytes(read(start, len(guard)))) != guard:
                number, side = place // 2, ("before", "past")[place % 2]
                changed, size = sum(new != old for new, old in zip(found, guard)), self._buffers[number].size
                return f"It changed {changed:,} guard bytes {side} buffer {number}, which has {size:,} bytes."
        return None


def short_hash(parts: Sequence[bytes]) -> int:
    return int.from_bytes(hashlib.blake2b(b"".join(parts), digest_size=8).digest(), "big", signed=True)


def dtype_of(number: int, args: Sequence[Mapping[str, Any]]) -> str:
    dtypes = {argument["dtype"] for argument in args if argument.get("buffer") == number}
    return str(dtypes.pop()) if len(dtypes) == 1 else "uint8"


def values_of(content: bytes, dtype: str) -> Any:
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


def mismatch(
    number: int, actual: Any, expected: Any, tolerance: tuple[float, float], places: Any = None, among: int = 0
) -> tuple[Verdict, Any]:
    """Its `error_ratio`, with the rest of a failure if that is past the tolerance; and which elements are wrong.

    `places` says where these elements lie if they are not the whole buffer, and `among` how many they were picked from.
    """
    rtol, atol = tolerance
    with np.errstate(all="ignore"):
        wide, exact = element_map.widened(actual), element_map.widened(expected)
        wrong = ~np.isclose(wide, exact, rtol, atol, equal_nan=True) if rtol else actual != expected
        errors = abs(wide - exact)
        ratios = np.nan_to_num(errors / (atol + rtol * abs(exact)), nan=0.0, posinf=math.inf)
        if not wrong.any():
            return {"error_ratio": float(ratios.max(initial=0.0))}, wrong
        lines = [
            f"Buffer {number} is not as it was recorded.",
            f"Mismatched elements: {int(wrong.sum())} / {among or wrong.size}",
            f"Greatest absolute difference: {float(errors[wrong].max())} (up to {atol:g} allowed)",
            f"Greatest relative difference: {float((errors / abs(exact))[wrong].max())} (up to {rtol:g} allowed)",
        ]
    if places is not None:
        lines.append(
            f"That is in a part of the buffer. Element {places[wrong][0]:,} is {actual[wrong][0]:.8g},"
            f" and should be {expected[wrong][0]:.8g}."
        )
    ratio = float(ratios.max()) if (ratios[wrong] > 1).all() else math.inf
    return {"outcome": "fail", "kind": "mismatch", "message": "\n".join(lines), "error_ratio": ratio}, wrong


def compare(
    number: int, got: bytes, wanted: bytes, args: Sequence[Mapping[str, Any]], tolerance: Any = None
) -> Verdict:
    """For a whole buffer whose bits differ."""
    pointers, dtype = [argument for argument in args if argument.get("buffer") == number], dtype_of(number, args)
    actual, expected = (_shaped(values_of(content, dtype), pointers) for content in (got, wanted))
    verdict, wrong = mismatch(number, actual, expected, tolerance or _TOLERANCES.get(dtype, (0.0, 0.0)))
    if "outcome" in verdict:
        verdict["elements"] = element_map.record(f"buffer {number}", dtype, actual, expected, wrong)
    return verdict


class Values:
    """A launch whose memory was kept, before and after."""

    def __init__(self, args: Sequence[Mapping[str, Any]], before: Sequence[bytes], after: Sequence[bytes]) -> None:
        self._args, self._after, self.reference_hash = args, after, short_hash(after)
        self.layout = Layout([Buffer(len(each), each) for each in before])

    def look(self, device: Device, base: int) -> bytes:
        return bytes(device.read(base, self.layout.size))

    def judge(self, memory: bytes) -> tuple[str | None, list[Verdict], int]:
        """Any stray write, a verdict on each buffer whose bits differ, and the hash of them all."""
        got = self.layout.buffers(memory)
        left_out = {each["buffer"] for each in self._args if each.get("compared") is False}
        pairs = ((n, pair) for n, pair in enumerate(zip(got, self._after)) if n not in left_out)
        differing = [compare(n, *pair, self._args) for n, pair in pairs if pair[0] != pair[1]]
        return self.layout.stray_write(lambda at, size: memory[at : at + size]), differing, short_hash(got)
