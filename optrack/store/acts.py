"""The acts of the log. They are only ever added."""

import json
import time
from collections.abc import Mapping
from typing import Any

from optrack.model.acts import Act, Kind
from optrack.store import interned
from optrack.store.connection import Db


def next_moment(db: Db) -> int:
    """After all that the log holds, which may have come from a host whose clock is ahead."""
    last = "SELECT max(coalesce((SELECT max(at) FROM acts), 0), coalesce((SELECT max(logged) FROM logged_runs), 0))"
    return max(time.time_ns() // 1000, int(db.value(last)) + 1)


def add(db: Db, kind: Kind, subject: str, details: Mapping[str, Any] | None = None, at: int | None = None) -> int:
    """Its id. An act that is there already is not added again."""
    when = next_moment(db) if at is None else at
    return interned.intern(
        db, "acts", {"at": when, "kind": kind, "subject": subject, "details": json.dumps(details or {})}
    )


def listed(db: Db, *kinds: Kind) -> list[Act]:
    """In the order in which they apply, which is the same in every database."""
    query = """SELECT at, kind, subject, details, id FROM acts WHERE kind IN (SELECT value FROM json_each(?))
        ORDER BY at, hash"""
    rows = db.rows(query, [json.dumps(kinds)])
    return [Act(at, kind, subject, json.loads(details), key) for at, kind, subject, details, key in rows]
