"""Writes a skip list from a run, and finds the entries that can go."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from optrack.compare.skips import Skip, now_passing, tests_to_skip
from optrack.importers.entries import as_issue
from optrack.importers.skip_lists import read_skip_list
from optrack.model.errors import InputError, NoVerdict
from optrack.model.runs import Run
from optrack.present.skip_lists import FORMATS, write_skip_list
from optrack.store import known
from optrack.store.database import Db


class Removable(NamedTuple):
    entry: str
    where: str
    issue: str | None
    cases: list[str]


@dataclass(frozen=True)
class SkipList:
    """A run's bad tests as a skip list, and the old entries that can go."""

    run: Run
    text: str
    entries: Sequence[Skip]
    #: The tests that the format has no way to name.
    left_out: Sequence[str]
    removable: Sequence[Removable]


def _removable(db: Db, run: Run, lists: Sequence[str]) -> list[Removable]:
    """Of these files' entries, or with no file of the known issues."""
    sources = [(path, entry) for path in lists for entry in read_skip_list(path) if not entry.void]
    issues = [replace(as_issue(entry, ""), id=index) for index, (_, entry) in enumerate(sources)]
    passing, removable = now_passing(db, run, issues if lists else known.listed(db)), []
    for issue in sorted(passing, key=lambda issue: issue.id):
        where, text = f"known issue {issue.id}", issue.pattern
        if lists:
            path, entry = sources[issue.id]
            where, text = f"{path}:{entry.line}" if entry.line else path, entry.text
        removable.append(Removable(text, where, issue.issue or None, passing[issue]))
    return removable


def skip_list(db: Db, run: Run, format: str, flaky: bool, against: Sequence[str]) -> SkipList:
    if format not in FORMATS:
        raise InputError(f"There is no skip list format {format!r}. Choose from {', '.join(FORMATS)}.")
    if run.options.quick:
        raise NoVerdict(f"{run.title} is a quick check, which leaves out cases that still fail. Name a full run.")
    removable, skips = _removable(db, run, against), tests_to_skip(db, run, flaky)
    if (reason := run.why_no_verdict()) and not (skips or removable):
        raise NoVerdict(f"Nothing to list: {reason}.")
    text, left_out = write_skip_list(skips, format, run.stack["device"])
    unnamed = set(left_out)
    return SkipList(run, text, [s for s in skips if s not in unnamed], [skip.test for skip in left_out], removable)
