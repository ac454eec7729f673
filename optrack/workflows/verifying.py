"""Runs a ticket's cases on today's stack, to say whether it is fixed there. The runs are trials."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple

from optrack.compare.history import result_in
from optrack.compare.shift_tickets import history_of
from optrack.compare.tickets import Course, courses_of
from optrack.compare.unmatched import implied_pass
from optrack.config.settings import Settings
from optrack.model.cases import EXIT_CASE, Case, sort_key
from optrack.model.errors import EXIT_BAD, EXIT_NO_VERDICT, EXIT_OK, NoVerdict
from optrack.model.known import KnownIssue
from optrack.model.measures import SPEEDS
from optrack.model.observations import PASSED, Sighting
from optrack.model.options import Options
from optrack.model.progress import Progress
from optrack.model.repro import rerun_options
from optrack.model.runs import Run
from optrack.model.text import listing, plural
from optrack.runner.request import Request
from optrack.store import log, observing
from optrack.store.database import Db
from optrack.workflows.requests import requests_from
from optrack.workflows.run import run_each

#: The median of fewer says little of a noisy number.
_TIMINGS = 3


class Verified(NamedTuple):
    """What became of one of a ticket's cases."""

    case: Case
    state: Literal["failing", "unproven", "fixed"]
    detail: str = ""
    run: Run | None = None


@dataclass(frozen=True)
class Verification:
    """Whether a ticket is fixed on today's stack."""

    ticket: str
    #: Worst first.
    cases: Sequence[Verified]

    @property
    def exit_code(self) -> int:
        return {"failing": EXIT_BAD, "unproven": EXIT_NO_VERDICT, "fixed": EXIT_OK}[self.cases[0].state]

    @property
    def verdict(self) -> str:
        state = self.cases[0].state
        share = f"{sum(each.state == state for each in self.cases):,} of {plural(len(self.cases), 'case')}"
        return {
            "failing": f"FAIL: {self.ticket} still fails on this stack, in {share}",
            "unproven": f"NO VERDICT: {self.ticket} has not been shown to be fixed, in {share}",
            "fixed": f"OK: {self.ticket} is fixed on this stack, in {share}",
        }[state]


#: By case, its course on each device model on which it failed in one suite and variant.
_Group = dict[Case, list[Course]]


def _groups(db: Db, issues: Sequence[KnownIssue], device: str | None) -> list[_Group]:
    groups: dict[object, _Group] = defaultdict(lambda: defaultdict(list))
    for case, course in courses_of(db, issues):
        run = course.last_failure.logged.run
        suite = ("opinfo",) if case.opinfo else (*run.suite, run.options.root, run.options.architecture)
        if device is None or run.stack["device"] in (None, device.partition(":")[0]):
            groups[suite, run.stack["device"], run.setting[2]][case].append(course)
    return list(groups.values())


def _options(group: _Group, issues: Sequence[KnownIssue], today: Options, settings: Settings) -> Options | None:
    """As the cases last failed, but for the stack. None for an import of tests that optrack cannot run."""
    courses = [course for listed in group.values() for course in listed]
    run = max((course.last_failure.logged for course in courses), key=lambda logged: logged.order).run
    if run.traits.imported and not all(case.opinfo for case in group):
        return None
    in_company = any(each.result.order_dependent for course in courses for each in course.held.failures)
    cases = [EXIT_CASE] if in_company or EXIT_CASE in group else sorted(group, key=sort_key)
    then = Options(cases=cases, device=run.stack["device"]) if run.traits.imported else rerun_options(run, cases)
    timed = any(each.measure in SPEEDS for issue in issues for each in issue.shifts)
    own = settings.set_options.get(run.options.set_name or "", Options())
    on = today.on or own.on or settings.default_stacks
    stacks = [settings.named_stack(name) for name in on]
    # The programs with which it failed serve only where neither a flag nor optrack.toml names today's.
    python = None if settings.python or any(stack.python for stack in stacks) else then.python
    tool = None if any(stack.tool for stack in stacks) else then.tool
    return replace(
        then,
        device=today.device or then.device,
        python=today.python or own.python or python,
        on=on,
        tool=today.tool or (tool if today.on else own.tool or tool),
        stack=today.stack,
        env={**run.variant.env, **today.env},
        config={**run.variant.config, **today.config},
        repeat=max(_TIMINGS if timed else 1, today.repeat or 1, *(c.held.attempts_wanted(PASSED) for c in courses)),
        jobs=today.jobs,
        label=today.label,
        timeout=today.timeout or then.timeout,
    )


def _judged(db: Db, issues: Sequence[KnownIssue], case: Case, courses: Sequence[Course], run: Run) -> Verified:
    result = result_in(db, run, case) or implied_pass(db, run, case)
    if result is None or result.outcome == "skip":
        return Verified(case, "unproven", "it was skipped" if result else run.stopped or "it did not run", run)
    if not result.clean_pass:
        other = "" if any(issue.covers_symptom(result.symptom) for issue in issues) else ", in another way"
        return Verified(case, "failing", ("flaky" if result.flaky else result.symptom) + other, run)
    written = log.read(db)
    today, model = written.entry_for(run), run.stack["device_name"]
    here = [course for course in courses if course.last_failure.logged.run.stack["device_name"] in (None, model)]
    if not here:
        return Verified(case, "unproven", f"it passes, but it never failed on {model}", run)
    lines = {course.last_failure.logged.line for course in here}
    lines = {line for line in lines if line.lane == run.options.stack_name} or lines
    of_case = (each for issue in issues for each in issue.shifts if each.case == case)
    if shifts := [each for each in of_case if written.by_key[each.run].line in lines]:
        shown = [history_of(written, each, [today]) for each in shifts]
        if any(history and not history[0].seen.result.clean_pass for history in shown):
            return Verified(case, "failing", f"its {listing([each.measure for each in shifts])} is not back", run)
        if not all(shown):
            return Verified(case, "unproven", "its number was not measured, or is only part of the way back", run)
    passed = Sighting(today, observing.observe(db, run.id, [result])[result.case])
    if any(course.held.after_pass(passed).failures for course in here):
        return Verified(case, "unproven", "it passes, but not on the inputs or in the company in which it failed", run)
    return Verified(case, "fixed", "", run)


def verify(
    path: Path,
    reading: Callable[[], Db],
    issues: Sequence[KnownIssue],
    today: Options,
    settings: Settings,
    progress: Progress,
) -> Verification:
    ticket = issues[0].issue
    if not (groups := _groups(reading(), issues, today.device)):
        raise NoVerdict(
            f"No failure of {ticket} is on record{f' on {today.device}' * bool(today.device)} to run again."
        )
    # The variant is the one in which it failed, whichever are the default.
    settings = replace(settings, default_variants=())

    def requests(options: Options | None) -> list[Request]:
        made = requests_from(options, settings) if options else []
        return [replace(request, purpose="trial", strict=False) for request in made]

    def verified(group: _Group, asked: Sequence[Request]) -> Iterator[Verified]:
        summary = run_each(path, asked, progress)
        for case, courses in group.items():
            yield from (_judged(reading(), issues, case, courses, run) for run in summary.runs)
            reasons = summary.missing if asked else ["it failed in an import, which cannot be run"]
            yield from (Verified(case, "unproven", reason) for reason in reasons)

    plans = [(group, requests(_options(group, issues, today, settings))) for group in groups]
    cases = [each for group, asked in plans for each in verified(group, asked)]
    order = ("failing", "unproven", "fixed")
    return Verification(ticket, sorted(cases, key=lambda each: (order.index(each.state), sort_key(each.case))))
