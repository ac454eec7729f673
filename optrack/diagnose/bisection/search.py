"""What every search shares: checking its ends, choosing how often to try, and resuming."""

import json
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from optrack.diagnose.bisection.probe import PASS, UNTESTABLE, Probe, Step, failures_of
from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import Finding, Question, SavedFinding, seen_on
from optrack.model.options import Options
from optrack.model.progress import Progress
from optrack.model.run_options import RunOptions
from optrack.model.selection import Selection
from optrack.model.stack import stack_identity
from optrack.model.text import digest, hex_digest
from optrack.runner.process import Killed
from optrack.runner.request import Request
from optrack.runner.target import Target, environment, variant_of
from optrack.store import findings, runs
from optrack.store.database import open_for_reading, open_for_writing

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

    #: What its answer is stored as.
    question: ClassVar[Question]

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
            self.state: dict[str, Any] = {"steps": {}, **findings.load_search(db, self._key)}
        self.steps: dict[str, Step] = {}
        #: Whether the axis came to an answer, even one without a culprit, and what cut it short if anything did.
        self.answered = False
        self.stopped_by: BaseException | None = None

    def save(self) -> None:
        with open_for_writing(self.db_path) as db:
            findings.save_search(db, self._key, self.state)

    def forget(self) -> None:
        if self.state["steps"]:
            with open_for_writing(self.db_path) as db:
                findings.forget_search(db, self._key)

    def record(self, step: Step) -> Step:
        self.steps[step.name], self.state["steps"][step.name] = step, vars(step)
        self.save()
        self._on_step(step)
        return step

    def remembered(self, name: str, request: Request | None = None) -> Step | None:
        """Given its request, only if the step would run the same thing on the same stack today."""
        if name in self.steps or name not in self.state["steps"]:
            return self.steps.get(name)
        step = Step(**self.state["steps"][name])
        if request and not self.probe.still_holds(step, request):
            return None
        return self.record(replace(step, note=step.note or "from the interrupted search"))

    def measure(
        self,
        name: str,
        target: Target,
        is_end: bool = False,
        selection: Selection | None = None,
        checked: Callable[[Step], Step] = lambda step: step,
    ) -> Step:
        """An end has to run; any other point that cannot is untestable. `checked` may overrule the probe."""
        try:
            repeat = self._end_attempts if is_end else self._attempts
            selection = self.request.selection if selection is None else selection
            request = replace(self.request, target=target, selection=selection, repeat=repeat)
            if step := self.remembered(name, request):
                return step
            step = checked(self.probe.measure(name, request))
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

    def _keep(self, finding: Finding) -> None:
        """With each case that failed at the last failing step, which is the one nearest to the culprit."""
        with open_for_writing(self.db_path) as db:
            by_id = {run.id: run for run in runs.listed(db, with_bisect_steps=True)}
            failed = [step for step in self.steps.values() if step.state not in (PASS, UNTESTABLE)]
            bad = [by_id[step.run] for step in failed if step.state == failed[0].state and step.run in by_id]
            # A step with another module in a kernel's place is about another case.
            bad = [run for run in bad if run.options.path == bad[0].options.path]
            # These searches steer their steps with toggles of their own, which the user's runs do not have.
            steered = self._axis.question in ("pass", "number", "inductor")
            given = variant_of(self.target, environment(self.target)) if steered else None
            seen = (seen_on(run.stack, given or run.variant) for run in bad)
            stacks = tuple({(stack_identity(each), each["toggles"]): each for each in seen}.values())
            for result in failures_of(db, bad[-1].id) if bad else ():
                findings.save(db, SavedFinding(result.where, self._axis.question, finding, result.symptom, stacks))

    def conclude(self, keep: bool = True) -> Bisection:
        try:
            finding = self._axis.find(self)
            self.answered = True
            if keep:
                self._keep(finding)
            self.forget()
        except EndsAlike as alike:
            finding = Finding(None, str(alike))
            self.forget()
        except (KeyboardInterrupt, NoVerdict) as stop:
            self.stopped_by = stop
            finding = Finding(None, f"{str(stop) or 'Interrupted.'} The same command again resumes the search.")
        return Bisection(steps=tuple(self.steps.values()), **vars(finding))


class EndsAlike(Exception):
    """There is nothing between the ends to search for."""
