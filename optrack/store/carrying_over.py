"""Builds the log of a database that had none, from its runs, its accepted runs and its known issues.

It is no migration: it runs after the last of those, on today's format and by today's rules.
"""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from sqlite_utils import Database

from optrack.model.acts import opening_details
from optrack.model.cases import Case
from optrack.model.expectations import Acceptance, Expectation, breach, expectation_of
from optrack.model.known import OF_A_SKIP_LIST, KnownIndex, KnownIssue, Opening, Reach
from optrack.model.lanes import lane_of
from optrack.model.observations import Line, LoggedRun, Sighting, absent
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.store import acceptances, acts, interned, known, log, observing, results, runs
from optrack.store.connection import Db

#: Each removal and return of a pattern raised its revision by this much.
_LIFE = 1024
_TABLES = ("earlier_baselines", "earlier_known_issues", "earlier_revocations")


def _moment(time: str, order: int = 0) -> int:
    """Times were kept to the second, so ids tell what came first within one."""
    return int(datetime.fromisoformat(time.replace("Z", "+00:00")).timestamp()) * 10**6 + min(order, 10**6 - 9)


def _issue(row: dict[str, Any]) -> KnownIssue:
    same = ("pattern", "issue", "device", "stack_field", "low", "high", "note", "id", "owner")
    return known.as_stored(KnownIssue(symptoms=tuple(json.loads(row["ways"])), **{name: row[name] for name in same}))


def _opened(row: dict[str, Any]) -> int:
    return _moment(row["opened"] or row["created"], 2 * row["opened_after"] + 1)


def carry_over(db: Db, tables: Database) -> None:
    if not tables.table(_TABLES[0]).exists():
        return
    accepted, patterns, revoked = (list(tables.table(name).rows) for name in _TABLES)
    listed = runs.listed(db)
    for run in listed:
        # An import has an old date, though it came after the issues that were opened before it was stored.
        earlier = [_opened(row) // 10**6 * 10**6 for row in patterns if row["opened_after"] < run.id]
        _log_run(db, run, max([_moment(run.started), *earlier]) + min(2 * run.id, 10**6 - 9))
    keys = {run.uid: run.key for run in listed}
    for row in revoked:
        acts.add(db, "revoke", keys.get(row["uid"], row["uid"]), at=_moment(row["revoked"], 10**6))
    acceptor = _Acceptor(db, patterns)
    for row in sorted(accepted, key=lambda row: (row["accepted"], row["id"])):
        for logged in (each for each in acceptor.log.by_key.values() if each.run.id == row["run_id"]):
            acceptor.accept(logged, row["accepted"], row["id"])
    _add_again(db, patterns)
    for name in _TABLES:
        tables.table(name).drop()
    acceptances.settle(db)
    known.settle(db)


def _log_run(db: Db, run: Run, logged: int) -> None:
    architectures = (run.stack["device_name"] or "").split(", ") if run.traits.subject == "kernel" else []
    if len(architectures) < 2 or not run.complete:
        return observing.log_run(db, run, logged)
    # Each architecture now has a run, and expectations, of its own.
    seen, built = observing.observe(db, run.id, results.not_passing(db, run.id)), acceptances.kernels_by_case(db, run)
    ran = [result.case for result in results.of_run(db, run.id) if result.outcome != "skip"]
    for arch in architectures:
        own = [case for case in ran if all(kernel.build.arch == arch for kernel in built.get(case, ()))]
        description = observing.describe(replace(run, stack={**run.stack, "device_name": arch}))
        bits = observing.bits(interned.case_ids(db, dict.fromkeys(own, {})).values())
        observing.save(
            db, f"{run.key} {arch}", run.id, logged, description, bits, {c: seen[c] for c in own if c in seen}
        )


class _Acceptor:
    """Nothing says which runs were forced. Each loosens what it has to, except what a ticket covered."""

    def __init__(self, db: Db, patterns: Sequence[dict[str, Any]]) -> None:
        self._db, self.log, self._rows = db, log.read(db), {row["id"]: row for row in patterns}
        self._issues = KnownIndex(map(_issue, patterns))
        self._histories = log.Histories(self.log, {seen.result.case for seen in self.log.gone_wrong()})
        #: By lane: the cases of each set, the failures that are expected or waived, and the last builds.
        self._cases, self._waived = defaultdict[object, int](int), defaultdict[object, set[Case]](set)
        self._failing = defaultdict[object, dict[Case, Expectation]](dict)
        self._builds = defaultdict[object, acceptances.AcceptedBuilds](dict)

    def _was_covered(self, result: Result, run: Run, when: str, as_before: bool) -> bool:
        def was_there(row: dict[str, Any]) -> bool:
            came_later = run.options.accept and run.id <= row["opened_after"]
            # Nothing says when a ticket was removed, but a failure that it covered needed no force.
            gone = row["revision"] % 2 and run.options.force and not as_before
            return not gone and (row["created"] < when or (row["created"] == when and not came_later))

        issues = self._issues.naming(result.where)
        return any(issue.covers(result, run.stack) and was_there(self._rows[issue.id]) for issue in issues)

    def accept(self, logged: LoggedRun, when: str, order: int) -> None:
        db, run = self._db, logged.run
        lane, of_set = (run.setting, run.suite, lane_of(run)), (run.setting, run.suite, run.lane, run.selection.key)
        wrong = {seen.result.case: seen for seen in self.log.gone_wrong([logged])}
        gone = _left_behind(db, run, self.log.names(self._cases[of_set] & ~logged.cases))
        found = [seen.result for seen in (*wrong.values(), *map(absent, gone))]
        waived = {r.case for r in found if self._was_covered(r, run, when, r.case in self._waived[lane])}
        # Stacks that were not checked side by side used to share their baselines.
        shared = (*lane[:2], run.lane)
        held = self._failing[lane], self._failing[shared]
        act = Acceptance(
            logged,
            loosened=frozenset(c for c in wrong if any(c not in each or breach(each[c], wrong[c]) for each in held)),
            waived=frozenset(waived),
            retired=frozenset(gone) - waived,
            carried_over=True,
            at=_moment(when, order),
        )
        acceptances.accept(db, act, self._builds[lane])
        self._builds[lane] |= {case: [(act, each)] for case, each in acceptances.kernels_by_case(db, run).items()}
        self._cases[of_set] = (self._cases[of_set] | logged.cases) & ~self.log.bits(act.retired)
        self._waived[lane] = waived
        for failing in held:
            for case in {*failing, *wrong}:
                now = expectation_of(case, [(act, self._histories.in_each(case, [logged])[0])], failing.pop(case, None))
                if now and now.failures:
                    failing[case] = now


def _left_behind(db: Db, run: Run, lacking: Sequence[Case]) -> list[Case]:
    """Those that had vanished."""
    if run.traits.imported or not lacking:
        return list(lacking)
    elsewhere = set(runs.found(db, run.id)).difference(runs.plan(db, run.id), runs.deselected(db, run.id))
    return [case for case in lacking if case not in elsewhere and run.selection.covers(case)]


def _add_again(db: Db, patterns: Sequence[dict[str, Any]]) -> None:
    written = log.read(db)
    index, named = KnownIndex(_issue(row) for row in patterns if not row["revision"] % 2), defaultdict(set)
    for seen in written.gone_wrong() if patterns else ():
        for issue in index.naming(seen.result.where):
            named[issue.id].add(seen.result.case)
    histories = log.Histories(written, set().union(*named.values()))
    accepted = {act.logged for act in written.acceptances}
    for row in patterns:
        issue, created = _issue(row), _moment(row["created"])
        *earlier, uid = (f"{row['hash']}-{life}" for life in range(row["revision"] // _LIFE + 1))
        db.execute("INSERT INTO known_issues (id, uid, stands) VALUES (?, ?, 0)", [row["id"], uid])
        for removed in (*earlier, *[uid] * (row["revision"] % 2)):
            acts.add(db, "remove", removed, at=created)
        if row["revision"] % 2:
            continue
        failures = [each for case in sorted(named[issue.id]) for each in histories.of(case, written.runs)]
        wide: frozenset[Reach] = OF_A_SKIP_LIST | {"kinds"} if issue.symptoms else OF_A_SKIP_LIST
        opening = Opening(0, _written_for(issue, _opened(row), failures, accepted), wide)
        added = replace(issue, openings=(opening,), note=None if _note_edited(row) else issue.note)
        known.write_addition(db, uid, added, None, created)
        acts.add(db, "reopen", uid, opening_details(opening, [Opening(created)]), _opened(row))
        if row["owner_edited"]:
            acts.add(db, "owner", uid, {"text": issue.owner}, _moment(row["owner_edited"], 1))
        if edited := _note_edited(row):
            acts.add(db, "note", uid, {"text": issue.note, "replaces": None}, _moment(edited, 1))


def _note_edited(row: dict[str, Any]) -> str:
    """Format 1 kept no time of an edit, and counted them in the revision."""
    return str(row["note_edited"] or (row["created"] if row["revision"] % _LIFE else ""))


def _written_for(
    issue: KnownIssue, opened: int, history: Sequence[Sighting], accepted: set[LoggedRun]
) -> tuple[tuple[str, str, str], ...]:
    """In each line, a case's last failure that the user had seen on opening the issue, or has accepted since."""
    last: dict[tuple[Case, Line], Sighting] = {}
    for sighting in history:
        logged, result = sighting.logged, sighting.seen.result
        knowingly = logged.logged < opened or logged in accepted
        if knowingly and not result.clean_pass and issue.covers(result, logged.run.stack):
            last[result.case, logged.line] = sighting
    return tuple((case, each.logged.key, each.seen.to_text()) for (case, _), each in last.items())
