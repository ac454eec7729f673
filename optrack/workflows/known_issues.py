"""Makes known issues from what the user typed, or from skip lists."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optrack.compare.comparison import compare, default_base
from optrack.compare.history import did_you_mean_case
from optrack.compare.waivers import Record
from optrack.importers.entries import as_issue
from optrack.importers.skip_lists import read_skip_list
from optrack.model.cases import OpCase, parse_test_name
from optrack.model.errors import InputError, NoVerdict
from optrack.model.kernels import KERNEL_PREFIX
from optrack.model.known import OF_A_SKIP_LIST, REGEX_PREFIX, KnownIssue, KnownShift, Opening, Reach
from optrack.model.launches import LAUNCH_PREFIX
from optrack.model.node_patterns import parse_node_pattern
from optrack.model.observations import Sighting, absent
from optrack.model.pasted import parse_pasted, resolve_op
from optrack.model.progress import Progress
from optrack.model.results import SYMPTOMS
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.secrets import mask_id
from optrack.model.shifts import SHIFT_KINDS, kind_of
from optrack.model.stack import check_field, version_key
from optrack.model.text import listing, plural
from optrack.store import interned, known, log, observing, results, runs
from optrack.store.database import Db
from optrack.workflows.known_shifts import shifts_in


def _pattern(db: Db, text: str) -> str:
    test = parse_node_pattern(text)
    if text.startswith(REGEX_PREFIX) or (test and test.regex is not None):
        try:
            re.compile(test.regex if test and test.regex is not None else text.removeprefix(REGEX_PREFIX))
        except (re.error, RecursionError, OverflowError) as error:
            raise InputError(f"{text!r} is not a regular expression: {error}.") from error
        return text
    if parse_test_name(text):
        selector = parse_pasted(text)
        return str(OpCase(selector.op, selector.dtypes[0], selector.samples[0][0] if selector.samples else None))
    op, colon, rest = text.partition(":")
    if "/" in text or "::" in text or op.endswith(".py"):
        return text
    if not colon and not results.case_names(db, f"{text}:") and results.case_names(db, text)[:1] != [text]:
        # As everywhere, a kernel needs no prefix. Of several with one name, it is written for those that fail.
        for prefix in (KERNEL_PREFIX, LAUNCH_PREFIX):
            if named := results.case_names(db, prefix + text + ("" if "@" in text else "@")):
                return f"{prefix}{text}@*" if named[1:] and "@" not in text else named[0]
    op = op.replace(".", "_") if colon or op.startswith(("nn.", "linalg.", "special.", "fft.", "masked.")) else op
    return (resolve_op(op, results.op_names(db)) or op) + colon + rest


def new_issue(
    db: Db, pattern: str, ticket: str, device: str | None = None, versions: str | None = None, note: str | None = None
) -> KnownIssue:
    if not pattern.strip() or not ticket.strip():
        raise InputError("A known issue needs a case pattern and a ticket.")
    issue = KnownIssue(_pattern(db, mask_id(pattern.strip())), ticket.strip(), device=device, note=note)
    if versions is None:
        return issue
    name, _, bounds = versions.partition("=")
    low, dots, high = bounds.partition("..")
    high = high if dots else low
    if not (low or high) or not all(version_key(bound) for bound in (low, high) if bound):
        raise InputError(f"--versions takes FIELD=LOW..HIGH, such as agama=1146..1222 or igc=..2.27, not {versions!r}.")
    if name.endswith(("_commit", "_build", "_edits")):
        raise InputError(f"{name} is a hash and has no order; give a range of a version field such as driver or igc.")
    if high and version_key(low)[: len(version_key(high))] > version_key(high):
        raise InputError(f"The range {bounds} is empty: {low} is above {high}.")
    return replace(issue, stack_field=check_field(name), low=low or None, high=high or None)


def _not_failures(db: Db, run: Run) -> list[Sighting]:
    """What fails a comparison of the run and is no failure in the log: a case that vanished, or is expected to fail."""
    try:
        comparison = compare(db, default_base(db, run), run)
    except NoVerdict:
        return []
    cases = {flip.case for flip in comparison.flips if flip.alarming}.union(comparison.waived)
    found = {result.case: result for result in results.of_cases(db, run.id, cases)}
    xfails = [result for result in found.values() if result.outcome == "xfail"]
    whole = {flip.case for flip in comparison.flips if flip.change != "vanished"}
    gone = [case for case in cases if (found[case].outcome == "skip" if case in found else case not in whole)]
    unloaded = {result.case for result in results.of_cases(db, run.id, {case.suite for case in gone}) if result.bad}
    seen = [*observing.observe(db, run.id, xfails).values(), *(absent(case, case.suite in unloaded) for case in gone)]
    return [Sighting(log.read(db).entry_for(run), each) for each in seen]


def _telling_runs(db: Db) -> list[Run]:
    """The last check of each set and shard, and the last run of all."""
    listed = [each for each in runs.listed(db) if each.purpose not in SIDE_PURPOSES]
    last = {each.baseline_key: each for each in listed if each.purpose == "check" or each.options.shard}
    return list({each.id: each for each in (*last.values(), *listed[-1:])}.values())


def record_for(db: Db, issues: Sequence[KnownIssue]) -> Record:
    return Record(log.read(db), issues, [each for run in _telling_runs(db) for each in _not_failures(db, run)])


def _shifts_for(db: Db, issue: KnownIssue, failures: Sequence[Sighting]) -> tuple[KnownShift, ...]:
    """Unless its kinds say so, a pattern is about numbers only where none of its cases fails now."""
    telling, kinds = _telling_runs(db), [kind for kind in issue.symptoms if kind in SHIFT_KINDS]
    if not kinds and (issue.symptoms or {run.key for run in telling} & {each.logged.key for each in failures}):
        return ()
    return shifts_in(db, [(None, run) for run in telling if issue.holds_on(run.stack)], issue.names, kinds)


def opening_for(failures: Sequence[Sighting], wide: Iterable[Reach]) -> Opening:
    """With no failure to go by, a pattern that names its kinds of failure takes up their like wherever they are."""
    wide = frozenset(wide)
    unlogged = {each.logged.key: observing.describe(each.logged.run) for each in failures if not each.logged.id}
    texts = tuple((each.seen.result.case, each.logged.key, each.seen.to_text()) for each in failures)
    return Opening(
        0, texts, wide | OF_A_SKIP_LIST if "kinds" in wide and not failures else wide, tuple(unlogged.items())
    )


def symptoms_of(failures: Sequence[Sighting], shifts: Iterable[KnownShift] = ()) -> tuple[str, ...]:
    kinds = {kind_of(each.measure) for each in shifts}
    return tuple(sorted(kinds.union(way.symptom for each in failures for way in each.seen.ways)))


def open_issues(db: Db, issues: Sequence[KnownIssue], owner: str | None) -> list[KnownIssue]:
    """Adds or reopens patterns of one ticket. Without an owner, they get the one that the ticket has."""
    with db.transaction():
        ticket = interned.storable(issues[0].issue)
        owners = {other.owner for other in known.listed(db) if other.issue == ticket and other.owner}
        owner = owner or (owners.pop() if len(owners) == 1 else None)
        ids = {issue.id for issue in known.add(db, (replace(issue, owner=owner) for issue in issues), reopening=True)}
        known.annotate(db, ticket, owner=owner)
        return [issue for issue in known.listed(db) if issue.id in ids]


def reopen(db: Db, issues: Sequence[KnownIssue]) -> list[KnownIssue]:
    with db.transaction():
        record = record_for(db, issues)
        reach = {issue: frozenset().union(*(each.wide for each in issue.openings)) for issue in issues}

        def opening(issue: KnownIssue) -> Opening:
            shifts = (_shifts_for(db, issue, ()) or tuple(issue.shifts)) if issue.symptoms else ()
            return opening_for(record.failures_for(issue), reach[issue])._replace(shifts=shifts)

        return known.reopen(db, [(issue, opening(issue)) for issue in issues])


def one_ticket(db: Db, which: str) -> list[KnownIssue]:
    """The patterns of the ticket that has this URL, or a pattern with this id or text."""
    issues = known.named(db, which, whole_tickets=True)
    if len(tickets := list(dict.fromkeys(issue.issue for issue in issues))) > 1:
        raise InputError(f"{which!r} belongs to {len(tickets)} tickets; name one of {listing(tickets, 10)}.")
    return issues


def edit_ticket(
    db: Db, issues: Sequence[KnownIssue], ticket: str | None, owner: str | None, note: str | None
) -> list[KnownIssue]:
    """Returns all the ticket's patterns. It reopens nothing."""
    with db.transaction():
        known.annotate(db, issues[0].issue, owner, note)
        name = known.move(db, issues, ticket) if ticket else issues[0].issue
        known.annotate(db, name, owner)
        return [issue for issue in known.listed(db) if issue.issue == name]


def add_issue(db: Db, issue: KnownIssue, kinds: Sequence[str], owner: str | None, progress: Progress) -> KnownIssue:
    """Adding it again reopens it."""
    if unknown := set(kinds) - {*SYMPTOMS, *SHIFT_KINDS, "any"}:
        choices = ", ".join((*SYMPTOMS, *SHIFT_KINDS))
        raise InputError(f"{min(unknown)!r} is no kind of failure. Choose from {choices} and any.")
    issue = replace(issue, symptoms=() if "any" in kinds else tuple(kinds))
    with db.transaction():
        failures = record_for(db, [issue]).failures_for(issue)
        shifts = () if "any" in kinds else _shifts_for(db, issue, failures)
        failures, widening = [] if shifts and not kinds else failures, set(kinds) - set(SHIFT_KINDS)
        if not failures and not shifts:
            misspelt = issue.is_literal and not any(map(issue.names, results.case_names(db, issue.prefix)))
            hint = did_you_mean_case(db, issue.pattern) if misspelt else ""
            unused = "" if widening else " It covers nothing until you reopen it after one, or add it with --kind."
            progress.warn(f"no recent run has a failure that matches {issue.pattern}.{hint}{unused}")
        given: dict[Reach, object] = {"cases": issue.has_wildcard, "devices": issue.device}
        given |= {"failures": widening, "kinds": widening}
        opening = opening_for(failures, (reach for reach, option in given.items() if option))._replace(shifts=shifts)
        symptoms = issue.symptoms if kinds else symptoms_of(failures, shifts)
        issue = replace(issue, symptoms=symptoms, openings=(opening,))
        return open_issues(db, [issue], owner)[0]


@dataclass(frozen=True)
class ImportedIssues:
    """The known issues that were read from skip lists."""

    issues: Sequence[KnownIssue]
    #: How many of them were not known before.
    added: int
    #: The entries that stand for no issue here: each one's test, its text, and the reason.
    left_out: Sequence[tuple[str, str, str]]


def import_skip_lists(
    writing: Callable[[], Db], paths: Sequence[str], ticket: str | None, device: str | None, progress: Progress
) -> ImportedIssues:
    lists = {path: read_skip_list(path) for path in paths}
    if empty := [path for path, entries in lists.items() if not entries]:
        if len(empty) == len(lists):
            raise InputError(f"There is no skip list entry in {listing(empty)}.")
        progress.warn(f"there is no entry in {listing(empty)}.")
    listed = [(path, entry) for path, entries in lists.items() for entry in entries]
    issues = [
        as_issue(
            entry._replace(device=device or entry.device), (ticket or "").strip() or f"skip list {Path(path).name}"
        )
        for path, entry in listed
        if not entry.void
    ]
    db = writing()
    with db.transaction():
        before = {issue.id for issue in known.listed(db)}
        record = Record(log.read(db), issues)
        opened = (
            replace(issue, openings=(opening_for(record.failures_for(issue), OF_A_SKIP_LIST),)) for issue in issues
        )
        stored = {added.id: added for added in known.add(db, list(opened), reopening=False)}
    if not ticket and (bare := sum(not entry.ticket and not entry.void for _, entry in listed)):
        progress.warn(f"no ticket link for {plural(bare, 'entry', 'entries')}; --issue URL gives one.")
    if files := [issue.pattern for issue in issues if issue.pattern.endswith(".py")]:
        progress.note(f"Known as a whole file, with every test in it: {listing(files)}")
    left_out = [(entry.test, entry.text, entry.void) for _, entry in listed if entry.void]
    return ImportedIssues(list(stored.values()), len(stored.keys() - before), left_out)
