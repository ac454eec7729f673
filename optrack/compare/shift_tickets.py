"""Known issues that were written for a number: a case that is slower or bigger, or whose bits have drifted.

Such an issue keeps the number as it was and as it became. Any other run is good or bad by which of the two it is near.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from optrack.compare.readings import number_of
from optrack.compare.waivers import issues_on
from optrack.model.cases import Case
from optrack.model.flips import Worsening, inputs_differ
from optrack.model.known import KnownIssue, KnownShift, Opening
from optrack.model.measures import BITS, figure, typical
from optrack.model.observations import LoggedRun, Observation, Sighting
from optrack.model.results import Result
from optrack.model.shifts import Shift
from optrack.model.verdict import Cover
from optrack.store import results
from optrack.store.log import Log

#: How much of the way from good to bad a number may have come and be good, and has to have come to be bad.
#: Between the two it shows nothing, so that noise does not end an issue.
_GOOD, _BAD = 1 / 4, 1 / 2


def _value(log: Log, logged: LoggedRun, known: KnownShift) -> float | None:
    """None where it was not measured on the device model and the inputs that the issue was written for."""
    written, case = log.by_key[known.run], Case(known.case)
    if (logged.line[:2], logged.run.suite) != (written.line[:2], written.run.suite):
        return None
    if (measured := log.measured(logged).get(case)) and known.measure in measured.values:
        same_inputs = measured.inputs == log.measured(written)[case].inputs
        return typical(measured.values[known.measure]) if same_inputs else None
    result, then = (results.one(log.db, each.run.id, case) for each in (logged, written))
    if result is None or not result.clean_pass or inputs_differ(then, result):
        return None
    return result.output_hash if known.measure == BITS else number_of(log.db, result, known.measure)


def history_of(log: Log, known: KnownShift, among: Sequence[LoggedRun]) -> list[Sighting]:
    """From the last good run before the one that it was written for. A bad run shows a failure."""
    written, failure = log.by_key[known.run], Observation(Result(Case(known.case), "fail"))
    history: list[Sighting] = []
    for logged in among:
        if (value := _value(log, logged, known)) is None:
            continue
        exact = known.measure == BITS or known.before == known.after
        way = value != known.before if exact else (value - known.before) / (known.after - known.before)
        if way >= _BAD or logged is written:
            history.append(Sighting(logged, failure))
        elif way <= _GOOD and known.before != known.after:
            history = [*history * (logged.order > written.order), logged.passed]
    return history


def _fixed_in(log: Log, known: KnownShift, today: LoggedRun) -> LoggedRun | None:
    """In the line of runs that it was written for, since each line has figures of its own."""
    written = log.by_key[known.run]
    since = [each for each in log.runs if written.order < each.order < today.order and each.follows(written)]
    passes = (each.logged for each in history_of(log, known, since) if each.seen.result.clean_pass)
    return next((logged for logged in passes if not logged.rolled_back_from(written)), None)


class _Covers:
    def __init__(self, log: Log, today: LoggedRun, issue: KnownIssue, opening: Opening) -> None:
        self._log, self._today, self._issue, self._wide = log, today, issue, opening.wide
        self._known: dict[str, list[KnownShift]] = defaultdict(list)
        # Those of today's own line come first.
        for each in sorted(opening.shifts, key=lambda each: log.by_key[each.run].line != today.line):
            if "devices" in opening.wide or log.by_key[each.run].line[:2] == today.line[:2]:
                self._known[each.measure].append(each)

    def of(self, case: Case, shift: Shift) -> Cover | None:
        log, today, issue, alike = self._log, self._today, self._issue, self._known[shift.measure]
        own = [each for each in alike if each.case == case]
        known = next((each for each in own if today.follows(log.by_key[each.run])), None)
        if known is None or (now := _value(log, today, known)) is None:
            # Another variant has other figures, and so has another case that a wildcard takes up.
            likes, slack = own or alike * ("cases" in self._wide), shift.allowed * bool(own)
            as_bad = (each for each in likes if Shift(*each[2:]).percent + slack >= shift.percent)
            return Cover(issue, is_new=not own) if any(not _fixed_in(log, each, today) for each in as_bad) else None
        if fixed := _fixed_in(log, known, today):
            detail = f"known issue {issue.issue} had been fixed in {fixed.run.title}"
            return Cover(issue, Worsening("came back", detail))
        if Shift(shift.measure, known.after, now).percent > shift.allowed:
            return Cover(issue, Worsening("much worse", f"{issue.issue} is about {figure(shift.measure, known.after)}"))
        return Cover(issue)


def covers_for(
    log: Log, today: LoggedRun, shifts: Mapping[Case, Sequence[Shift]]
) -> dict[Case, list[tuple[Shift, Cover | None]]]:
    """Each shift with the known issue that covers it, or else with one that no longer does."""
    issues, made = issues_on(log.db, today.run), dict[KnownIssue, list[_Covers]]()

    def covers(case: Case, shift: Shift) -> Iterator[Cover]:
        for issue in issues.naming(case) if shift.fails else ():
            if issue not in made:
                made[issue] = [_Covers(log, today, issue, opening) for opening in issue.openings]
            yield from filter(None, (each.of(case, shift) for each in made[issue]))

    return {
        case: [(each, min(covers(case, each), key=lambda cover: bool(cover.lapse), default=None)) for each in listed]
        for case, listed in shifts.items()
    }
