"""What every search shares: checking its ends, choosing how often to try, and resuming."""

import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from optrack.diagnose.bisection.gauges import MOST_ATTEMPTS, gauge_for
from optrack.diagnose.bisection.probe import Probe
from optrack.diagnose.bisection.step import UNTESTABLE, Step
from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import Finding, Question, SavedFinding, seen_on
from optrack.model.measures import LAUNCH, MEASURES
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

END_ATTEMPTS, STEP_ATTEMPTS = 3, 2
#: `between` differs from both ends, as a number does that has made only a part of its change.
Side = Literal["old", "new", "between", "skip"]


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


def fit_for(measure: str | None, request: Request) -> Request:
    """Attempts that run side by side slow each other down, and a launch is timed only on request."""
    if measure not in MEASURES or MEASURES[measure].is_size:
        return request
    return replace(request, jobs=1, target=replace(request.target, timed=measure == LAUNCH))


class Ends:
    """Two steps between which the case changes. Asking about a noisy number may measure a step again."""

    def __init__(self, search: "Search", old: Step, new: Step) -> None:
        self._search, self._gauge, self._names = search, search.gauge, (old.name, new.name)

    @property
    def old(self) -> Step:
        return self._search.steps[self._names[0]]

    @property
    def new(self) -> Step:
        return self._search.steps[self._names[1]]

    def judges(self, step: Step) -> bool:
        return self._gauge.judges(step, self.old, self.new)

    def differ(self, a: Step, b: Step) -> bool:
        """By enough to be a part of this change."""
        return self._search.differ(a, b, self)

    def side_of(self, step: Step) -> Side:
        if not self.judges(step):
            return "skip"
        return "new" if not self.differ(self.new, step) else "between" if self.differ(self.old, step) else "old"

    def confirmed(self, a: Step, b: Step) -> "Ends | None":
        """The change between two steps that differ. A noisy one has to show again, since a machine's speed wanders."""
        found = Ends(self._search, a, b)
        if not self._gauge.is_noisy:
            return found
        later, earlier = (self._search.measure_afresh(step) for step in (b, a))
        again = Ends(self._search, earlier, later)
        # It is held to the same bar as the ends were, and has to be a part of their change.
        holds = self.judges(earlier) and self.judges(later) and self._search.differ(earlier, later)
        return again if holds and self.differ(earlier, later) and again.worsening * found.worsening > 0 else None

    @property
    def worsening(self) -> float:
        """Positive if the new end is the worse, and zero if neither is."""
        return self._gauge.worsening(self.old, self.new)

    def share_of(self, part: "Ends") -> float:
        """Negative for a part that goes the other way."""
        return part.worsening / self.worsening if self.worsening else 1.0

    @property
    def verb(self) -> str:
        return self._gauge.verb(self.old, self.new)

    @property
    def change(self) -> str:
        return self._gauge.change(self.old, self.new)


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
        measure: str | None = None,
    ) -> None:
        self.steps: dict[str, Step] = {}
        self.gauge = gauge_for(measure, self.steps.values())
        request = fit_for(measure, request)
        self.db_path, self.target, self.options, self.progress = db_path, request.target, options, progress
        self.probe, self._axis, self._on_step = probe, axis, on_step
        target, repeat = request.target, options.repeat
        aim = target.options(RunOptions()).to_json(), target.given.key, target.inherited
        named = [repr(axis), request.selection.key, aim, repeat, *filter(None, [measure])]
        self._key = str(hex_digest(digest(json.dumps(named, sort_keys=True))))
        self.request = replace(request, stored=RunOptions(bisection=self._key))
        self._end_attempts, self._attempts = repeat or END_ATTEMPTS, repeat or STEP_ATTEMPTS
        with open_for_reading(db_path) as db:
            #: What an interrupted search left: its steps, and whatever its axis has to undo.
            self.state: dict[str, Any] = {"steps": {}, **findings.load_search(db, self._key)}
        #: By a step's name, what makes further attempts there.
        self._points: dict[str, Callable[[str, int], Step]] = {}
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

    def remembered(self, name: str, still_holds: Callable[[Step], bool] = lambda step: True) -> Step | None:
        """A step of this search, or of the interrupted one that it resumes."""
        if name in self.steps or name not in self.state["steps"]:
            return self.steps.get(name)
        step = Step(**self.state["steps"][name])
        if not still_holds(step):
            return None
        return self.record(replace(step, values=tuple(step.values), note=step.note or "from the interrupted search"))

    def measure(
        self,
        name: str,
        target: Target | Callable[[], Target],
        is_end: bool = False,
        selection: Selection | None = None,
        checked: Callable[[Step], Step] = lambda step: step,
        named_whole: bool = False,
    ) -> Step:
        """An end has to run; any other point that cannot is untestable. `checked` may overrule the probe.

        A point that has to be put in place gives a function that does so, which is called before every visit.
        `named_whole` says that its name tells all about it, so that a resumed search need not look at it again.
        """

        def at_point(name: str, work: Callable[[Request], Step]) -> Step:
            placed = None
            try:
                placed = target() if callable(target) else target
                chosen = self.request.selection if selection is None else selection
                return work(replace(self.request, target=placed, selection=chosen))
            except (InputError, Killed) as error:
                if is_end and placed:
                    raise
                return Step(name, UNTESTABLE, note=str(error))

        def attempt(name: str, repeat: int) -> Step:
            return at_point(name, lambda at: checked(self.probe.measure(name, replace(at, repeat=repeat), self.gauge)))

        def still_holds(step: Step) -> bool:
            gone = Step(name, UNTESTABLE)
            return named_whole or at_point(name, lambda at: step if self.probe.still_holds(step, at) else gone) is step

        self._points[name] = attempt
        repeat = self._end_attempts if is_end else self._attempts
        return self.remembered(name, still_holds) or self.record(attempt(name, repeat))

    def measure_afresh(self, step: Step) -> Step:
        name = f"{step.name}, again"
        self._points[name] = self._points[step.name]
        return self.remembered(name) or self.record(self._points[name](name, self._attempts))

    def differ(self, a: Step, b: Step, whole: Ends | None = None) -> bool:
        """Makes as many further attempts as it takes to tell. Neither step may be untestable."""
        while True:
            a, b = self.steps[a.name], self.steps[b.name]
            if (answer := self.gauge.differ(a, b, (whole.old, whole.new) if whole else None)) is not None:
                return answer
            step = min(b, a, key=lambda each: each.attempts)
            count = max(2, step.attempts // 2)
            more = self._points[step.name](step.name, count)
            self.record(replace(step, attempts=step.attempts + count, values=step.values + more.values))

    def differing(self, old: Step, new: Step) -> Ends:
        """Refuses ends that do not differ, and sets how often the steps between them are tried."""
        for end in (old, new):
            if end.state == UNTESTABLE:
                raise EndsAlike(f"{end.name} cannot be tested: {end.note}")
        ends = Ends(self, old, new)
        if not self.differ(old, new):
            raise EndsAlike(self.gauge.why_alike(ends.old, ends.new))
        self._attempts = max(self._attempts, min(self.gauge.attempts_needed(ends.old, ends.new), MOST_ATTEMPTS))
        return ends

    def _keep(self, finding: Finding) -> None:
        """With each case that is chased at the last step that shows it, which is the one nearest to the culprit."""
        with open_for_writing(self.db_path) as db:
            by_id = {run.id: run for run in runs.listed(db, with_bisect_steps=True)}
            shown = [step for step in self.steps.values() if self.gauge.shows(step) and step.run in by_id]
            steps = [step for step in shown if step.state == shown[0].state]
            # A step with another module in a kernel's place is about another case.
            bad = [(step, by_id[step.run or 0]) for step in steps]
            bad = [(step, run) for step, run in bad if run.options.path == bad[0][1].options.path]
            # These searches steer their steps with toggles of their own, which the user's runs do not have.
            steered = self._axis.question in ("pass", "number", "inductor")
            given = variant_of(self.target, environment(self.target)) if steered else None
            seen = (seen_on(run.stack, given or run.variant) for _, run in bad)
            stacks = tuple({(stack_identity(each), each["toggles"]): each for each in seen}.values())
            for result in self.gauge.chased(db, bad[-1][0]) if bad else ():
                findings.save(db, SavedFinding(result.where, self._axis.question, finding, result.symptom, stacks))

    def conclude(self, keep: bool = True) -> Bisection:
        try:
            finding = replace(self._axis.find(self), measure=self.gauge.measure)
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
