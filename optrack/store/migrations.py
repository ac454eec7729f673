"""The format's history. Never edit a released step or schema.sql: add a step, and freeze a dump in db/."""

import sqlite3
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path

from optrack.store.masking import mask_stored_secrets
from optrack.store.reclassifying import reclassify_stored_failures

_SET = "optrack"
#: Where sqlite-utils notes the steps that were taken, to the letter as it makes it.
_STEPS_TAKEN = """CREATE TABLE "_sqlite_migrations" (
   "id" INTEGER PRIMARY KEY,
   "migration_set" TEXT,
   "name" TEXT,
   "applied_at" TEXT
);
CREATE UNIQUE INDEX "idx__sqlite_migrations_migration_set_name"
    ON "_sqlite_migrations" ("migration_set", "name");
"""


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit, and a migration has to be all or nothing.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _run_script(connection: sqlite3.Connection, name: str) -> None:
    for statement in _statements(Path(__file__).with_name(name).read_text(encoding="utf-8")):
        connection.execute(statement)


def format_1(connection: sqlite3.Connection) -> None:
    _run_script(connection, "schema.sql")


def format_2(connection: sqlite3.Connection) -> None:
    _run_script(connection, "format_2.sql")
    mask_stored_secrets(connection)
    reclassify_stored_failures(connection)


def format_3(connection: sqlite3.Connection) -> None:
    # Or a secret in a known issue, which is masked as it is carried over, would stay in the file's free pages.
    connection.execute("PRAGMA secure_delete = ON")
    _run_script(connection, "format_3.sql")


STEPS = (format_1, format_2, format_3)


def create(connection: sqlite3.Connection) -> None:
    """What `upgrade` makes of an empty database, without the wait for sqlite-utils, which imports pandas and numpy."""
    for statement in _statements(_STEPS_TAKEN):
        connection.execute(statement)
    for step in STEPS:
        step(connection)
        taken = _SET, step.__name__, str(datetime.now(timezone.utc))
        connection.execute("INSERT INTO _sqlite_migrations VALUES (NULL, ?, ?, ?)", taken)


def upgrade(connection: sqlite3.Connection) -> None:
    from sqlite_utils import Database, Migrations

    migrations = Migrations(_SET)
    for step in STEPS:
        migrations(name=step.__name__)(lambda db, step=step: step(db.conn))
    migrations.apply(Database(connection, execute_plugins=False))


def migrate(connection: sqlite3.Connection) -> None:
    if connection.execute("SELECT 1 FROM sqlite_master").fetchall():
        upgrade(connection)
    else:
        create(connection)
