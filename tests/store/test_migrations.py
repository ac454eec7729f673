import re
import sqlite3
import subprocess
import sys
from contextlib import closing

from optrack.store import migrations
from optrack.store.database import FORMAT


def made_by(*makers):
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as connection:
        for make in makers:
            make(connection)
        return [re.sub(r"\d{4}-\d\d-\d\d [\d:.]+\+00:00", "now", statement) for statement in connection.iterdump()]


def test_a_new_database_is_what_sqlite_utils_would_make():
    assert len(migrations.STEPS) == FORMAT
    assert made_by(migrations.create) == made_by(migrations.upgrade) == made_by(migrations.create, migrations.upgrade)


def test_a_new_database_does_not_wait_for_sqlite_utils():
    code = """import pathlib, sys
from optrack.store.database import open_for_writing
print(open_for_writing(pathlib.Path("new.db")).value("PRAGMA user_version"), "sqlite_utils" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == [str(FORMAT), "False"]
