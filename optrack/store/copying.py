"""Copies rows from one database into another, where the same content has other ids."""

import json
from collections.abc import Sequence
from typing import Any

from optrack.store import interned, launches
from optrack.store.database import Db
from optrack.store.known import REMOVED
from optrack.store.results import ATTEMPT_FIELDS, RESULT_FIELDS

_COLUMNS = {
    "results": ("case_id", "suite_id", *RESULT_FIELDS),
    "attempts": ("case_id", "number", "role", *ATTEMPT_FIELDS),
    "launches": ("case_id", "launches", "left_out"),
    "timings": ("case_id", "against", "timing"),
    "journal": ("case_id", "starts"),
}
_OF_CASES = "AND case_id IN (SELECT value FROM json_each(?))"
_TABLE_OF = {
    "case_id": "cases",
    "suite_id": "phrases",
    "cause_id": "phrases",
    "inputs_id": "inputs",
    "kernels_id": "kernel_sets",
    "detail_id": "details",
}
_SHARED_COLUMNS = {
    "phrases": ("text",),
    "inputs": ("description",),
    "kernel_sets": ("rules", "artifacts", "kernels"),
    "details": ("message", "log_hash", "mismatch_count", "mismatch_total", "max_abs", "max_rel", "elements"),
}
_EDITABLE = ("revision", "opened", "opened_after", "reopened", "owner", "owner_edited", "note", "note_edited")
_ISSUE_COLUMNS = ("pattern", "issue", "ways", "device", "stack_field", "low", "high", "created", *_EDITABLE)
# Of two results of one case, the higher is kept. A failure is never traded for a pass, and a run that has gone on
# since it was last merged only ever ranks higher.
_RANKS = """SELECT case_id, outcome IN ('fail', 'crash', 'timeout') OR flaky, attempts, outcome = 'xpass'
    FROM results WHERE run_id = ?"""


def _taken(ours: dict[str, Any], theirs: dict[str, Any]) -> list[str]:
    """The columns in which the arriving issue outranks ours. Either way round, both databases end with the same."""
    is_ahead = theirs["revision"] > ours["revision"]
    older, newer = sorted((ours["revision"], theirs["revision"]))
    if older % 2 or newer % 2 or newer > older | REMOVED:
        # What an issue covered, or said, up to its removal is never mixed into one that stands.
        return list(_EDITABLE) if is_ahead else []
    taken = ["revision"] if is_ahead else []
    # If neither was reopened, the one added first holds, or each import of a skip list would forgive what came back.
    if (theirs["reopened"], ours["opened"]) > (ours["reopened"], theirs["opened"]):
        taken += ["opened", "opened_after", "reopened"]

    def rank(issue: dict[str, Any], name: str) -> tuple[str, bool, int, str]:
        # Format 1 kept no time of an edit, and counted them in the revision.
        return issue[f"{name}_edited"], issue[name] is not None, issue["revision"], issue[name] or ""

    for name in ("owner", "note"):
        taken += [name, f"{name}_edited"] if rank(theirs, name) > rank(ours, name) else []
    return taken


class Copier:
    """Source and target may be the same database. Call it inside a transaction of the target."""

    def __init__(self, source: Db, target: Db) -> None:
        self.source, self.target = source, target
        self._ids: dict[str, dict[int | None, int | None]] = {table: {None: None} for table in _TABLE_OF.values()}

    def results(self, source_run: int, target_run: int) -> int:
        """Takes the results that are new or rank higher, with all that they refer to, and says how many."""
        theirs = {case_id: rank for case_id, *rank in self.source.rows(_RANKS, [source_run])}
        ours = {case_id: rank for case_id, *rank in self.target.rows(_RANKS, [target_run])}
        cases = self._translate("cases", list(theirs))
        taken = [case_id for case_id, rank in theirs.items() if rank > ours.get(cases[case_id], [])]
        for table in _COLUMNS:
            self.target.execute(
                f"DELETE FROM {table} WHERE run_id = ? AND case_id IN (SELECT value FROM json_each(?))",
                [target_run, json.dumps([cases[case_id] for case_id in taken])],
            )
        for table in ("results", "attempts", "launches", "timings"):
            self._rows(table, source_run, target_run, _OF_CASES, taken)
        recorded = f"{launches.CONTENTS} WHERE run_id = ? {_OF_CASES} GROUP BY 1"
        for (key,) in self.source.rows(recorded, [source_run, json.dumps(taken)]):
            self._text(key)
        return len(taken)

    def journal(self, source_run: int, target_run: int) -> None:
        self._rows("journal", source_run, target_run, "")

    def _rows(self, table: str, source_run: int, target_run: int, where: str, *lists: list[int]) -> None:
        names = _COLUMNS[table]
        query = f"SELECT {', '.join(names)} FROM {table} WHERE run_id = ? {where}"
        columns: list[Sequence[Any]] = list(
            zip(*self.source.rows(query, [source_run, *map(json.dumps, lists)]), strict=True)
        )
        for position, name in enumerate(names if columns else ()):
            if name in _TABLE_OF:
                ids = self._translate(_TABLE_OF[name], columns[position])
                columns[position] = [ids[key] for key in columns[position]]
        # In the order of the primary key, which packs the pages.
        rows = sorted(((target_run, *row) for row in zip(*columns, strict=True)), key=lambda row: row[1])
        sql = f"INSERT INTO {table} (run_id, {', '.join(names)}) VALUES (?{', ?' * len(names)})"
        self.target.execute_many(sql, rows)

    def _translate(self, table: str, keys: Sequence[int | None]) -> dict[int | None, int | None]:
        ids = self._ids[table]
        missing = set(keys) - ids.keys()
        if table == "cases":
            rows = interned.by_ids(self.source, table, "name, params", missing)
            by_name = interned.case_ids(self.target, {name: json.loads(params or "{}") for _, name, params in rows})
            ids.update({key: by_name[name] for key, name, _ in rows})
            return ids
        names = _SHARED_COLUMNS[table]
        for key, content_hash, *values in interned.by_ids(self.source, table, f"hash, {', '.join(names)}", missing):
            row = dict(zip(names, values, strict=True))
            ids[key] = interned.intern(self.target, table, row, content_hash)
            for text_hash in [row.get("log_hash"), *(entry[2] for entry in json.loads(row.get("artifacts", "[]")))]:
                self._text(text_hash)
        return ids

    def _text(self, key: int | None) -> None:
        if key is not None and (content := self.source.value("SELECT content FROM texts WHERE hash = ?", [key])):
            self.target.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", [key, content])

    def baselines(self) -> list[tuple[str, str]]:
        """The source's, as each run's uid and when it was accepted, in that order."""
        return self.source.rows("SELECT uid, accepted FROM baselines b JOIN runs r ON r.id = run_id ORDER BY b.id")

    def known_issues(self) -> int:
        """Takes those that are new or were edited, removals included, and says how many."""
        changed, columns = 0, ", ".join(_ISSUE_COLUMNS)
        for key, *row in self.source.rows(f"SELECT hash, {columns} FROM known_issues ORDER BY id"):
            issue = dict(zip(_ISSUE_COLUMNS, row, strict=True))
            if ours := self.target.rows(f"SELECT {columns} FROM known_issues WHERE hash = ?", [key]):
                issue = {name: issue[name] for name in _taken(dict(zip(_ISSUE_COLUMNS, ours[0], strict=True)), issue)}
            if "opened_after" in issue:
                issue["opened_after"] = self._newest_run_up_to(issue["opened_after"])
            if not ours:
                interned.intern(self.target, "known_issues", issue, key)
            elif issue:
                changes = ", ".join(f"{name} = ?" for name in issue)
                self.target.execute(f"UPDATE known_issues SET {changes} WHERE hash = ?", [*issue.values(), key])
            changed += bool(issue)
        return changed

    def _newest_run_up_to(self, source_run: int) -> int:
        """Its id in the target."""
        seen = self.source.value("SELECT json_group_array(uid) FROM runs WHERE id <= ?", [source_run])
        newest = "SELECT max(id) FROM runs WHERE uid IN (SELECT value FROM json_each(?))"
        return int(self.target.value(newest, [seen]) or 0)
