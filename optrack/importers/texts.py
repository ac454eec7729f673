"""Holds failure texts without letting memory grow with a log's size."""

import marshal
from collections import deque
from functools import lru_cache
from typing import IO, NamedTuple

from optrack.importers import limits
from optrack.model.secrets import mask, shell_secrets
from optrack.model.text import first_line


def short_line(text: str) -> str:
    """Masked before it is cut, since half a secret is not recognised as one."""
    return first_line(mask(text, shell_secrets()))


class Clip:
    """Text that arrives in pieces, of which the two ends are kept."""

    __slots__ = ("_dropped", "_head", "_room", "_tail", "_tail_size")

    def __init__(self) -> None:
        self._head: list[str] = []
        self._tail: deque[str] = deque()
        self._room, self._tail_size, self._dropped = limits.TEXT // 2, 0, False

    def add(self, piece: str) -> None:
        if self._room > 0:
            self._head.append(piece)
            self._room -= len(piece)
            return
        self._tail.append(piece)
        self._tail_size += len(piece)
        while self._tail_size > limits.TEXT // 2 and len(self._tail) > 1:
            self._tail_size -= len(self._tail.popleft())
            self._dropped = True

    def whole(self) -> str:
        return "".join([*self._head, "\n[…]\n" if self._dropped else "", *self._tail])

    def __str__(self) -> str:
        return self.whole().strip("\n")


class Text(NamedTuple):
    #: The runner's own short form: a JUnit attribute, the end of a summary line, a skip's reason.
    summary: str = ""
    traceback: str = ""
    output: str = ""

    def filled_from(self, other: "Text") -> "Text":
        """Two accounts of one failure. The other's summary wins only where it is this one's, and goes on."""
        summary = other.summary if other.summary.startswith(self.summary.removesuffix("...")) else self.summary
        return Text(summary, self.traceback or other.traceback, self.output or other.output)


class Texts:
    """Keeps texts in a temporary file, and gives a number for each; 0 is no text."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._end = 0
        # Thousands of tests are skipped for the same reason.
        self.put = lru_cache(maxsize=32)(self._put)
        self.get = lru_cache(maxsize=32)(self._get)
        self.put(Text())

    def _put(self, text: Text) -> int:
        if self._end and not any(text):
            return 0
        start = self._file.seek(self._end)
        self._end += self._file.write(marshal.dumps(tuple(text)))
        return start

    def _get(self, number: int) -> Text:
        self._file.seek(number)
        return Text(*marshal.load(self._file))
