"""The format's history. Never edit a released step or schema.sql: add a step, and freeze a dump in db/."""

import sqlite3
from collections.abc import Iterator
from importlib.resources import files

from sqlite_utils import Database, Migrations

from optrack.store.masking import mask_stored_secrets
from optrack.store.reclassifying import reclassify_stored_failures

migrations = Migrations("optrack")


def _statements(script: str) -> Iterator[str]:
    # `executescript` would commit, and a migration has to be all or nothing.
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _run_script(db: Database, name: str) -> None:
    for statement in _statements(files("optrack.store").joinpath(name).read_text(encoding="utf-8")):
        db.execute(statement)


@migrations()
def format_1(db: Database) -> None:
    _run_script(db, "schema.sql")


@migrations()
def format_2(db: Database) -> None:
    _run_script(db, "format_2.sql")
    mask_stored_secrets(db.conn)
    reclassify_stored_failures(db.conn)


def migrate(connection: sqlite3.Connection) -> None:
    migrations.apply(Database(connection, execute_plugins=False))
