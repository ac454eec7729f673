"""Sorts the lines of `ctest -V` by test, since under -j those of several tests take turns."""

import re
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import IO

#: The number of the test, before each line of its output.
LABEL = r"\d{1,6}:(?: |$)"
_LABEL = re.compile(LABEL)
_FIRST_WORDS = "Test command: "
_ENDED = re.compile(r" *(?:\d+/\d+ )?Test +#(\d+): ")
_MOST_AT_ONCE = 512
_IN_MEMORY = 1 << 16


class RunningTests:
    """Holds each test's output until the test has ended."""

    def __init__(self) -> None:
        self._outputs: dict[str, IO[str]] = {}

    def speak_in(self, text: str) -> bool:
        return bool(self._outputs) or _FIRST_WORDS in text

    def in_order(self, lines: Iterable[str]) -> Iterator[str]:
        """Without their labels."""
        for line in lines:
            if label := _LABEL.match(line):
                number, line = label[0].rstrip(": "), line[label.end() :]
                if line.startswith(_FIRST_WORDS) and len(self._outputs) < _MOST_AT_ONCE:
                    yield from self._release(number)
                    self._outputs[number] = SpooledTemporaryFile(_IN_MEMORY, "w+", encoding="utf-8")  # noqa: SIM115
                if number in self._outputs:
                    self._outputs[number].write(f"{line}\n")
                    continue
            elif ended := _ENDED.match(line):
                yield from self._release(ended[1])
            yield line

    def cut_short(self) -> Iterator[str]:
        """The output of those that never ended."""
        for number in list(self._outputs):
            yield from self._release(number)

    def _release(self, number: str) -> Iterator[str]:
        if number in self._outputs:
            with self._outputs.pop(number) as output:
                output.seek(0)
                yield from (line[:-1] for line in output)
