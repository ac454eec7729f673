"""Restates what format 1 stored by today's rules, so that its ids and its failures match today's.

It is no migration: it runs after the last of those, on today's format.
"""

import json
import sqlite3
import zlib
from collections.abc import Callable
from typing import Any

from optrack.backends.failure_kinds import classify
from optrack.model.cases import Case
from optrack.model.known import KnownIndex, KnownIssue
from optrack.model.parameters import id_secrets, mask_test_id, parameter_secrets, shown_parameters
from optrack.model.secrets import mask, mask_arguments, mask_values
from optrack.model.text import digest

#: Format 1 knew fewer of the GPU runtimes' errors, and took them for these.
_MISTAKEN = "kind IN ('exception', 'compile_error')"
_LAST_FAILURES = """SELECT name, last.sample, kind, detail_id FROM (
    SELECT case_id, sample, kind, detail_id, max(run_id) FROM results WHERE kind IS NOT NULL GROUP BY case_id
) AS last JOIN cases ON id = case_id"""


def _in_json(change: Callable[[Any], Any]) -> Callable[[str], str]:
    return lambda text: text if (changed := change(json.loads(text))) == json.loads(text) else json.dumps(changed)


def _compressed(change: Callable[[str], str]) -> Callable[[bytes], bytes]:
    def apply(content: bytes) -> bytes:
        text = zlib.decompress(content).decode()
        return content if (changed := change(text)) == text else zlib.compress(changed.encode())

    return apply


def _options(options: dict[str, Any]) -> dict[str, Any]:
    return {**options, "args": mask_arguments(options["args"])} if "args" in options else options


def _changes(connection: sqlite3.Connection) -> list[tuple[str, str, Callable[[Any], Any], str]]:
    """Table, column, what to do to it, and in which rows."""
    rows = connection.execute("SELECT name, params FROM cases WHERE params IS NOT NULL")
    parameters = {name: json.loads(params) for name, params in rows}
    secrets = frozenset(secret for own in parameters.values() for secret in parameter_secrets(own))

    def case(name: str) -> str:
        return mask_test_id(name, (), id_secrets(parameters.get(name, {})))

    def text(said: str) -> str:
        return mask(said, secrets)

    def selection(asked: dict[str, Any]) -> dict[str, Any]:
        patterns = (
            " ".join(mask_arguments(p.split(" "))) if p.startswith("-- ") else case(p) for p in asked["patterns"]
        )
        return {**asked, "patterns": list(patterns)}

    return [
        ("runs", "env", _in_json(mask_values), "1"),
        ("runs", "selection", _in_json(selection), "1"),
        ("runs", "options", _in_json(_options), "1"),
        ("runs", "warnings", _in_json(lambda warnings: list(map(text, warnings))), "1"),
        ("runs", "stopped", text, "1"),
        ("cases", "name", case, "op IS NULL"),
        ("cases", "params", _in_json(lambda own: shown_parameters(own, secrets)), "1"),
        ("case_lists", "names", _compressed(_in_json(lambda names: list(map(case, names)))), "1"),
        ("earlier_known_issues", "pattern", case, "1"),
        ("details", "message", text, "1"),
        ("phrases", "text", text, "1"),
        ("texts", "content", _compressed(text), "hash IN (SELECT log_hash FROM details)"),
    ]


def _mask_secrets(connection: sqlite3.Connection) -> None:
    for table, column, change, where in _changes(connection):
        rows = connection.execute(f"SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL AND {where}")
        changed = [(new, key) for key, old in rows if (new := change(old)) != old]
        connection.executemany(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", changed)
        if table == "phrases":
            # A cause is found by its hash, and the same failure next week has to find this one.
            hashes = [(digest(repr([text])), key) for text, key in changed]
            connection.executemany("UPDATE OR IGNORE phrases SET hash = ? WHERE id = ?", hashes)


def _reclassify_failures(connection: sqlite3.Connection) -> None:
    """Or a failure that format 1 did not recognise would seem to fail in a new way."""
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
    rows = connection.execute("SELECT id, pattern, ways FROM earlier_known_issues").fetchall()
    index = KnownIndex(KnownIssue(pattern, "", tuple(json.loads(ways)), id=key) for key, pattern, ways in rows)
    for name, sample, kind, detail_id in connection.execute(_LAST_FAILURES).fetchall():
        for issue in index.naming(Case(name).with_sample(sample)) if detail_id in of_driver else ():
            if kind in issue.symptoms:
                ways = json.dumps(sorted({*issue.symptoms, "driver_error"}))
                connection.execute("UPDATE earlier_known_issues SET ways = ? WHERE id = ?", [ways, issue.id])


def restate(connection: sqlite3.Connection) -> None:
    _mask_secrets(connection)
    _reclassify_failures(connection)
