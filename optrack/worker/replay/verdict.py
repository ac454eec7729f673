"""Makes one launch on a device, and gives the verdict on it."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from .device import Argument, BuildError, Descriptor, Device, Unsupported
from .made_up import MadeUp
from .memory import Values, Verdict

#: A launch whose bits moved is made this many more times, to see whether it agrees with itself, or for this long.
_REPEATS, _SECONDS = 8, 1.0
#: Atomics can keep one order for many launches in a row. A race that is missed costs a quick check a run of the case.
_MOST_REPEATS, _SECONDS_FOR_MORE = 400, 0.1
#: A launch that is being recorded is made at least twice, to see whether it races, and more often while that is quick.
_TRIALS, _SECONDS_FOR_TRIALS = 16, 0.01
_SCALARS = {"i1": "u1", "u1": "u1", "fp16": "f2", "fp32": "f4", "f32": "f4", "fp64": "f8"}
_PASSED: Verdict = {"outcome": "pass", "message": "", "error_ratio": 0.0}


def _scalar(kind: str, value: Any) -> bytes:
    if kind == "bf16":
        return _scalar("fp32", value)[2:]
    code = _SCALARS.get(kind) or f"{kind[0]}{int(kind[1:]) // 8}"
    with np.errstate(over="ignore"):
        return bytes(np.array(float(value) if code[0] == "f" else value, code).tobytes())


class Launch:
    """A recorded launch on one device. `recorded` has its memory before, and what that should become."""

    def __init__(
        self, device: Device, grid: Sequence[int], args: Sequence[Mapping[str, Any]], recorded: Values | MadeUp
    ) -> None:
        self.device, self.grid, self._args, self.recorded = device, grid, args, recorded

    def _argument(self, given: Mapping[str, Any], base: int) -> Argument:
        if "buffer" not in given:
            return _scalar(given["type"], given["value"])
        address: int = base + self.recorded.layout.starts[given["buffer"]] + given["offset"]
        return Descriptor(address, **given["descriptor"]) if "descriptor" in given else address

    @contextmanager
    def memory(self) -> Iterator[int]:
        """After a `DeviceError` it is left to the end of the process, since the device may still be using it."""
        base = self.device.allocate(self.recorded.layout.size)
        try:
            yield base
        except Unsupported:
            self.device.free(base)
            raise
        self.device.free(base)

    def make(self, kernel: Any, base: int) -> Any:
        """What is seen of the memory afterwards."""
        self.recorded.layout.fill(self.device, base)
        if 0 not in self.grid:
            self.device.launch(kernel, self.grid, [self._argument(each, base) for each in self._args])
        return self.recorded.look(self.device, base)

    def once(self, kernel: Any) -> Any:
        with self.memory() as base:
            return self.make(kernel, base)

    def time(self, kernel: Any, count: int) -> list[float]:
        with self.memory() as base:
            arguments = [self._argument(each, base) for each in self._args]
            reset = partial(self.recorded.layout.fill, self.device, base)
            return self.device.time(kernel, self.grid, arguments, reset, count)


def _worst(differing: Iterable[Verdict]) -> Verdict:
    verdict = _PASSED
    for each in differing:
        if "outcome" in each:
            return each
        ratio, message = max(verdict["error_ratio"], each["error_ratio"]), "The bits differ from the recording"
        verdict = {"outcome": "pass", "message": f"{message}, within the tolerance.", "error_ratio": ratio}
    return verdict


def _judge(recorded: Values | MadeUp, seen: Any) -> Verdict:
    stray, differing, output_hash = recorded.judge(seen)
    if stray:
        return {"outcome": "fail", "message": f"The kernel wrote outside its buffers.\n{stray}"}
    return {**_worst(differing), "output_hash": output_hash}


def _by_witness(launch: Launch, recorded: MadeUp, seen: Any, base: int, witness: Callable[[], Any] | None) -> Verdict:
    """If the code that was recorded still gives the recorded digests, it shows what every element should be."""
    with suppress(BuildError, Unsupported):
        if kernel := witness and witness():
            with launch.memory() as right:
                if not recorded.moved(launch.make(kernel, right)):
                    return _worst(recorded.compare_whole(launch.device, seen, base, right))
    return {"message": "The bits differ from the recording. Only a sample could be compared, and that is close enough."}


def replay(launch: Launch, kernel: Any, witness: Callable[[], Any] | None = None) -> Verdict:
    """`witness` loads the code that a launch on made-up values was recorded with."""
    recorded = launch.recorded
    with launch.memory() as base:
        first = launch.make(kernel, base)
        verdict = {**_judge(recorded, first), "reference_hash": recorded.reference_hash}
        started = time.monotonic()
        for made in range(_MOST_REPEATS if verdict["message"] else 0):
            spent = time.monotonic() - started
            if spent > _SECONDS or (made >= _REPEATS and (verdict.get("output_varies") or spent > _SECONDS_FOR_MORE)):
                break
            if (again := launch.make(kernel, base)) != first:
                verdict["output_varies"] = True
                if verdict["outcome"] == "pass" and (other := _judge(recorded, again))["outcome"] == "fail":
                    verdict.update(other)
        if verdict.get("output_varies"):
            verdict["message"] += "\nThis launch gives other bits from one time to the next, as atomics do."
        elif verdict["outcome"] == "pass" and isinstance(recorded, MadeUp) and recorded.needs_witness(first):
            verdict.update(_by_witness(launch, recorded, first, base, witness))
    return verdict


def rehearse(launch: Launch, kernel: Any) -> Verdict:
    """Gives the digests to record, as `after`. `error_ratio` says how far the launch strays from those by itself."""
    recorded, started = launch.recorded, time.monotonic()
    assert isinstance(recorded, MadeUp)
    with launch.memory() as base:
        first, *others = launch.make(kernel, base), launch.make(kernel, base)
        while len(others) < _TRIALS and time.monotonic() < started + _SECONDS_FOR_TRIALS:
            others.append(launch.make(kernel, base))
    if first.stray_write:
        return {"outcome": "fail", "message": first.stray_write}
    recorded.after = first.digests
    ratios = [_judge(recorded, each).get("error_ratio", math.inf) for each in others if each != first]
    after = recorded.stored(first.digests)
    return {"outcome": "pass", "after": after, "output_varies": bool(ratios), "error_ratio": max(ratios, default=0.0)}
