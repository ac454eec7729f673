"""Finds each case's waivers in the log, and what a new one is written for."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from optrack.model.cases import EXIT_CASE, Case
from optrack.model.known import KnownIndex, KnownIssue, Opening
from optrack.model.observations import Line, LoggedRun, Observation, Sighting
from optrack.model.results import Result
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.waivers import Waiver, is_same_case, waiver_of, written_for
from optrack.store import known, observing, results, runs
from optrack.store.database import Db
from optrack.store.log import Histories, Log


def issues_on(db: Db, run: Run) -> KnownIndex:
    return KnownIndex(issue for issue in known.listed(db) if issue.holds_on(run.stack))


def failures_of(log: Log, opening: Opening) -> list[Sighting]:
    """Those that it was written for."""
    unlogged = {key: log.entry_for(observing.described(text, None)) for key, text in opening.runs}
    # Such a run came before the opening, whatever became of it since.
    logged = {key: replace(each, logged=opening.at) for key, each in unlogged.items()}
    return [
        Sighting(logged.get(key) or log.by_key[key], Observation.from_text(case, text))
        for case, key, text in opening.failures
    ]


class _Written(NamedTuple):
    by_test: dict[str, list[Sighting]]
    #: One of each sort of failure on each device, since a wildcard may have been written for thousands.
    examples: list[Sighting]
    spent: LoggedRun | None


def _test_name(case: Case) -> str:
    """What stays of a case however much of its path or its sample is known."""
    return case.test.rpartition("::")[2]


def waivers_for(log: Log, today: LoggedRun, subjects: Iterable[Result]) -> dict[Case, list[Waiver]]:
    """By case. A whole test goes by the sample that it stopped at."""
    issues = issues_on(log.db, today.run)
    named = {result.case: (result.where, naming) for result in subjects if (naming := issues.naming(result.where))}
    if not named:
        return {}
    earlier, histories = log.before(today), Histories(log, named, with_relatives=True)

    @cache
    def written(issue: KnownIssue, number: int) -> _Written:
        opening, by_test = issue.openings[number], defaultdict(list)
        for each in (failures := failures_of(log, opening)):
            by_test[_test_name(each.seen.result.case)].append(each)
        sorts = {
            (each.logged.line[:2], *((way.symptom, way.error) for way in each.seen.ways)): each for each in failures
        }
        on_device = [each for each in failures if each.logged.line[:2] == today.line[:2]]
        here = [each for each in on_device if today.follows(each.logged)]
        # Only a wildcard, or another variant, can have a case that the issue was not written for.
        spent = (
            _spent_in(log, issue, opening, here or on_device, today) if "cases" in opening.wide or not here else None
        )
        return _Written(by_test, list(sorts.values()), spent)

    found = defaultdict(list)
    for case, (where, naming) in named.items():
        history = histories.of(case, earlier)
        for issue in naming:
            for number, opening in enumerate(issue.openings):
                by_test, examples, spent = written(issue, number)
                name = _test_name(case)
                failures = [*by_test.get(name, ()), *(s for s in examples if _test_name(s.seen.result.case) != name)]
                own, past = _told_from_namesakes(log, today, case, failures, history)
                if (own or not failures) and (waiver := waiver_of(issue, opening, where, today, own, past, spent)):
                    found[case].append(waiver)
    return found


def _told_from_namesakes(
    log: Log, today: LoggedRun, case: Case, failures: list[Sighting], history: list[Sighting]
) -> tuple[list[Sighting], list[Sighting]]:
    """The failures that bear on the case, and its history under any of its names."""
    if case == EXIT_CASE:
        # Every set has workers that exit.
        return [each for each in failures if log.same_set(each.logged, today)], history
    alike = {each.seen.result.case for each in failures if "::" in case and is_same_case(each.seen, case)} - {case}
    if not alike:
        return failures, history
    # What one run has side by side are two tests, not two spellings of one.
    histories = Histories(log, alike)
    others = {name for name in alike if histories.ran(name, today)}
    respelt = (each for name in alike - others for each in histories.of(name, log.before(today)))
    whole = sorted((*history, *respelt), key=lambda each: each.logged.order)
    return [each for each in failures if each.seen.result.case not in others], whole


def _spent_in(
    log: Log, issue: KnownIssue, opening: Opening, failures: Sequence[Sighting], today: LoggedRun
) -> LoggedRun | None:
    """The run by which all these failures had been fixed, each in its own line."""
    histories, ends = Histories(log, {each.seen.result.case for each in failures}, with_relatives=True), []

    @cache
    def in_line(logged: LoggedRun) -> list[LoggedRun]:
        return [each for each in log.runs if each.order < today.order and each.follows(logged)]

    for each in failures:
        history = histories.of(each.seen.result.case, in_line(each.logged))
        waiver = waiver_of(issue, opening, each.seen.result.where, each.logged, [each], history)
        if not (waiver and waiver.ended):
            return None
        ends.append(waiver.ended)
    return max(ends, key=lambda logged: logged.order, default=None)


def in_incomplete_runs(log: Log, among: Iterable[Run]) -> list[Sighting]:
    """The failures of those that have not finished, and so are not in the log."""
    return [
        Sighting(logged, seen)
        for run in among
        if not run.complete and run.bad_cases and (logged := log.entry_for(run))
        for seen in observing.observe(log.db, run.id, results.troubled(log.db, run.id)).values()
    ]


class Record:
    """The failures that a ticket can be written for: those in the log, in incomplete runs, and any that are given."""

    def __init__(self, log: Log, issues: Sequence[KnownIssue], given: Sequence[Sighting] = ()) -> None:
        self._log, self._index = log, KnownIndex(issues)
        self._named: dict[KnownIssue, set[Case]] = defaultdict(set)
        self._unlogged: dict[Case, list[Sighting]] = defaultdict(list)
        unfinished = (run for run in runs.listed(log.db) if run.purpose not in SIDE_PURPOSES)
        for each in (*in_incomplete_runs(log, unfinished), *given):
            self._unlogged[each.seen.result.case].append(each)
        for seen in (*log.gone_wrong(), *(each.seen for listed in self._unlogged.values() for each in listed)):
            for issue in self._index.naming(seen.result.where):
                self._named[issue].add(seen.result.case)
        self._histories = Histories(log, set().union(*self._named.values()), with_relatives=True)
        self._given = {id(each.seen) for each in given}

    def failures_for(self, issue: KnownIssue) -> list[Sighting]:
        """Those within its devices and versions, if there are any."""

        def counts(each: Sighting) -> bool:
            result = each.seen.result
            # An expected failure or an absence needs a ticket only where it fails a check.
            needs_ticket = result.bad or result.flaky or id(each.seen) in self._given
            fits = issue.names(result.where) and all(issue.covers_symptom(way.symptom) for way in each.seen.ways[:1])
            return result.clean_pass or (needs_ticket and fits)

        by_line: dict[tuple[Case, Line, str], list[Sighting]] = defaultdict(list)
        for case in sorted(self._named[issue]):
            history = [*self._histories.of(case, self._log.runs), *self._unlogged.get(case, ())]
            for each in sorted(filter(counts, history), key=lambda each: each.logged.order):
                by_line[case, each.logged.line, each.logged.run.selection.key if case == EXIT_CASE else ""].append(each)
        within = (
            [each for each in history if each.seen.result.clean_pass or issue.holds_on(each.logged.run.stack)]
            for history in by_line.values()
        )
        return written_for(within) or written_for(by_line.values())
