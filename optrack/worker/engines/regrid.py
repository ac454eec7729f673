"""Replays launches, and works out what a launch's memory should hold after only a part of its grid."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..channel import Message
from ..replay.device import BuildError, DeviceError, Unsupported
from .replay import ReplayEngine, buffers_of


def _item_bytes(number: int, args: Sequence[Message]) -> int:
    dtypes = {argument["dtype"].replace("bfloat", "float") for argument in args if argument.get("buffer") == number}
    return min(8, *(int(np.dtype(dtype).itemsize) for dtype in dtypes)) if dtypes else 1


def inferred(before: bytes, after: bytes, part: bytes, whole: bytes, item_bytes: int) -> bytes | None:
    """`part` and `whole` are what a device that goes wrong left, after some of the programs and after all.

    The elements that it wrote should be as recorded, and the others as they were. None where that does not follow.
    """
    old, right, some, every = (np.frombuffer(each, f"u{item_bytes}") for each in (before, after, part, whole))
    written = some != old
    shared_with_dropped_programs = written & (some != every)
    # No program wrote these, so nothing shows whose they are.
    missed = (every == old) & (right != old)
    if shared_with_dropped_programs.any() or missed.any():
        return None
    return bytes(np.where(written, right, old).tobytes())


class RegridEngine(ReplayEngine):
    def run(
        self, case: str, next_case: str | None = None, capture: str | None = None, step: str = "replay", **launch: Any
    ) -> Message:
        """With `part`, a smaller grid, it writes each buffer's N.after into `capture`. `trusted` is a good device."""
        if "part" not in launch:
            return super().run(case, next_case, capture, step, **launch)
        before, after = buffers_of(launch, "before"), buffers_of(launch, "after")
        try:
            part = self._left_by(launch, launch["part"], before)
            sides = () if launch["trusted"] else zip(before, after, part, self._left_by(launch, launch["grid"], before))
        except (Unsupported, BuildError, DeviceError) as error:
            return {"outcome": "fail", "message": str(error), "poisoned": str(error)}
        wanted = [inferred(*each, _item_bytes(number, launch["args"])) for number, each in enumerate(sides)]
        for number, content in enumerate(wanted or part):
            if content is None:
                return {"outcome": "skip"}
            Path(str(capture), f"{number}.after").write_bytes(content)
        return {"outcome": "pass"}


ENGINE = RegridEngine
