"""Masks the secrets that a database of format 1 may hold, so that its ids and baselines match today's."""

import json
import sqlite3
import zlib
from collections.abc import Callable
from typing import Any

from optrack.model.secrets import mask, mask_arguments, mask_id, mask_values
from optrack.model.text import digest


def _in_json(change: Callable[[Any], Any]) -> Callable[[str], str]:
    return lambda text: text if (changed := change(json.loads(text))) == json.loads(text) else json.dumps(changed)


def _compressed(change: Callable[[str], str]) -> Callable[[bytes], bytes]:
    def apply(content: bytes) -> bytes:
        text = zlib.decompress(content).decode()
        return content if (changed := change(text)) == text else zlib.compress(changed.encode())

    return apply


def _selection(selection: dict[str, Any]) -> dict[str, Any]:
    def masked(pattern: str) -> str:
        return " ".join(mask_arguments(pattern.split(" "))) if pattern.startswith("-- ") else mask_id(pattern)

    return {**selection, "patterns": list(map(masked, selection["patterns"]))}


def _options(options: dict[str, Any]) -> dict[str, Any]:
    return {**options, "args": mask_arguments(options["args"])} if "args" in options else options


_COLUMNS: list[tuple[str, str, Callable[[Any], Any], str]] = [
    ("runs", "env", _in_json(mask_values), "1"),
    ("runs", "selection", _in_json(_selection), "1"),
    ("runs", "options", _in_json(_options), "1"),
    ("runs", "warnings", _in_json(lambda warnings: list(map(mask, warnings))), "1"),
    ("runs", "stopped", mask, "1"),
    ("cases", "name", mask_id, "op IS NULL"),
    ("cases", "params", _in_json(lambda params: {name: mask_id(value) for name, value in params.items()}), "1"),
    ("case_lists", "names", _compressed(_in_json(lambda names: list(map(mask_id, names)))), "1"),
    ("known_issues", "pattern", mask_id, "1"),
    ("details", "message", mask, "1"),
    ("phrases", "text", mask, "1"),
    ("texts", "content", _compressed(mask), "hash IN (SELECT log_hash FROM details)"),
]


def mask_stored_secrets(connection: sqlite3.Connection) -> None:
    # Or the old text would stay in the file's free pages.
    connection.execute("PRAGMA secure_delete = ON")
    for table, column, change, where in _COLUMNS:
        rows = connection.execute(f"SELECT rowid, {column} FROM {table} WHERE {column} IS NOT NULL AND {where}")
        changed = [(new, key) for key, old in rows if (new := change(old)) != old]
        connection.executemany(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", changed)
        if table == "phrases":
            # A cause is found by its hash, and the same failure next week has to find this one.
            hashes = [(digest(repr([text])), key) for text, key in changed]
            connection.executemany("UPDATE OR IGNORE phrases SET hash = ? WHERE id = ?", hashes)
