"""Known issues."""

import json
from dataclasses import replace

from optrack.model.known import KnownIssue
from optrack.model.text import digest, printable
from optrack.store import shared
from optrack.store.database import Db


def add(db: Db, issue: KnownIssue) -> KnownIssue:
    """Adding the same issue again changes only its note."""
    identity = {
        "pattern": printable(issue.pattern),
        "issue": printable(issue.issue),
        "ways": json.dumps(sorted(issue.ways)),
        "device": issue.device,
        "stack_field": issue.stack_field,
        "low": issue.low,
        "high": issue.high,
    }
    key = digest(repr(list(identity.values())))
    with db.transaction():
        note = issue.note and printable(issue.note)
        issue_id = shared.intern(db, "known_issues", {**identity, "created": issue.created, "note": note}, key)
        db.execute(
            """UPDATE known_issues SET revision = revision + 2 - revision % 2, note = coalesce(:note, note)
            WHERE id = :id AND (revision % 2 OR note IS NOT coalesce(:note, note))""",
            {"note": note, "id": issue_id},
        )
    return replace(issue, id=issue_id)


def listed(db: Db) -> list[KnownIssue]:
    rows = db.rows(
        """SELECT pattern, issue, ways, device, stack_field, low, high, note, id, created
        FROM known_issues WHERE revision % 2 = 0 ORDER BY id"""
    )
    return [KnownIssue(pattern, issue, tuple(json.loads(ways)), *rest) for pattern, issue, ways, *rest in rows]


def remove(db: Db, issue_id: int) -> None:
    db.execute("UPDATE known_issues SET revision = revision | 1 WHERE id = ?", [issue_id])
