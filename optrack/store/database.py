"""Opens the database, refusing any file that is not ours to use."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

from optrack.store.connection import BUSY_SECONDS, CAUSES, explained, state_of
from optrack.store.connection import Db as Db
from optrack.store.connection import DiskFull as DiskFull
from optrack.store.connection import StoreError as StoreError

FORMAT = 3
APPLICATION_ID = int.from_bytes(b"optk", "big")


def _connect(target: str) -> sqlite3.Connection:
    return sqlite3.connect(target, uri=True, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)


def _is_writable(path: Path) -> bool:
    # The mode counts too: root may write anything, but a file marked read-only is meant to stay as it is.
    return all(os.access(part, os.W_OK) and part.stat().st_mode & 0o222 for part in (path, path.parent))


def _format_of(path: Path, connection: sqlite3.Connection) -> int:
    """0 for an empty file."""
    application, version, tables = connection.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if application != APPLICATION_ID and (application or version or tables):
        raise StoreError(f"{path} is some other program's database; choose another file with --db.")
    if version > FORMAT:
        raise StoreError(f"{path} has format {version}, and this optrack reads up to {FORMAT}; upgrade optrack.")
    return int(version)


def _migrated(path: Path, connection: sqlite3.Connection) -> Db:
    # Only a new or an older database has to wait for the steps and all that they import.
    from optrack.store.carrying_over import carry_over
    from optrack.store.migrations import migrate
    from optrack.store.restating import restate

    db = Db(path, connection)
    with db.transaction():
        if (found := _format_of(path, connection)) < FORMAT:
            # Or a secret that is masked now would stay in the file's free pages.
            db.execute("PRAGMA secure_delete = ON")
            tables = migrate(connection)
            if found == 1:
                restate(connection)
            carry_over(db, tables)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {FORMAT}")
    return db


def private_copy(path: Path) -> Db:
    """The database in today's format, in a temporary file that goes when it is closed."""
    copy, state = _connect(""), state_of(path)
    if path.exists():
        with closing(_connect_for_reading(path, keep_log=True)) as source, explained(path):
            source.backup(copy)
    db = _migrated(path, copy)
    db.copied_at = state
    return db


def open_source(path: Path) -> Db:
    """A checked snapshot of a database to merge from."""
    if not path.exists():
        raise StoreError(f"There is no database {path}.")
    if not path.stat().st_size:
        raise StoreError(f"{path} is an empty file, not a database.")
    copy = private_copy(path)
    if copy.value("PRAGMA quick_check(1)") != "ok":
        raise StoreError(f"Cannot use the database {path}: it is damaged.")
    return copy


def _connect_for_reading(path: Path, keep_log: bool = False) -> sqlite3.Connection:
    path = path.resolve()
    if not path.is_file():
        raise StoreError(f"The database {path} is {'a folder' if path.is_dir() else 'a device or a pipe'}, not a file.")
    if path.stat().st_size == 1:
        # SQLite would take a single byte for an empty database, and write over it.
        raise StoreError(f"Cannot use the database {path}: {CAUSES['not a database']}.")
    try:
        return _connect_beside_writers(path, keep_log)
    except DiskFull:
        # There is no room for the index that connections share, so there is no writer either.
        if Path(f"{path}-wal").exists() and Path(f"{path}-wal").stat().st_size:
            return _connect_if_ours(path, "ro&vfs=unix-none", alone=True)
        return _connect_if_ours(path, "ro&immutable=1")


def _connect_beside_writers(path: Path, keep_log: bool) -> sqlite3.Connection:
    # A read-write connection that is the last to close moves the -wal log into the file and removes it; a read-only
    # one would leave a new log behind. With no writer's log present, an unwritable file cannot change under us.
    if Path(f"{path}-wal").exists():
        # Only once the file has proved to be ours may its log be moved into it.
        connection = _connect_if_ours(path, "ro")
        if keep_log or not _is_writable(path):
            return connection
        connection.close()
    return _connect_if_ours(path, "rw" if _is_writable(path) else "ro&immutable=1")


def _connect_if_ours(path: Path, mode: str, alone: bool = False) -> sqlite3.Connection:
    with explained(path):
        connection = _connect(f"{path.as_uri()}?mode={mode}")
        try:
            if alone:
                # SQLite then keeps the log's index in memory; with the unix-none file system, it locks nobody out.
                connection.execute("PRAGMA locking_mode = EXCLUSIVE")
            connection.execute("PRAGMA query_only = ON")
            _format_of(path, connection)
        except Exception:
            connection.close()
            raise
    return connection


def open_for_reading(path: Path) -> Db:
    """Creates and changes nothing: a missing file reads as an empty database."""
    if path.exists():
        # Such a file is opened as immutable, so SQLite will not see what its owner writes later.
        unchanging = None if _is_writable(path) or Path(f"{path}-wal").exists() else state_of(path)
        connection = _connect_for_reading(path)
        if _format_of(path, connection) == FORMAT:
            db = Db(path, connection)
            db.copied_at = unchanging
            return db
        connection.close()
    return private_copy(path)


def check_writable(path: Path) -> None:
    """Raises what `open_for_writing` would, without creating anything."""
    path = path.resolve()
    if path.exists():
        _connect_for_reading(path).close()
        if not _is_writable(path):
            raise StoreError(f"Cannot use the database {path}: it or its folder is read-only.")
        return
    folder = next(parent for parent in path.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise StoreError(f"Cannot create the database {path}: {folder} is not a writable folder.")


def open_for_writing(path: Path) -> Db:
    check_writable(path)
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with explained(path):
        connection = _connect(path.as_uri())
        try:
            _switch_to_wal(connection)
            # FULL syncs the log at each commit, so that a power cut loses no finished result.
            connection.execute("PRAGMA synchronous = FULL")
            return Db(path, connection) if _format_of(path, connection) == FORMAT else _migrated(path, connection)
        except BaseException:
            connection.close()
            raise


def _switch_to_wal(connection: sqlite3.Connection) -> None:
    # SQLite does not wait for the lock here, and two first runs can start together.
    deadline = time.monotonic() + BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
