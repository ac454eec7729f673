"""Gives each test of an import the one name that it has in every run."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePath
from typing import NamedTuple

from optrack.importers.parsed import ParsedFile
from optrack.model.cases import parse_test_name
from optrack.model.errors import InputError
from optrack.model.secrets import mask_id, may_hold_secrets, shell_secrets
from optrack.model.spellings import fuller_places, place_of, places_of, respell
from optrack.model.text import plural

#: The cases in the database that start with none of these prefixes.
StoredCases = Callable[[Iterable[str]], list[str]]


class Devices(NamedTuple):
    chosen: str | None
    warnings: list[str]


def mask_ids(reports: list[ParsedFile]) -> None:
    """As a local run does, so that the two name a test alike."""
    known = shell_secrets()
    for report in reports:
        suspects = may_hold_secrets([*report.results, *report.unfinished], known)
        if masked := {test: name for test in suspects if (name := mask_id(test, known)) != test}:
            report.rename(masked)


def name_rows(reports: list[ParsedFile]) -> None:
    """Files whose names differ only in a number are repeats. Any others that share a case measured different things."""
    tables = [report for report in reports if report.is_table]
    first: dict[str, tuple[ParsedFile, str]] = {}
    for table in tables:
        own = re.sub(r"[\W\d_]", "", PurePath(table.name).name)
        for case, seen in table.results.items():
            other, its = first.setdefault(case, (table, own))
            if its != own or len({seen.inputs, other.results[case].inputs} - {""}) > 1:
                raise InputError(
                    f"{other.name} and {table.name} would both have the case {case}, though they seem to measure"
                    " different things. Import them apart, each with an --env that says how it differs."
                )
    if tables and (logs := [report for report in reports if report.is_log]):
        from optrack.importers.model_log import join_logs

        join_logs(logs, tables)


def _opinfo(test: str) -> tuple[str, str] | None:
    """The whole test and its device."""
    named = None if "[" in test else parse_test_name(test)
    return (named[0].test, named[1]) if named else None


def _choose_device(present: set[str], ran: set[str], preferred: str | None) -> str | None:
    if len(ran) > 1 and preferred not in ran:
        raise InputError(
            f"These files hold OpInfo results for {' and '.join(sorted(ran))}, and a run has one device."
            f" Import them once for each, with --stack device={max(ran)}."
        )
    candidates = ran or present
    return preferred if preferred in candidates else max(candidates, default=None)


def name_opinfo_tests(reports: list[ParsedFile], preferred: str | None) -> Devices:
    """The device is no part of a case, so the tests of all devices but one have to be left out."""
    present, ran = set(), set()
    named_by_report = []
    for report in reports:
        tests = (*report.results, *report.unfinished)
        named = {test: name for test in tests if "test_comprehensive_" in test and (name := _opinfo(test))}
        named_by_report.append(named)
        for test, (_, device) in named.items():
            present.add(device)
            if test not in report.results or report.results[test].outcome != "skip":
                ran.add(device)
    chosen = _choose_device(present, ran, preferred)
    left_out = 0
    for report, named in zip(reports, named_by_report, strict=True):
        for test, (case, device) in named.items():
            seen = report.results.pop(test, None)
            report.unfinished.discard(test)
            if device != chosen:
                left_out += 1
            elif seen:
                report.add(case, seen, ran_again=True)
            else:
                report.leave_unfinished(case)
    others = " and ".join(sorted(present - {chosen}))
    return Devices(chosen, [f"Left out {plural(left_out, 'OpInfo result')} for {others}."] if left_out else [])


def _tests(reports: Iterable[ParsedFile]) -> set[str]:
    return {test for report in reports for tests in (report.results, report.unfinished) for test in tests}


def _respell(reports: list[ParsedFile], others: Iterable[str]) -> None:
    places = fuller_places(reports[0].results if len(reports) == 1 else _tests(reports), others)
    for report in reports if places else ():
        # Two files that one report names side by side are two files.
        own = places_of(report.results)
        fuller = {short: full for short, full in places.items() if full not in own}
        report.rename({test: respell(test, fuller) for test in _tests([report]) if place_of(test) in fuller})


def unify_spellings(reports: list[ParsedFile], stored: StoredCases) -> list[set[str]]:
    """Gives each test the fullest path that the import's other files know, and then the stored cases.

    Returns the places that each report then names.
    """
    if len(reports) > 1 and (logs := [report for report in reports if report.is_log]):
        _respell(logs, _tests(reports))
        # JUnit files all start at pytest's rootdir, so between two of them a shorter path is another file.
        _respell([report for report in reports if not report.is_log], _tests(logs))
    places = [places_of(report.results) for report in reports]
    own = set().union(*places)
    if elsewhere := [case for case in stored(f"{place}::" for place in own) if place_of(case) not in own]:
        _respell(reports, elsewhere)
        return [places_of(report.results) for report in reports]
    return places
