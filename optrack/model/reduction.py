"""A failure that has been made small."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from optrack.model.text import plural

#: Why a search ended before it had tried everything.
Stop = Literal["budget", "interrupted", "llvm-reduce failed"]
DEFAULT_BUDGET = 600.0
_STOPS = {
    "budget": "The budget ran out, so it may shrink further.",
    "interrupted": "It was interrupted, so it may shrink further.",
    "llvm-reduce failed": "llvm-reduce stopped early, so it may shrink further.",
}


@dataclass(frozen=True)
class Reduction:
    """A folder with the smallest kernel or launch that was found to fail as the case does."""

    folder: Path
    kernel: str
    #: What `before` and `after` count: instructions of LLVM IR, or programs of the launch's grid.
    unit: Literal["instruction", "program"]
    before: int
    after: int
    #: How the result fails, and the script in the folder that shows it.
    error: str
    script: str
    #: Where the result was seen to build or to pass. None if there was no such side.
    good: str | None
    tries: int
    stopped: Stop | None = None
    #: The version of llvm-reduce, for a kernel; and for a launch, its grid.
    llvm: str | None = None
    grid: Sequence[int] | None = None
    files: Sequence[str] = ()
    sentence: str = ""


def _change(made: Reduction) -> str:
    size = plural(made.after, made.unit)
    return f"went from {made.before:,} to {size}" if made.after < made.before else f"stays at {size}"


def spill_sentence(made: Reduction, only_here: bool) -> str:
    """`only_here` says that the good side was held to having no spill."""
    good = f"It does not spill with {made.good}." if only_here else f"The whole kernel spills with {made.good} too."
    parts = [
        f"{made.kernel} {_change(made)} of LLVM IR.",
        made.error,
        made.good and good,
        _STOPS.get(made.stopped or ""),
    ]
    return " ".join(filter(None, parts))


def reduction_sentence(made: Reduction) -> str:
    shrunk, change = made.after < made.before, _change(made)
    if made.grid is None:
        good = f"It builds with {made.good}." if made.good else "No good compiler was at hand to try it on."
        sentence = f"{made.kernel} {change} of LLVM IR, and fails in the same way. {good}"
    else:
        unchecked = "No good side was at hand" + ", so its expected memory is inferred from the recording" * shrunk
        good = f"It passes on {made.good}." if made.good else f"{unchecked}."
        sentence = f"The launch of {made.kernel} {change}, the grid {tuple(made.grid)}, and gives wrong values. {good}"
    return f"{sentence} {_STOPS[made.stopped]}" if made.stopped else sentence


class OutOfTime(Exception):
    pass


class Clock:
    """A reduction's time budget."""

    def __init__(self, seconds: float) -> None:
        self._end = time.monotonic() + seconds

    def allow(self, seconds: float) -> float:
        """As much of that as is left. With none left it raises, so a step that was cut short gives no verdict."""
        if (left := self._end - time.monotonic()) <= 0:
            raise OutOfTime
        return min(seconds, left)
