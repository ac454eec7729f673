"""The format's history. A step is a file of SQL alone, so that nothing which changes later can change what it does.

Never edit a released step: add one, and freeze a dump in db/.
"""

import sqlite3
from collections.abc import Iterator
from pathlib import Path

from sqlite_utils import Database, Migrations

STEPS = {"format_1": "schema.sql", "format_2": "format_2.sql", "format_3": "format_3.sql"}


def _statements(script: str) -> Iterator[str]:
    statement = ""
    for line in script.splitlines(keepends=True):
        statement += line
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _run_script(name: str, tables: Database) -> None:
    # `executescript` would commit, and a migration has to be all or nothing.
    for statement in _statements(Path(__file__).with_name(name).read_text(encoding="utf-8")):
        tables.execute(statement)


def migrate(connection: sqlite3.Connection) -> Database:
    """Takes the steps that the database lacks, and returns its tables."""
    migrations, tables = Migrations("optrack"), Database(connection, execute_plugins=False)
    for name, script in STEPS.items():
        migrations(name=name)(lambda tables, script=script: _run_script(script, tables))
    migrations.apply(tables)
    return tables
