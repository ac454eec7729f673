"""Makes the slots' writes on one thread. Those that are waiting share a transaction, and so one sync of the disk."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from optrack.store.database import Db

_Written = TypeVar("_Written")


class Writer:
    """Writes are made in the order in which they came, and none is made after one has failed."""

    def __init__(self, db: Db) -> None:
        self._db, self._thread = db, ThreadPoolExecutor(1)
        self._waiting: deque[tuple[Callable[[], Any], Callable[[Any], object]]] = deque()
        #: The first that a write or a `then` has raised.
        self.error: BaseException | None = None
        self._failed = False

    def submit(
        self, write: Callable[[], _Written], then: Callable[[_Written], object] = lambda written: None
    ) -> Future[None]:
        """`then` is called once the write is on the disk, and the future is done after that."""
        self._waiting.append((write, then))
        return self._thread.submit(self._commit)

    def flush(self) -> None:
        self._thread.submit(self._commit).result()
        if self.error:
            raise self.error

    def _commit(self) -> None:
        if self._failed and self.error:
            raise self.error
        if not (taken := [self._waiting.popleft() for _ in range(len(self._waiting))]):
            return
        try:
            with self._db.transaction():
                made = [(then, write()) for write, then in taken]
        except BaseException as error:
            self.error, self._failed = self.error or error, True
            raise
        for then, written in made:
            try:
                then(written)
            except BaseException as error:
                # A closed pipe stops the run, but its last results and its journal must still be written.
                self.error = self.error or error

    def close(self) -> None:
        """What was submitted is still written."""
        self._thread.shutdown()
