"""Makes one launch on a device, and gives the verdict on it."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .device import Argument, Device
from .memory import Layout, compare

#: A launch whose bits moved is made this many more times, to see whether it agrees with itself.
_REPEATS = 8
#: Atomics can keep one order for many launches in a row. A race that is missed costs a quick check a run of the case.
_MOST_REPEATS, _SECONDS_FOR_MORE = 400, 0.1
_SCALARS = {"i1": "u1", "u1": "u1", "fp16": "f2", "fp32": "f4", "f32": "f4", "fp64": "f8"}


def _scalar(kind: str, value: Any) -> bytes:
    if kind == "bf16":
        return _scalar("fp32", value)[2:]
    code = _SCALARS.get(kind) or f"{kind[0]}{int(kind[1:]) // 8}"
    with np.errstate(over="ignore"):
        return bytes(np.array(float(value) if code[0] == "f" else value, code).tobytes())


def _hash(buffers: Sequence[bytes]) -> int:
    return int.from_bytes(hashlib.blake2b(b"".join(buffers), digest_size=8).digest(), "big", signed=True)


def arguments_in(layout: Layout, args: Sequence[Mapping[str, Any]]) -> list[Argument]:
    return [
        layout.starts[each["buffer"]] + each["offset"] if "buffer" in each else _scalar(each["type"], each["value"])
        for each in args
    ]


def replay(
    device: Device,
    kernel: Any,
    grid: Sequence[int],
    args: Sequence[Mapping[str, Any]],
    before: Sequence[bytes],
    after: Sequence[bytes],
) -> dict[str, Any]:
    layout = Layout(before)
    arguments = arguments_in(layout, args)
    left_out = {each["buffer"] for each in args if each.get("compared") is False}

    def launch() -> bytes:
        return layout.memory if 0 in grid else device.launch(kernel, grid, layout.memory, arguments)

    def judge(memory: bytes) -> dict[str, Any]:
        if stray := layout.stray_write(memory):
            return {"outcome": "fail", "message": f"The kernel wrote outside its buffers.\n{stray}"}
        got = layout.buffers(memory)
        pairs = ((n, pair) for n, pair in enumerate(zip(got, after)) if n not in left_out)
        differing = [compare(n, *pair, args) for n, pair in pairs if pair[0] != pair[1]]
        ratio = max((each["error_ratio"] for each in differing), default=0.0)
        message = "The bits differ from the recording, within the tolerance." if differing else ""
        passing = {"outcome": "pass", "message": message, "error_ratio": ratio}
        failure = next((each for each in differing if "outcome" in each), None)
        return {**(failure or passing), "output_hash": _hash(got)}

    first = launch()
    verdict = {**judge(first), "reference_hash": _hash(after)}
    deadline = time.monotonic() + _SECONDS_FOR_MORE
    for made in range(_MOST_REPEATS if verdict["message"] else 0):
        if made >= _REPEATS and (verdict.get("output_varies") or time.monotonic() > deadline):
            break
        if (again := launch()) != first:
            verdict["output_varies"] = True
            if verdict["outcome"] == "pass" and (other := judge(again))["outcome"] == "fail":
                verdict.update(other)
    if verdict.get("output_varies"):
        verdict["message"] += "\nThis launch gives other bits from one time to the next, as atomics do."
    return verdict
