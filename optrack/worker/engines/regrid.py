"""Replays launches, and works out what a launch's memory should hold after only a part of its grid."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..channel import Message
from ..replay.device import BuildError, DeviceError, Unsupported
from ..replay.made_up import Digest, MadeUp
from .replay import ReplayEngine, buffers_of


def _item_bytes(number: int, args: Sequence[Message]) -> int:
    dtypes = {argument["dtype"].replace("bfloat", "float") for argument in args if argument.get("buffer") == number}
    return min(8, *(int(np.dtype(dtype).itemsize) for dtype in dtypes)) if dtypes else 1


def inferred(sides: Sequence[bytes], item_bytes: int) -> bytes | None:
    """Given a buffer before, as recorded, and as a device that goes wrong left it after some programs and after all.

    The elements that it wrote should be as recorded, and the others as they were. None where that does not follow.
    """
    old, right, some, every = (np.frombuffer(each, f"u{item_bytes}") for each in sides)
    written = some != old
    shared_with_dropped_programs = written & (some != every)
    # No program wrote these, so nothing shows whose they are.
    missed = (every == old) & (right != old)
    if shared_with_dropped_programs.any() or missed.any():
        return None
    return bytes(np.where(written, right, old).tobytes())


def _each(launch: Message, *sides: Sequence[bytes]) -> list[bytes | None]:
    return [inferred(each, _item_bytes(number, launch["args"])) for number, each in enumerate(zip(*sides))]


class RegridEngine(ReplayEngine):
    def _values_after(self, launch: Message) -> Sequence[bytes | None]:
        before, after = buffers_of(launch, "before"), buffers_of(launch, "after")
        part = self._left_by(launch, launch["part"], before)
        if launch["trusted"]:
            return part
        return _each(launch, before, after, part, self._left_by(launch, launch["grid"], before))

    def _digests_after(self, launch: Message) -> Sequence[bytes | None]:
        """A device that goes wrong shows only what the samples should hold."""
        kernel, made = self._kernel(launch)[0], self._launch(launch, launch["part"])
        assert isinstance(recorded := made.recorded, MadeUp)
        part = made.once(kernel).digests
        if launch["trusted"]:
            return recorded.stored(part)
        sides = recorded.after, part, self._launch(launch).once(kernel).digests
        samples = _each(launch, recorded.before, *([each.sample for each in side] for side in sides))
        return [None] if None in samples else recorded.stored([Digest(None, each or b"") for each in samples])

    def run(
        self, case: str, next_case: str | None = None, capture: str | None = None, step: str = "replay", **launch: Any
    ) -> Message:
        """With `part`, a smaller grid, it writes what each buffer should become into `capture`.

        `trusted` is a good device.
        """
        if "part" not in launch:
            return super().run(case, next_case, capture, step, **launch)
        side, wanted = ("digest", self._digests_after) if launch["made_up"] else ("after", self._values_after)
        try:
            contents = wanted(launch)
        except (Unsupported, BuildError, DeviceError) as error:
            return {"outcome": "fail", "message": str(error), "poisoned": str(error)}
        for number, content in enumerate(contents):
            if content is None:
                return {"outcome": "skip"}
            Path(str(capture), f"{number}.{side}").write_bytes(content)
        return {"outcome": "pass"}


ENGINE = RegridEngine
