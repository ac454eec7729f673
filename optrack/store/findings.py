"""Searches: the state of those under way, and the answers of those that have ended.

An answer names no run, so it outlives the pruning of its steps.
"""

import json
from collections.abc import Iterable
from typing import Any

from optrack.model.cases import Case
from optrack.model.findings import Finding, SavedFinding
from optrack.model.text import digest
from optrack.store.database import Db

_COLUMNS = "case_name, question, finding, symptom, stacks, created"


def save(db: Db, saved: SavedFinding) -> None:
    finding, stacks = json.dumps(vars(saved.finding)), json.dumps(saved.stacks)
    row = [saved.case, saved.question, finding, saved.symptom, stacks, saved.created]
    db.execute("INSERT OR IGNORE INTO findings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", [digest(json.dumps(row)), *row])


def listed(db: Db, cases: Iterable[str] | None = None) -> list[SavedFinding]:
    """Of these cases, or of all. Oldest first."""
    where = "" if cases is None else "WHERE case_name IN (SELECT value FROM json_each(?))"
    given = [] if cases is None else [json.dumps(list(cases))]
    return [
        SavedFinding(Case(case), question, Finding(**json.loads(finding)), symptom, tuple(json.loads(stacks)), created)
        for case, question, finding, symptom, stacks, created in db.rows(
            f"SELECT {_COLUMNS} FROM findings {where} ORDER BY created, id", given
        )
    ]


def load_search(db: Db, key: str) -> dict[str, Any]:
    return dict(json.loads(db.value("SELECT state FROM bisections WHERE key = ?", [key]) or "{}"))


def save_search(db: Db, key: str, state: dict[str, Any]) -> None:
    db.execute("INSERT OR REPLACE INTO bisections VALUES (?, ?)", [key, json.dumps(state)])


def forget_search(db: Db, key: str) -> None:
    db.execute("DELETE FROM bisections WHERE key = ?", [key])
