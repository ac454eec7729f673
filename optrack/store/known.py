"""Known issues."""

import json

from optrack.model.errors import InputError
from optrack.model.known import KnownIssue
from optrack.model.runs import now
from optrack.model.secrets import mask_id
from optrack.model.text import digest, printable
from optrack.store import interned, runs
from optrack.store.database import Db


def add(db: Db, issue: KnownIssue) -> KnownIssue:
    """Adding the same issue again changes only its note, unless it had been removed."""
    identity = {
        "pattern": printable(mask_id(issue.pattern)),
        "issue": interned.storable(issue.issue),
        "ways": json.dumps(sorted(issue.symptoms)),
        "device": issue.device,
        "stack_field": issue.stack_field,
        "low": issue.low,
        "high": issue.high,
    }
    key = digest(repr(list(identity.values())))
    with db.transaction():
        note = issue.note and interned.storable(issue.note)
        opening = {"opened": issue.opened, "opened_after": runs.newest_id(db)}
        row = {**identity, **opening, "created": issue.created, "note": note}
        issue_id = interned.intern(db, "known_issues", row, key)
        if db.value("SELECT revision % 2 FROM known_issues WHERE id = ?", [issue_id]):
            reopen(db, issue_id)
        db.execute(
            """UPDATE known_issues SET revision = revision + 2 - revision % 2, note = coalesce(:note, note)
            WHERE id = :id AND (revision % 2 OR note IS NOT coalesce(:note, note))""",
            {"note": note, "id": issue_id},
        )
    return _select(db, "id = ?", [issue_id])[0]


def reopen(db: Db, issue_id: int) -> KnownIssue:
    """From now on the issue stands for its cases' failures as they were last seen."""
    db.execute(
        "UPDATE known_issues SET revision = revision + 2 - revision % 2, opened = ?, opened_after = ? WHERE id = ?",
        [now(), runs.newest_id(db), issue_id],
    )
    return _select(db, "id = ?", [issue_id])[0]


def named(db: Db, which: str) -> list[KnownIssue]:
    if issues := [issue for issue in listed(db) if which in (str(issue.id), issue.pattern, issue.issue)]:
        return issues
    raise InputError(f"No known issue has the id, pattern or ticket {which!r}; `optrack known list` shows them.")


def listed(db: Db) -> list[KnownIssue]:
    return _select(db, "revision % 2 = 0", [])


def _select(db: Db, where: str, parameters: list[int]) -> list[KnownIssue]:
    rows = db.rows(
        f"""SELECT pattern, issue, ways, device, stack_field, low, high, note, id, created, opened, opened_after
        FROM known_issues WHERE {where} ORDER BY id""",
        parameters,
    )
    return [KnownIssue(pattern, issue, tuple(json.loads(symptoms)), *rest) for pattern, issue, symptoms, *rest in rows]


def remove(db: Db, issue_id: int) -> None:
    db.execute("UPDATE known_issues SET revision = revision | 1 WHERE id = ?", [issue_id])
