"""Measures the points of a search. Each is a stored run, and is remembered until the search ends."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from optrack.model.cases import EXIT_CASE
from optrack.model.errors import InputError, NoVerdict
from optrack.model.results import PASSING
from optrack.model.stack import stack_changes
from optrack.model.text import digest, hex_digest
from optrack.runner.opening import open_hosts
from optrack.runner.process import Killed
from optrack.runner.request import Progress, Request
from optrack.runner.session import perform
from optrack.runner.target import Target
from optrack.store import bisections, interned, results, runs
from optrack.store.database import open_for_reading, open_for_writing

END_ATTEMPTS, STEP_ATTEMPTS, MOST_ATTEMPTS = 3, 2, 20
#: The chance that is accepted of a flaky failure hiding through all of a step's attempts.
_MISS_CHANCE = 0.02
PASS, UNTESTABLE = "pass", "untestable"
Side = Literal["old", "new", "skip"]


@dataclass(frozen=True)
class Step:
    name: str
    #: `pass`, the way it fails, or `untestable`.
    state: str
    run: int | None = None
    attempts: int = 0
    bad_attempts: int = 0
    note: str = ""


@dataclass(frozen=True)
class Finding:
    culprit: str | int | list[str] | None
    sentence: str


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
    def __init__(
        self,
        db_path: Path,
        request: Request,
        repeat: int | None,
        axis: object,
        progress: Progress,
        on_step: Callable[[Step], None],
    ) -> None:
        self.db_path, self.target, self.progress, self._on_step = db_path, request.target, progress, on_step
        target = request.target
        identity = [axis, request.selection.key, target.options(), target.given.key, target.inherited, repeat]
        self._key = str(hex_digest(digest(json.dumps(identity, sort_keys=True))))
        self.request = replace(request, purpose="bisect", bisection=self._key, reuse=False)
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
        if target:
            with open_for_reading(self.db_path) as db, open_hosts(self.request.aimed_at(target)) as hosts:
                stored = {run.id: run for run in runs.listed(db, with_bisect_steps=True)}.get(step.run or 0)
                if stored is None or stack_changes(stored.stack, hosts[0].found.stack):
                    return None
        return self.record(replace(step, note=step.note or "from the interrupted search"))

    def measure(self, name: str, target: Target, is_end: bool = False) -> Step:
        """An end has to run; any other point that cannot is untestable."""
        try:
            if step := self.remembered(name, target):
                return step
            repeat = self._end_attempts if is_end else self._attempts
            run = perform(self.db_path, replace(self.request, target=target, repeat=repeat), self.progress)
        except (InputError, Killed) as error:
            if is_end:
                raise
            return self.record(Step(name, UNTESTABLE, note=str(error)))
        if run.stopped == "interrupted":
            raise KeyboardInterrupt
        if not run.complete:
            raise NoVerdict(f"The search stopped at {name}: {run.stopped}")
        with open_for_reading(self.db_path) as db:
            found = results.of_run(db, run.id)
        # The search is for this case, and a worker that ends badly at every step would hide its answer.
        found = [result for result in found if result.case != EXIT_CASE]
        failing = [result for result in found if result.outcome not in (*PASSING, "skip")]
        if not failing:
            state = PASS if any(result.outcome in PASSING for result in found) else UNTESTABLE
            return self.record(Step(name, state, run.id, repeat, note="" if state == PASS else "skipped"))
        worst = max(failing, key=lambda result: result.bad_attempts)
        return self.record(Step(name, worst.symptom, run.id, worst.attempts, worst.bad_attempts or worst.attempts))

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

    def log_of(self, step: Step) -> str:
        with open_for_reading(self.db_path) as db:
            return "\n".join(interned.log(db, result) for result in results.of_run(db, step.run or 0))

    def conclude(self, find: Callable[["Search"], Finding]) -> Finding:
        try:
            finding = find(self)
        except EndsAlike as alike:
            finding = Finding(None, str(alike))
        self.forget()
        return finding


class EndsAlike(Exception):
    """There is nothing between the ends to search for."""
