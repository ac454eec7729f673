"""Copies rows from one database into another, where the same content has other ids."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from optrack.store import acceptances, interned, launches, log, observing
from optrack.store.database import Db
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
# Of two results of one case, the higher is kept. A failure is never traded for a pass, and a run that has gone on
# since it was last merged only ever ranks higher.
_RANKS = """SELECT case_id, outcome IN ('fail', 'crash', 'timeout') OR flaky, attempts, outcome = 'xpass'
    FROM results WHERE run_id = ?"""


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

    def log(self, run_ids: Mapping[str, int]) -> None:
        """Takes the logged runs and the acts that are new. `run_ids` gives, by key, the runs that the target has."""
        source, target = log.read(self.source), self.target
        for key, logged in source.by_key.items():
            if target.value("SELECT 1 FROM logged_runs WHERE key = ?", [key]):
                # It was logged as it arrived, and was known before that.
                target.execute("UPDATE logged_runs SET logged = min(logged, ?) WHERE key = ?", [logged.logged, key])
                continue
            theirs = observing.ids_in(logged.cases)
            ours = self._translate("cases", theirs)
            seen = {each.result.case: each for each in source.observations_in(logged)}
            cases, run_id = observing.bits(ours[key] or 0 for key in theirs), run_ids.get(logged.run.key)
            description, measured = observing.describe(logged.run), source.measured(logged)
            observing.save(target, key, run_id, logged.logged, description, cases, seen, measured)
        there = {key for (key,) in target.rows("SELECT hash FROM acts")}
        for act_id, key, *row in self.source.rows("SELECT id, hash, at, kind, subject, details FROM acts"):
            if key not in there:
                added = interned.intern(
                    target, "acts", dict(zip(("at", "kind", "subject", "details"), row, strict=True)), key
                )
                acceptances.save_builds(target, added, acceptances.builds_of(self.source, [act_id])[act_id])
