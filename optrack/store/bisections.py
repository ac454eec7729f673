"""Searches that are under way."""

import json
from typing import Any

from optrack.store.database import Db


def load(db: Db, key: str) -> dict[str, Any]:
    return dict(json.loads(db.value("SELECT state FROM bisections WHERE key = ?", [key]) or "{}"))


def save(db: Db, key: str, state: dict[str, Any]) -> None:
    db.execute("INSERT OR REPLACE INTO bisections VALUES (?, ?)", [key, json.dumps(state)])


def forget(db: Db, key: str) -> None:
    db.execute("DELETE FROM bisections WHERE key = ?", [key])
