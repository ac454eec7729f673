"""Shrinks a launch that gives wrong values to the smallest grid that still gives some."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from optrack.diagnose.replayer import Replayer
from optrack.diagnose.subjects.launch import SCRIPT, write_launch
from optrack.model.errors import NoVerdict
from optrack.model.launches import memory_hash
from optrack.model.progress import Progress
from optrack.model.reduction import Clock, OutOfTime, Reduction, Stop
from optrack.model.results import Attempt
from optrack.model.stack import describe_stack
from optrack.runner.detect.stack import Detected
from optrack.runner.host import Cache
from optrack.runner.replay.host import ReplayHost
from optrack.runner.replay.sources import LaunchToReplay
from optrack.runner.request import Request


class LaunchSide(ReplayHost):
    """One launch's kernel on one device, which can be given other grids."""

    def __init__(self, request: Request, other_kernel: bool = False, found: Detected | None = None) -> None:
        """`request` replays that launch alone. `found` saves looking at the stack again."""
        super().__init__(request.target, 1, found)
        self.request, self._setup = request, {**self._setup, "engine": "regrid"}
        (self.whole,) = self.sources.values()
        variant = self.found.variant
        self.title = f"{describe_stack(self.found.stack)}, from {self.route.stage}"
        self.title += f" under {variant.describe()}" * bool(variant.env) + ", with the good run's kernel" * other_kernel

    def part(self, grid: Sequence[int], after: Mapping[str, bytes]) -> LaunchToReplay:
        launch, contents = self.whole.launch, {**self.whole.read(), **after}
        hashes = {**launch.contents, **{key: memory_hash(content) for key, content in after.items()}}
        return LaunchToReplay(
            launch._replace(grid=list(grid), contents=hashes), self.whole.origin, lambda *keys: contents
        )

    def replay(self, source: LaunchToReplay, **more: Any) -> Attempt:
        self.sources = {source.launch.case: source}
        return self.attempt(0, Cache("reduce"), {"case": source.launch.case, **more}, self.request.timeout).attempt


@dataclass
class GridSearch:
    bad: LaunchSide
    #: It passes the whole launch, so what it leaves after a part of it is right.
    good: LaunchSide | None
    #: On the bad side's stack.
    replayer: Replayer
    folder: Path
    clock: Clock
    progress: Progress
    _best: LaunchToReplay = field(init=False)
    _tries: int = 0
    _unknown: bool = False

    def _after(self, grid: Sequence[int]) -> dict[str, bytes] | None:
        """The recording also holds the writes of the programs that are dropped, so what is expected is made anew."""
        side = self.good or self.bad
        with tempfile.TemporaryDirectory() as folder:
            if side.replay(side.whole, part=grid, trusted=side is self.good, capture=folder).outcome != "pass":
                self._unknown = True
                return None
            return {file.name: file.read_bytes() for file in Path(folder).iterdir()}

    def _shows_it(self, grid: Sequence[int]) -> bool:
        self.clock.allow(self.bad.request.timeout)
        self._tries += 1
        shown, good = False, self.good
        if (after := self._after(grid)) and self.bad.replay(part := self.bad.part(grid, after)).kind == "mismatch":
            # Or a launch that merely disagrees with itself would pass for a result.
            shown = good is None or good.replay(good.part(grid, after)).outcome == "pass"
            self._best = part if shown else self._best
        self.progress.note(f"The grid {tuple(grid)} {'shows' if shown else 'does not show'} wrong values.")
        return shown

    def _shrink(self) -> None:
        """Programs are numbered from 0, so only the last ones of each dimension can go."""
        for dim in (2, 1, 0):
            grid, too_few = list(self._best.launch.grid), 0
            while (enough := self._best.launch.grid[dim]) - too_few > 1:
                # Most faults show in the very first program.
                grid[dim] = (too_few + enough) // 2 if too_few else 1
                too_few = too_few if self._shows_it(grid) else grid[dim]

    def run(self) -> Reduction:
        stopped: Stop | None = None
        self._best = self.bad.whole
        try:
            self._shrink()
        except OutOfTime:
            stopped = "budget"
        except KeyboardInterrupt:
            stopped = "interrupted"
        if self._unknown and not self.good:
            self.progress.warn(
                "What some smaller grids should leave is unknown, since programs share elements or miss some."
                " A good side would show it: see --good, --good-device and --good-tool."
            )
        launch, request = self._best.launch, self.bad.request
        wrong = write_launch(self.folder, self.replayer, self._best, request.target.stage)
        if wrong is None:
            raise NoVerdict(f"{launch.kernel} gives wrong values only now and then, so it cannot be reduced.")
        if not wrong.reproduced:
            self.progress.warn(f"{SCRIPT} does NOT fail as the launch does: {wrong.output[-300:]}")
        sizes = math.prod(self.bad.whole.launch.grid), math.prod(launch.grid)
        good = self.good.title if self.good else None
        return Reduction(
            self.folder,
            launch.kernel,
            "program",
            *sizes,
            wrong.attempt.message,
            SCRIPT,
            good,
            self._tries,
            stopped,
            grid=tuple(launch.grid),
        )
