"""Changes a database whose disk has no room for SQLite's log, by way of a copy on another disk."""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from optrack.store.database import Db, DiskFull, StoreError, open_for_writing


@contextmanager
def edited_elsewhere(path: Path, announce: Callable[[str], None]) -> Iterator[Db]:
    """The edit must not make the file larger. This process must have no other connection to it."""
    path = path.resolve()
    log = Path(f"{path}-wal")
    with path.open("r+b") as file:
        try:
            # SQLite's own locks lie inside this one, so no other program can be using the file or start to.
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            raise StoreError(
                f"The disk of {path} is full, and another program has it open; stop that first."
            ) from error
        size = path.stat().st_size + (log.stat().st_size if log.exists() else 0)
        if shutil.disk_usage(tempfile.gettempdir()).free < 3 * size:
            raise DiskFull(
                f"The disk of {path} is full, and so is {tempfile.gettempdir()}. Set TMPDIR to a folder with"
                f" {3 * size / 1e6:,.0f} MB free on another disk. Nothing was changed."
            )
        folder = Path(tempfile.mkdtemp(prefix="optrack-prune-"))
        copy = folder / path.name
        try:
            with copy.open("wb") as target:
                shutil.copyfileobj(file, target)
            if log.exists():
                shutil.copyfile(log, f"{copy}-wal")
            with open_for_writing(copy) as db:
                yield db
            if copy.stat().st_size > size:
                raise DiskFull(f"The disk of {path} is full, and this would free nothing. Nothing was changed.")
        except BaseException:
            shutil.rmtree(folder)
            raise
        announce(f"The disk is full, so the file is rewritten in place. Should that be cut short, {copy} is whole.")
        for part in (log, Path(f"{path}-shm")):
            part.unlink(missing_ok=True)
        file.seek(0)
        with copy.open("rb") as source:
            shutil.copyfileobj(source, file)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())
        shutil.rmtree(folder)
