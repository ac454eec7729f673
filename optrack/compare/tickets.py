"""Follows each ticket's cases through the stored runs, on each device."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, NamedTuple, get_args

from optrack.compare.history import result_in
from optrack.compare.precedents import results_in, shows_fix_of
from optrack.model.cases import Case, sort_key
from optrack.model.findings import Question, SavedFinding
from optrack.model.flips import inputs_differ
from optrack.model.known import KnownIndex, KnownIssue, joined, joined_owners
from optrack.model.results import Result
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.store import findings, results, runs
from optrack.store.database import Db

#: Worst first. `passing` is no proof of a fix: the failure was flaky, or the inputs have changed.
State = Literal["came back", "failing", "passing", "fixed", "never failed"]
STATES: tuple[State, ...] = get_args(State)
_MOST_LOOKED_UP = 2_000
#: One case's results, oldest first and without its skips.
History = Sequence[tuple[Run, Result]]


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


class _Turn(NamedTuple):
    state: State
    run: Run
    before: Run | None


class _Course(NamedTuple):
    """What became of one case on one device model, under one variant."""

    first: _Turn
    now: _Turn
    last_run: Run


def _shows_fix(run: Run, checked: bool) -> bool:
    """Among checks, a run by hand may have been an experiment."""
    return not checked or run.accepted or run.purpose == "check" or run.engine == "import"


def _course(history: History, first_bad: Run, checked: bool, patterns: Sequence[KnownIssue]) -> _Course:
    def expected(run: Run) -> bool:
        return any(pattern.holds_on(run.stack) for pattern in patterns)

    start = next(n for n, (run, _) in enumerate(history) if run.id == first_bad.id)
    last_good = next((run for run, result in reversed(history[:start]) if result.clean_pass), None)
    first = now = failing = _Turn("failing", first_bad, last_good)
    (previous, failure), fixes = history[start], list[Run]()
    for run, result in history[start + 1 :]:
        if not result.clean_pass:
            # Going back into the ticket's versions from outside them is a rollback.
            came_back = any(expected(fix) or not expected(run) for fix in fixes)
            now = failing = _Turn("came back", run, previous) if came_back else failing
            failure, fixes = result, []
        else:
            if now is failing:
                now = _Turn("passing" if failure.flaky or inputs_differ(failure, result) else "fixed", run, previous)
            if now.state == "fixed" and _shows_fix(run, checked):
                fixes.append(run)
        previous = run
    return _Course(first, now, previous)


def _device_state(courses: dict[Case, _Course]) -> DeviceState:
    state = min((course.now.state for course in courses.values()), key=STATES.index)
    turns = sorted((c.now for c in courses.values() if c.now.state == state), key=lambda turn: turn.run.order)
    # A ticket fails from its first case on, and is fixed only with its last.
    turn = turns[0 if state == "failing" else -1]
    cases = tuple(sorted(courses, key=sort_key))
    failing = tuple(case for case in cases if courses[case].now.state in ("came back", "failing"))
    last_run = max((course.last_run for course in courses.values()), key=lambda run: run.order)
    return DeviceState(state, turn.run, turn.before, last_run, cases, failing)


def _histories(db: Db, line: Sequence[Run], cases: Collection[Case]) -> dict[Case, list[tuple[Run, Result]]]:
    """A log has whole tests where other runs have samples, and each speaks for the other where it can."""
    histories: dict[Case, list[tuple[Run, Result]]] = defaultdict(list)
    wanted = {*cases, *(case.test for case in cases)}
    for run in line:
        found = {result.case: result for result in results_in(db, run, wanted)}
        for case in cases:
            result = found.get(case)
            if not result and case.is_whole_test and run.complete and run.selection.covers(case):
                result = result_in(db, run, case)
            elif not result and (whole := found.get(case.test)) and (whole.clean_pass or whole.where == case):
                result = whole
            if result and result.outcome != "skip":
                histories[case].append((run, result))
    return histories


def _lines(listed: Iterable[Run]) -> dict[object, list[Run]]:
    """The runs that count, by device model and variant."""
    lines: dict[object, list[Run]] = defaultdict(list)
    for run in listed:
        if run.purpose not in SIDE_PURPOSES:
            lines[run.setting, run.lane].append(run)
    return lines


def _candidates(db: Db, issues: Sequence[KnownIssue]) -> list[Case] | None:
    """The stored cases that the patterns could name. None when reading each run's failures is quicker."""
    # Without the sample, since a whole test goes by the sample that it stopped at.
    prefixes = {":".join(issue.prefix.split(":")[:2]) for issue in issues}
    if "" in prefixes:
        return None
    cases = list({case for prefix in prefixes for case in results.case_names(db, prefix)})
    return cases if len(cases) <= _MOST_LOOKED_UP else None


def _went_wrong(db: Db, run: Run, cases: list[Case] | None) -> list[Result]:
    found = results.not_passing(db, run.id) if cases is None else results.of_cases(db, run.id, cases)
    return [result for result in found if not result.clean_pass and result.outcome != "skip"]


def _findings(db: Db, index: KnownIndex) -> dict[str, list[SavedFinding]]:
    """By ticket. A search of another kind of failure, or on a device that the ticket leaves out, is not about it."""
    newest: dict[tuple[str, Case, Question], SavedFinding] = {}
    for saved in findings.listed(db):
        for issue in index.naming(saved.case):
            if issue.covers_symptom(saved.symptom) and (
                not saved.stacks or any(map(issue.holds_on_device, saved.stacks))
            ):
                key = issue.issue, saved.case, saved.question
                # A search that found nothing does not take back an answer.
                if saved.finding.culprit is not None or key not in newest or newest[key].finding.culprit is None:
                    newest[key] = saved
    by_ticket = defaultdict(list)
    for key in sorted(newest, key=lambda key: get_args(Question).index(key[2])):
        by_ticket[key[0]].append(newest[key])
    return by_ticket


def follow(db: Db, issues: Sequence[KnownIssue]) -> list[Ticket]:
    """The tickets that these patterns make up, worst first."""
    index = KnownIndex(issues)
    naming, candidates = cache(index.naming), _candidates(db, issues)
    lines = _lines(runs.listed(db) if issues else [])
    # By ticket, line and case.
    first_bad: dict[str, dict[object, dict[Case, Run]]] = defaultdict(lambda: defaultdict(dict))
    for key, line in lines.items():
        for run in line:
            for result in _went_wrong(db, run, candidates):
                for issue in naming(result.where):
                    if issue.covers_symptom(result.symptom) and issue.holds_on(run.stack):
                        first_bad[issue.issue][key].setdefault(result.case, run)
    cases = {ticket: {case for firsts in by_line.values() for case in firsts} for ticket, by_line in first_bad.items()}
    histories = {key: _histories(db, line, set().union(*cases.values())) for key, line in lines.items() if cases}
    found = _findings(db, index) if issues else {}

    def ticket_of(name: str, patterns: list[KnownIssue]) -> Ticket:
        states, firsts = [], []
        for key, by_case in ((key, first_bad[name][key]) for key in lines if key in first_bad[name]):
            checked = any(run.purpose == "check" for run in lines[key])
            courses = {
                case: _course(
                    histories[key][case], run, checked, [p for p in naming(case) if p.issue == name] or patterns
                )
                for case, run in by_case.items()
            }
            states.append(_device_state(courses))
            firsts += [course.first for course in courses.values()]
        named = tuple(sorted(cases.get(name, ()), key=sort_key))
        states += _spared([[history.get(case, []) for case in named] for history in histories.values()], states)
        states.sort(key=lambda state: (STATES.index(state.state), state.device))
        first = min(firsts, key=lambda turn: (turn.run.order, turn.before is None), default=None)
        bad, good = (first.run, first.before) if first else (None, None)
        return Ticket(tuple(patterns), named, bad, good, tuple(states), tuple(found.get(name, ())))

    by_ticket = defaultdict(list)
    for issue in issues:
        by_ticket[issue.issue].append(issue)
    tickets = [ticket_of(name, patterns) for name, patterns in by_ticket.items()]
    return sorted(tickets, key=lambda ticket: ((*STATES, None).index(ticket.state), ticket.id))


def _spared(lines: Iterable[Iterable[History]], hit: Sequence[DeviceState]) -> list[DeviceState]:
    """The other device models, on which the ticket's cases have run and always passed."""
    seen: dict[object, list[tuple[Run, Result]]] = defaultdict(list)
    left_out = {state.since.setting[:2] for state in hit}
    for history in (history for line in lines for history in line if history):
        if (model := history[0][0].setting[:2]) not in left_out:
            seen[model] += history
    passing = (
        sorted((run for run, _ in history), key=lambda run: run.order)
        for history in seen.values()
        if all(result.clean_pass for _, result in history)
    )
    return [DeviceState("never failed", ran[0], None, ran[-1]) for ran in passing]


def _fixes(history: History, counts: Callable[[Run], bool]) -> list[list[int]]:
    """By position: each steady failure that was fixed, the pass after it, the pass that counts, and any return."""
    failed = [n for n, (_, result) in enumerate(history) if not result.clean_pass]
    fixes = []
    for failure, back in zip(failed, [*failed[1:], len(history)], strict=True):
        fix = next((n for n in range(failure + 1, back) if counts(history[n][0])), None)
        if fix and not history[failure][1].flaky:
            fixes.append([failure, failure + 1, fix, *([back - 1, back] if back < len(history) else [])])
    return fixes


def _telling_runs(history: History, issue: KnownIssue, checked: bool) -> set[int]:
    """Without these the ticket would tell another story, or cover a failure that it has stopped covering."""
    failed = [n for n, (_, result) in enumerate(history) if not result.clean_pass]
    if not failed:
        return set()
    first = next(
        (n for n in failed if issue.covers_symptom(history[n][1].symptom) and issue.holds_on(history[n][0].stack)), 0
    )
    written_for = max((n for n in failed if issue.came_after(history[n][0])), default=failed[0])
    kept = [first - 1, first, written_for, failed[-1], failed[-1] + 1]
    ended_cover = _fixes(history, partial(shows_fix_of, issue))[:1]
    for fix in (*ended_cover, *_fixes(history, partial(_shows_fix, checked=checked))[-2:]):
        kept += fix
    return {history[n][0].id for n in kept if 0 <= n < len(history)}


def evidence(db: Db, issues: Sequence[KnownIssue], listed: Sequence[Run]) -> dict[int, str]:
    """By run id, a ticket that needs the run."""
    lines = list(_lines(listed if issues else []).values())
    counted = [run for run in listed if run.purpose not in SIDE_PURPOSES]
    # A check also looks back at the runs that name no stack.
    wider = ([run for run in counted if line[-1].shares_setting(run)] for line in lines)
    needed: dict[int, str] = {}
    for line in {tuple(run.id for run in line): line for line in (*lines, *wider) if line}.values():
        naming = cache(KnownIndex(issue for issue in issues if issue.holds_on_device(line[0].stack)).naming)
        named: dict[Case, dict[KnownIssue, None]] = defaultdict(dict)
        for result in (result for run in line for result in _went_wrong(db, run, None)):
            for issue in naming(result.where):
                named[result.case][issue] = None
        checked = any(run.purpose == "check" for run in line)
        for case, history in _histories(db, line, named).items():
            for issue in named[case]:
                needed |= dict.fromkeys(_telling_runs(history, issue, checked), issue.issue)
    return needed
