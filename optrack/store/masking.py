"""Masks the secrets that a database of format 1 may hold, so that its ids and baselines match today's."""

import json
import sqlite3
import zlib
from collections.abc import Callable
from typing import Any

from optrack.model.parameters import id_secrets, mask_test_id, parameter_secrets, shown_parameters
from optrack.model.secrets import mask, mask_arguments, mask_values
from optrack.model.text import digest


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
        ("known_issues", "pattern", case, "1"),
        ("details", "message", text, "1"),
        ("phrases", "text", text, "1"),
        ("texts", "content", _compressed(text), "hash IN (SELECT log_hash FROM details)"),
    ]


def mask_stored_secrets(connection: sqlite3.Connection) -> None:
    # Or the old text would stay in the file's free pages.
    connection.execute("PRAGMA secure_delete = ON")
    for table, column, change, where in _changes(connection):
        rows = connection.execute(f"SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL AND {where}")
        changed = [(new, key) for key, old in rows if (new := change(old)) != old]
        connection.executemany(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", changed)
        if table == "phrases":
            # A cause is found by its hash, and the same failure next week has to find this one.
            hashes = [(digest(repr([text])), key) for text, key in changed]
            connection.executemany("UPDATE OR IGNORE phrases SET hash = ? WHERE id = ?", hashes)
