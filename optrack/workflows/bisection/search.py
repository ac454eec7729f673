"""What every search shares: checking its ends, choosing how often to try, and resuming."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import Finding
from optrack.model.options import Options
from optrack.model.progress import Progress
from optrack.model.run_options import RunOptions
from optrack.model.text import digest, hex_digest
from optrack.runner.process import Killed
from optrack.runner.request import Request
from optrack.runner.target import Target
from optrack.store import bisections
from optrack.store.database import open_for_reading, open_for_writing
from optrack.workflows.bisection.probe import PASS, UNTESTABLE, Probe, Step

END_ATTEMPTS, STEP_ATTEMPTS, MOST_ATTEMPTS = 3, 2, 20
#: The chance that is accepted of a flaky failure hiding through all of a step's attempts.
_MISS_CHANCE = 0.02
Side = Literal["old", "new", "skip"]


@dataclass(frozen=True)
class Bisection(Finding):
    """How a search ended, and the steps that it took."""

    steps: tuple[Step, ...]


class Axis(Protocol):
    """A frozen dataclass, since its repr is part of what names a search that is resumed."""

    def find(self, search: "Search") -> Finding:
        """Has the search measure points along this axis until it can name the culprit."""


@dataclass(frozen=True)
class Ends:
    old: Step
    new: Step

    def side_of(self, step: Step) -> Side:
        """A third way of failing is evidence for neither end."""
        return "old" if step.state == self.old.state else "new" if step.state == self.new.state else "skip"

    @property
    def verb(self) -> str:
        return "breaks" if self.old.state == PASS else "fixes" if self.new.state == PASS else "changes"

    @property
    def change(self) -> str:
        return f"{self.old.state} → {self.new.state}"


class Search:
    """A bisection in progress, which is handed to its axis. Its methods may change in any release."""

    def __init__(
        self,
        db_path: Path,
        request: Request,
        options: Options,
        probe: Probe,
        axis: Axis,
        progress: Progress,
        on_step: Callable[[Step], None],
    ) -> None:
        self.db_path, self.target, self.options, self.progress = db_path, request.target, options, progress
        self.probe, self._axis, self._on_step = probe, axis, on_step
        target, repeat = request.target, options.repeat
        aim = target.options(RunOptions()).to_json(), target.given.key, target.inherited
        self._key = str(
            hex_digest(digest(json.dumps([repr(axis), request.selection.key, aim, repeat], sort_keys=True)))
        )
        self.request = replace(request, stored=RunOptions(bisection=self._key))
        self._end_attempts, self._attempts = repeat or END_ATTEMPTS, repeat or STEP_ATTEMPTS
        with open_for_reading(db_path) as db:
            #: What an interrupted search left: its steps, and whatever its axis has to undo.
            self.state: dict[str, Any] = {"steps": {}, **bisections.load(db, self._key)}
        self.steps: dict[str, Step] = {}

    def save(self) -> None:
        with open_for_writing(self.db_path) as db:
            bisections.save(db, self._key, self.state)

    def forget(self) -> None:
        if self.state["steps"]:
            with open_for_writing(self.db_path) as db:
                bisections.forget(db, self._key)

    def record(self, step: Step) -> Step:
        self.steps[step.name], self.state["steps"][step.name] = step, vars(step)
        self.save()
        self._on_step(step)
        return step

    def remembered(self, name: str, target: Target | None = None) -> Step | None:
        """Given a target, only if the stack is still the one that the step ran on."""
        if name in self.steps or name not in self.state["steps"]:
            return self.steps.get(name)
        step = Step(**self.state["steps"][name])
        if target and not self.probe.still_holds(step, self.request.aimed_at(target)):
            return None
        return self.record(replace(step, note=step.note or "from the interrupted search"))

    def measure(self, name: str, target: Target, is_end: bool = False) -> Step:
        """An end has to run; any other point that cannot is untestable."""
        try:
            if step := self.remembered(name, target):
                return step
            repeat = self._end_attempts if is_end else self._attempts
            step = self.probe.measure(name, replace(self.request, target=target, repeat=repeat))
        except (InputError, Killed) as error:
            if is_end:
                raise
            step = Step(name, UNTESTABLE, note=str(error))
        return self.record(step)

    def differing(self, old: Step, new: Step) -> Ends:
        """Refuses ends that do not differ, and sets how often the steps between them are tried."""
        for end in (old, new):
            if end.state == UNTESTABLE:
                raise EndsAlike(f"{end.name} cannot be tested: {end.note}")
        if old.state == new.state:
            how = "passes" if old.state == PASS else f"fails ({old.state})"
            hint = " If it is flaky, raise --repeat." if old.state == PASS else ""
            raise EndsAlike(f"The case {how} at both ends, {old.name} and {new.name}.{hint}")
        for end in (old, new):
            if 0 < end.bad_attempts < end.attempts:
                # A few attempts can overstate the rate, so it is taken as half at most.
                rate = min(0.5, end.bad_attempts / end.attempts)
                needed = math.ceil(math.log(_MISS_CHANCE) / math.log(1 - rate))
                self._attempts = max(self._attempts, min(needed, MOST_ATTEMPTS))
        return Ends(old, new)

    def conclude(self) -> Bisection:
        try:
            finding = self._axis.find(self)
            self.forget()
        except EndsAlike as alike:
            finding = Finding(None, str(alike))
            self.forget()
        except (KeyboardInterrupt, NoVerdict) as stop:
            finding = Finding(None, f"{str(stop) or 'Interrupted.'} The same command again resumes the search.")
        return Bisection(finding.culprit, finding.sentence, tuple(self.steps.values()))


class EndsAlike(Exception):
    """There is nothing between the ends to search for."""
