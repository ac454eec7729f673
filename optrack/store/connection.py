"""One connection to a database, whose errors name their cause."""

import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

from optrack.model.errors import InputError, OptrackError

BUSY_SECONDS = 300
CAUSES = {
    "not a database": "it is not an SQLite file",
    "disk is full": "the disk is full; free some space, or use `optrack prune`",
    "disk I/O error": "the disk refused a write (full, over quota or failing); if it is full, use `optrack prune`",
    "readonly": "it is read-only",
    "unable to open": "it cannot be opened; check its folder and permissions",
    "malformed": "it is damaged",
    "locked": f"another program has kept it locked for {BUSY_SECONDS} s",
}
Parameters = Sequence[Any] | Mapping[str, Any]
T = TypeVar("T")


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
        self._remembered: dict[str, tuple[object, object]] = {}

    @contextmanager
    def _guard(self) -> Iterator[None]:
        with self._lock, explained(self.path):
            if self._closed:
                raise OptrackError(f"The database {self.path} has been closed.")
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
                self._remembered.clear()

    def remembered(self, name: str, read: Callable[[], T]) -> T:
        """Read again only once the database has changed."""
        with self._guard():
            state = self.version(), self._connection.total_changes
            if name not in self._remembered or self._remembered[name][0] != state:
                self._remembered[name] = state, read()
            return cast(T, self._remembered[name][1])

    def is_outdated_copy(self) -> bool:
        """No writer can reach the copy of a missing file or an older format, nor a read-only file's connection."""
        return self.copied_at is not None and self.copied_at != state_of(self.path)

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
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeEncodeError as error:
        raise InputError(f"{error.object[:200]!r} is not UTF-8 text.") from error
    except sqlite3.DatabaseError as error:
        for words, cause in CAUSES.items():
            if words in str(error):
                kind = DiskFull if words.startswith("disk") else StoreError
                raise kind(f"Cannot use the database {path}: {cause}.") from error
        raise


def state_of(path: Path) -> object:
    files = [stat for file in (path, Path(f"{path}-wal")) if file.exists() and (stat := file.stat()).st_size]
    return [(stat.st_size, stat.st_mtime_ns) for stat in files]
