"""Failures that stand in a run whether or not they flipped, and known issues that have stopped failing."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from optrack.compare.tickets import course_of, course_of_shift
from optrack.compare.waivers import waivers_for
from optrack.model.cases import Case
from optrack.model.known import KnownIndex, KnownIssue
from optrack.model.observations import Sighting
from optrack.model.results import Result
from optrack.model.runs import Run, possible_causes
from optrack.model.stack import LAYER_OF, short_value, stack_changes
from optrack.store import known, log, observing, results
from optrack.store.database import Db

_TELLING_FIELDS = ("driver", "agama", "igc", "triton_commit", "triton", "torch_commit", "torch", "compiler")


@dataclass(frozen=True)
class Standing:
    """A case that is bad or flaky in the new run, and did not flip."""

    result: Result
    known: KnownIssue | None
    last_passed: Run | None

    def describe_last_pass(self, run: Run) -> str:
        """With the fields in which that stack differs from this run's."""
        if (then := self.last_passed) is None:
            return "no pass in earlier runs like this"
        values = [f"{name} {short_value(name, old)}" for name, (old, _) in stack_changes(then.stack, run.stack).items()]
        return f"last passed in {replace(then, label=None).title} on {', '.join(values) or 'the same stack'}"


@dataclass(frozen=True)
class FixedIssue:
    """A known issue whose cases now pass."""

    #: The first of the ticket's patterns that names one of them.
    issue: KnownIssue
    cases: list[Case]
    #: Such as "driver 1.6.33578+15 (run 12)".
    since: str


def standing_failures(db: Db, run: Run, leaving_out: Collection[str]) -> list[Standing]:
    failing = [result for result in results.troubled(db, run.id) if result.case not in leaving_out]
    if not failing:
        return []
    written = log.read(db)
    today, seen = written.entry_for(run), observing.observe(db, run.id, failing)
    earlier, waivers = written.before(today), waivers_for(written, today, failing)
    histories = log.Histories(written, seen)

    def standing(result: Result) -> Standing:
        issues = (each.issue for each in waivers.get(result.case, ()) if each.reaches(seen[result.case]))
        passes = (
            each.logged.run for each in reversed(histories.of(result.case, earlier)) if each.seen.result.clean_pass
        )
        return Standing(result, next(issues, None), next(passes, None))

    return list(map(standing, failing))


def fixed_issues(db: Db, run: Run) -> list[FixedIssue]:
    """Known issues with cases that failed in earlier runs like this one and now pass."""
    on_device = [issue for issue in known.listed(db) if issue.holds_on_device(run.stack)]
    if not on_device:
        return []
    written, index = log.read(db), KnownIndex(on_device)
    today, named = (
        written.entry_for(run),
        {seen.result.case for seen in written.gone_wrong() if index.covering(seen.result)},
    )
    passing = observing.observe(db, run.id, (r for r in results.of_cases(db, run.id, named) if r.clean_pass))
    earlier, histories = written.before(today), log.Histories(written, passing, with_relatives=True)
    outcomes = {
        case: course_of([*histories.of(case, earlier), Sighting(today, seen)], lambda _: True)
        for case, seen in passing.items()
    }
    courses = [(index.covering(c.last_failure.seen.result), case, c) for case, c in outcomes.items() if c]
    for issue, each in ((one, each) for one in on_device for each in one.shifts):
        course = course_of_shift(written, issue, each, [*earlier, today] * today.follows(written.by_key[each.run]))
        courses += [(issue, Case(each.case), course)] if course and course.last_run.key == run.key else []
    fixed: dict[tuple[str, str], FixedIssue] = {}
    for covering, case, course in courses:
        if covering and course.now.state == "fixed":
            since = describe_since(course.last_failure.logged.run, course.now.run)
            cases = fixed.setdefault((covering.issue, since), FixedIssue(covering, [], since)).cases
            cases += [case] * (case not in cases)
    return list(fixed.values())


def describe_since(before: Run, run: Run) -> str:
    """The run in which something turned, by what was new in its stack."""
    changes = {name: pair for name, pair in possible_causes(before, run).items() if name in LAYER_OF}
    fields = [name for name in _TELLING_FIELDS if name in changes] or list(changes)
    values = ", ".join(f"{name} {short_value(name, changes[name][1])}" for name in fields)
    name = replace(run, label=None).title
    return f"{values} ({name})" if values else f"{name}, on an unchanged stack"
