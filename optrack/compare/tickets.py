"""Follows each ticket's cases through the log, on each device."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from optrack.compare.shift_tickets import history_of
from optrack.model.cases import Case, sort_key
from optrack.model.expectations import Expectation
from optrack.model.findings import Question, SavedFinding
from optrack.model.known import KnownIndex, KnownIssue, KnownShift, joined, joined_owners
from optrack.model.observations import Line, LoggedRun, Sighting
from optrack.model.runs import Run
from optrack.model.shifts import kind_of
from optrack.model.waivers import after_pass
from optrack.store import findings, log
from optrack.store.database import Db

#: Worst first. `passing` is no proof of a fix: the failure was flaky, or the inputs or the stack were others.
State = Literal["came back", "failing", "passing", "fixed", "never failed"]
STATES: tuple[State, ...] = get_args(State)


@dataclass(frozen=True)
class DeviceState:
    """Where a ticket stands on one device model, under one variant."""

    state: State
    #: The first run in this state, and the one before it that had the same case.
    since: Run
    before: Run | None
    #: The newest run that had any of the cases.
    last_run: Run
    #: The cases that have failed here, and those of them that failed when they last ran.
    cases: tuple[Case, ...] = ()
    failing: tuple[Case, ...] = ()

    @property
    def device(self) -> str:
        return self.since.stack["device_name"] or self.since.stack["device"] or "unknown device"


@dataclass(frozen=True)
class Ticket:
    """One known issue, however many patterns and cases it has, and what the stored runs say of it."""

    patterns: tuple[KnownIssue, ...]
    #: Those that have failed in a way that it covers.
    cases: tuple[Case, ...]
    #: The first run with such a failure, and the last before it on that device model and variant where the case passed.
    first_bad: Run | None
    last_good: Run | None
    #: Worst first.
    devices: tuple[DeviceState, ...]
    #: The newest answer to each question about each case.
    findings: tuple[SavedFinding, ...]

    @property
    def id(self) -> int:
        """That of its first pattern."""
        return self.patterns[0].id

    @property
    def issue(self) -> str:
        return self.patterns[0].issue

    @property
    def owner(self) -> str | None:
        return joined_owners(pattern.owner for pattern in self.patterns)

    @property
    def note(self) -> str | None:
        return joined(pattern.note for pattern in self.patterns)

    @property
    def state(self) -> State | None:
        """The worst on any device. None when no failure of it is stored."""
        return self.devices[0].state if self.devices else None

    @property
    def workarounds(self) -> list[str]:
        return list(dict.fromkeys(filter(None, (saved.finding.workaround for saved in self.findings))))


class Turn(NamedTuple):
    state: State
    run: Run
    before: Run | None


class Course(NamedTuple):
    """What became of one case in one line of runs."""

    first: Turn
    now: Turn
    last_failure: Sighting
    last_run: Run
    #: The runs that show it.
    evidence: list[Run]
    #: What a pass has to overcome to be a fix, as of its last failure.
    held: Expectation


def course_of(
    history: Sequence[Sighting], is_covered: Callable[[Sighting], bool], expects: Callable[[Run], bool] = lambda _: True
) -> Course | None:
    """From its first failure that is covered. `expects` tells the runs within the ticket's versions."""
    start = next((n for n, each in enumerate(history) if not each.seen.result.clean_pass and is_covered(each)), None)
    if start is None:
        return None
    last_good = next((each.logged.run for each in reversed(history[:start]) if each.seen.result.clean_pass), None)
    first = now = failing = Turn("failing", history[start].logged.run, last_good)
    held, failure, previous, fixes, ended = Expectation(), history[start], first.run, list[Run](), list[Run]()
    for each in history[start:]:
        run = each.logged.run
        if not each.seen.result.clean_pass:
            # Going back into the ticket's versions from outside them is a rollback.
            if any(expects(fix) or not expects(run) for fix in fixes):
                failing, ended = Turn("came back", run, previous), [failure.logged.run, now.run]
            now, held, failure, fixes = failing, held.after_failure(each), each, []
            at_failure = held
        elif held.failures:
            held = after_pass(held, each)
            if not held.failures or now is failing:
                now = Turn("passing" if held.failures else "fixed", run, previous)
            fixes = [] if held.failures else [run]
        elif not any(map(expects, fixes)):
            fixes.append(run)
        previous = run
    evidence = [*first[1:], *failing[1:], *now[1:], failure.logged.run, *ended]
    return Course(first, now, failure, previous, list(filter(None, evidence)), at_failure)


def course_of_shift(
    written: log.Log, issue: KnownIssue, known: KnownShift, among: Sequence[LoggedRun]
) -> Course | None:
    return course_of(history_of(written, known, among), lambda _: True, lambda run: issue.holds_on(run.stack))


def _device_state(courses: dict[Case, Course]) -> DeviceState:
    state = min((course.now.state for course in courses.values()), key=STATES.index)
    turns = sorted((c.now for c in courses.values() if c.now.state == state), key=lambda turn: turn.run.order)
    # A ticket fails from its first case on, and is fixed only with its last.
    turn = turns[0 if state == "failing" else -1]
    cases = tuple(sorted(courses, key=sort_key))
    failing = tuple(case for case in cases if courses[case].now.state in ("came back", "failing"))
    last_run = max((course.last_run for course in courses.values()), key=lambda run: run.order)
    return DeviceState(state, turn.run, turn.before, last_run, cases, failing)


def _findings(db: Db, index: KnownIndex) -> dict[str, list[SavedFinding]]:
    """By ticket. A search of another kind of failure, or on a device that the ticket leaves out, is not about it."""
    newest: dict[tuple[str, Case, Question], SavedFinding] = {}
    for saved in findings.listed(db):
        for issue in index.naming(saved.case):
            kind = kind_of(saved.finding.measure) if saved.finding.measure else saved.symptom
            if issue.covers_symptom(kind) and (not saved.stacks or any(map(issue.holds_on_device, saved.stacks))):
                key = issue.issue, saved.case, saved.question
                # A search that found nothing does not take back an answer.
                if saved.finding.culprit is not None or key not in newest or newest[key].finding.culprit is None:
                    newest[key] = saved
    by_ticket = defaultdict(list)
    for key in sorted(newest, key=lambda key: get_args(Question).index(key[2])):
        by_ticket[key[0]].append(newest[key])
    return by_ticket


def _is_about(issue: KnownIssue, case: Case) -> bool:
    """Whether the pattern was written for a case that it names, or reaches beyond those that it was."""
    if issue.covers_nothing or any("cases" in opening.wide for opening in issue.openings):
        return True
    own = issue.written_for
    return case in own or case.test in own or (case.is_whole_test and any(each.test == case for each in own))


class _Followed(NamedTuple):
    #: By line and case.
    courses: dict[Line, dict[Case, Course]]
    #: Its cases' results in every line.
    histories: list[list[Sighting]]


def _follow(db: Db, issues: Sequence[KnownIssue]) -> dict[str, _Followed]:
    """By ticket."""
    if not issues:
        return {}
    written, index = log.read(db), KnownIndex(issues)
    named: dict[str, dict[Case, dict[KnownIssue, None]]] = defaultdict(lambda: defaultdict(dict))
    for seen in written.gone_wrong_under(issue.prefix for issue in issues):
        for issue in index.naming(seen.result.where):
            if issue.covers_symptom(seen.result.symptom) and _is_about(issue, seen.result.case):
                named[issue.issue][seen.result.case][issue] = None
    histories = log.Histories(written, set().union(*named.values()), with_relatives=True)
    lines: dict[Line, list[LoggedRun]] = defaultdict(list)
    for logged in written.runs:
        lines[logged.line].append(logged)

    def course(history: list[Sighting], patterns: Iterable[KnownIssue]) -> Course | None:
        return course_of(
            history,
            lambda each: any(pattern.covers(each.seen.result, each.logged.run.stack) for pattern in patterns),
            lambda run: any(pattern.holds_on(run.stack) for pattern in patterns),
        )

    followed = {}
    for ticket, cases in named.items():
        by_place = {(line, case): histories.of(case, among) for line, among in lines.items() for case in cases}
        courses: dict[Line, dict[Case, Course]] = defaultdict(dict)
        for (line, case), history in by_place.items():
            if found := course(history, cases[case]):
                courses[line][case] = found
        failed = set().union(*courses.values())
        followed[ticket] = _Followed(courses, [history for (_, case), history in by_place.items() if case in failed])
    for issue, known in ((one, each) for one in issues for each in one.shifts):
        line, case = written.by_key[known.run].line, Case(known.case)
        courses = followed.setdefault(issue.issue, _Followed(defaultdict(dict), [])).courses
        found = course_of_shift(written, issue, known, lines[line])
        if both := [each for each in (found, courses.get(line, {}).get(case)) if each]:
            courses[line][case] = min(both, key=lambda each: STATES.index(each.now.state))
    return followed


def courses_of(db: Db, issues: Sequence[KnownIssue]) -> list[tuple[Case, Course]]:
    """Of each of their cases, in each line in which it has failed."""
    lines = (by_case for followed in _follow(db, issues).values() for by_case in followed.courses.values())
    return [each for by_case in lines for each in by_case.items()]


def follow(db: Db, issues: Sequence[KnownIssue]) -> list[Ticket]:
    """The tickets that these patterns make up, worst first."""
    followed, found = _follow(db, issues), _findings(db, KnownIndex(issues)) if issues else {}

    def ticket_of(name: str, patterns: list[KnownIssue]) -> Ticket:
        courses, histories = followed.get(name, _Followed({}, []))
        states = list(map(_device_state, courses.values()))
        states += _spared(histories, states)
        states.sort(key=lambda state: (STATES.index(state.state), state.device))
        firsts = (course.first for by_case in courses.values() for course in by_case.values())
        first = min(firsts, key=lambda turn: (turn.run.order, turn.before is None), default=None)
        bad, good = (first.run, first.before) if first else (None, None)
        cases = tuple(sorted(set().union(*courses.values()), key=sort_key))
        return Ticket(tuple(patterns), cases, bad, good, tuple(states), tuple(found.get(name, ())))

    by_ticket = defaultdict(list)
    for issue in issues:
        by_ticket[issue.issue].append(issue)
    tickets = [ticket_of(name, patterns) for name, patterns in by_ticket.items()]
    return sorted(tickets, key=lambda ticket: ((*STATES, None).index(ticket.state), ticket.id))


def _spared(histories: Iterable[Sequence[Sighting]], hit: Sequence[DeviceState]) -> list[DeviceState]:
    """The other device models, on which the ticket's cases have run and always passed."""
    seen: dict[object, list[Sighting]] = defaultdict(list)
    left_out = {state.since.setting[:2] for state in hit}
    for history in filter(None, histories):
        if (model := history[0].logged.line[:2]) not in left_out:
            seen[model] += history
    passing = (
        sorted((each.logged for each in history), key=lambda logged: logged.order)
        for history in seen.values()
        if all(each.seen.result.clean_pass for each in history)
    )
    return [DeviceState("never failed", ran[0].run, None, ran[-1].run) for ran in passing]


def evidence(db: Db, issues: Sequence[KnownIssue]) -> dict[int, str]:
    """By run id, a ticket whose story the run shows. No verdict needs it, but a bug report does."""
    return {
        run.id: ticket
        for ticket, followed in _follow(db, issues).items()
        for by_case in followed.courses.values()
        for course in by_case.values()
        for run in course.evidence
    }
