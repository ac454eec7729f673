"""Opens the database, refusing any file that is not ours to use."""

import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from optrack.model.errors import InputError, OptrackError

FORMAT = 2
APPLICATION_ID = int.from_bytes(b"optk", "big")
_BUSY_SECONDS = 300
_CAUSES = {
    "not a database": "it is not an SQLite file",
    "disk is full": "the disk is full; free some space, or use `optrack prune`",
    "disk I/O error": "the disk refused a write (full, over quota or failing); if it is full, use `optrack prune`",
    "readonly": "it is read-only",
    "unable to open": "it cannot be opened; check its folder and permissions",
    "malformed": "it is damaged",
    "locked": f"another program has kept it locked for {_BUSY_SECONDS} s",
}
Parameters = Sequence[Any] | Mapping[str, Any]


class StoreError(InputError):
    pass


class DiskFull(StoreError):
    """SQLite reports some writes to a full disk as I/O errors, so this may also be a failing one."""


class Db:
    """One connection that threads may share."""

    def __init__(self, path: Path, connection: sqlite3.Connection) -> None:
        self.path = path
        #: For a private copy or a read-only file: the state that the file had when it was opened.
        self.copied_at: object = None
        self._connection = connection
        self._lock = threading.RLock()
        self._closed = False

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock, _explained(self.path):
            if self._closed:
                raise OptrackError(
                    f"The database {self.path} has been closed. A Review reads it as it goes, so use the Review"
                    " before `close`, `prune` or the end of the `with` block, or call `compare` again."
                )
            yield

    def rows(self, sql: str, parameters: Parameters = ()) -> list[Any]:
        with self._guard():
            return self._connection.execute(sql, parameters).fetchall()

    def value(self, sql: str, parameters: Parameters = ()) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(sql, parameters)
        return rows[0][0] if rows else None

    def execute(self, sql: str, parameters: Parameters = ()) -> sqlite3.Cursor:
        with self._guard():
            return self._connection.execute(sql, parameters)

    def execute_many(self, sql: str, rows: Sequence[Parameters]) -> None:
        with self._guard():
            self._connection.executemany(sql, rows)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing; an inner one joins the outer."""
        with self._guard():
            if self._connection.in_transaction:
                yield
                return
            # IMMEDIATE waits for other writers; a deferred transaction would fail halfway instead.
            self._connection.execute("BEGIN IMMEDIATE")
            try:
                yield
                self._connection.execute("COMMIT")
            finally:
                self._connection.rollback()

    def is_outdated_copy(self) -> bool:
        """No writer can reach the copy of a missing file or an older format, nor a read-only file's connection."""
        return self.copied_at is not None and self.copied_at != _state_of(self.path)

    def version(self) -> int:
        """Changes whenever another connection commits."""
        return int(self.value("PRAGMA data_version"))

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._connection.close()

    def __enter__(self) -> "Db":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object[:200]!r} is not UTF-8 text.") from error
    except sqlite3.DatabaseError as error:
        for words, cause in _CAUSES.items():
            if words in str(error):
                kind = DiskFull if words.startswith("disk") else StoreError
                raise kind(f"Cannot use the database {path}: {cause}.") from error
        raise


def _state_of(path: Path) -> object:
    files = [stat for file in (path, Path(f"{path}-wal")) if file.exists() and (stat := file.stat()).st_size]
    return [(stat.st_size, stat.st_mtime_ns) for stat in files]


def _connect(target: str) -> sqlite3.Connection:
    return sqlite3.connect(target, uri=True, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False)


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
    from optrack.store.migrations import migrate

    db = Db(path, connection)
    with db.transaction():
        if _format_of(path, connection) < FORMAT:
            migrate(connection)
            db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
            db.execute(f"PRAGMA user_version = {FORMAT}")
    return db


def private_copy(path: Path) -> Db:
    """The database in today's format, in a temporary file that goes when it is closed."""
    copy, state = _connect(""), _state_of(path)
    if path.exists():
        with closing(_connect_for_reading(path, keep_log=True)) as source, _explained(path):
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
        raise StoreError(f"Cannot use the database {path}: {_CAUSES['not a database']}.")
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
    with _explained(path):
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
        unchanging = None if _is_writable(path) or Path(f"{path}-wal").exists() else _state_of(path)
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
    with _explained(path):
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
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if "locked" not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(0.05)
