"""Gives format 1's failures the kinds that their messages have today, so that none seems to fail in a new way."""

import json
import sqlite3

from optrack.backends.failure_kinds import classify
from optrack.model.cases import Case
from optrack.model.known import KnownIndex, KnownIssue

#: Format 1 knew fewer of the GPU runtimes' errors, and took them for these.
_MISTAKEN = "kind IN ('exception', 'compile_error')"
_LAST_FAILURES = """SELECT name, last.sample, kind, detail_id FROM (
    SELECT case_id, sample, kind, detail_id, max(run_id) FROM results WHERE kind IS NOT NULL GROUP BY case_id
) AS last JOIN cases ON id = case_id"""


def reclassify_stored_failures(connection: sqlite3.Connection) -> None:
    used = " UNION ".join(f"SELECT detail_id FROM {table} WHERE {_MISTAKEN}" for table in ("results", "attempts"))
    messages = connection.execute(f"SELECT id, message FROM details WHERE id IN ({used})")
    if of_driver := {key for key, message in messages if classify(message) == "driver_error"}:
        _widen_known_issues(connection, of_driver)
        for table in ("results", "attempts"):
            connection.execute(
                f"""UPDATE {table} SET kind = 'driver_error'
                WHERE {_MISTAKEN} AND detail_id IN (SELECT value FROM json_each(?))""",
                [json.dumps(sorted(of_driver))],
            )


def _widen_known_issues(connection: sqlite3.Connection, of_driver: set[int]) -> None:
    """An issue that covered such a failure still does. Its hash stays, by which a merge knows it."""
    rows = connection.execute("SELECT id, pattern, ways FROM known_issues").fetchall()
    index = KnownIndex(KnownIssue(pattern, "", tuple(json.loads(ways)), id=key) for key, pattern, ways in rows)
    for name, sample, kind, detail_id in connection.execute(_LAST_FAILURES).fetchall():
        for issue in index.naming(Case(name).with_sample(sample)) if detail_id in of_driver else ():
            if kind in issue.symptoms:
                ways = json.dumps(sorted({*issue.symptoms, "driver_error"}))
                connection.execute("UPDATE known_issues SET ways = ? WHERE id = ?", [ways, issue.id])
