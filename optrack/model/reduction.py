"""A failure that has been made small."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

#: Why a search ended before it had tried everything.
Stop = Literal["budget", "interrupted", "llvm-reduce failed"]
DEFAULT_BUDGET = 600.0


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
