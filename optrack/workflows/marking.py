"""Marks the cases of a cluster as one known issue, with a pattern each for the way in which it fails now."""

import re
from collections import defaultdict
from dataclasses import replace

from optrack.compare.history import result_in
from optrack.model.cases import Case, is_glob
from optrack.model.errors import InputError
from optrack.model.known import REGEX_PREFIX, KnownIssue, Opening
from optrack.model.observations import Sighting, absent
from optrack.model.runs import Run
from optrack.model.text import printable
from optrack.store import log, observing
from optrack.store.database import Db
from optrack.workflows.known_issues import open_issues, opening_for, symptoms_of
from optrack.workflows.known_shifts import shifts_in


def _pattern_for(case: str) -> str:
    """One that names this case alone. Control characters are spelt out, since no pattern is stored with them."""
    if not is_glob(case) and not case.startswith(REGEX_PREFIX) and printable(case) == case:
        return case
    return REGEX_PREFIX + "".join(re.escape(c) if printable(c) == c else f"\\u{ord(c):04x}" for c in case)


def mark_cases(
    db: Db, run: Run, base: Run | None, cases: list[str], ticket: str, owner: str | None, note: str | None
) -> int:
    """How many were marked: those that are bad or flaky in the run, or have vanished since the base.

    Where there are none, those that are slower or bigger, or have drifted.
    """
    if not (ticket := ticket.strip()):
        raise InputError("A known issue needs a ticket.")
    issues, logged = [], log.read(db).entry_for(run)
    found = {Case(case): result_in(db, run, case) for case in cases}
    seen = observing.observe(db, run.id, (each for each in found.values() if each and (each.bad or each.flaky)))
    for case, result in found.items():
        vanished = base and (result is None or result.outcome == "skip") and result_in(db, base, case)
        if (
            failure := absent(case, bool((file := result_in(db, run, case.suite)) and file.bad))
            if vanished
            else seen.get(case)
        ):
            failures = [Sighting(logged, failure)]
            issue = KnownIssue(_pattern_for(case), ticket, symptoms_of(failures), note=note)
            issues.append(replace(issue, openings=(opening_for(failures, ()),)))
    by_case = defaultdict(list)
    for shift in () if issues else shifts_in(db, [(base, run)], found.__contains__, ()):
        by_case[shift.case].append(shift)
    for name, shifts in by_case.items():
        issue = KnownIssue(_pattern_for(name), ticket, symptoms_of((), shifts), note=note)
        issues.append(replace(issue, openings=(Opening(shifts=tuple(shifts)),)))
    if not issues:
        raise InputError(f"Nothing was marked, since none of these cases fails in {run.title}.")
    return len(open_issues(db, issues, owner))
