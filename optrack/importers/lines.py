"""A log's lines, without what CI, terminals and Markdown put around them."""

import re
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile
from typing import IO

from optrack.importers import limits
from optrack.model.text import printable

#: CTest's number of the test, before each line of its output.
_NUMBER = r"\d{1,6}:(?: |$)"
_LABEL = re.compile(_NUMBER)
_FIRST_WORDS = "Test command: "
_ENDED = re.compile(r" *(?:\d+/\d+ )?Test +#(\d+): ")
_MOST_AT_ONCE = 512
_IN_MEMORY = 1 << 16
_TIME = r"\d\d:\d\d:\d\d(?:[.,]\d{1,9})?"
STAMP = rf"\d{{4}}-\d\d-\d\d[T ]{_TIME}(?:Z|[-+]\d\d:?\d\d)?"
#: Nix's package, BuildKit's step and seconds, and Compose's service.
_JOB = r"[A-Za-z][\w.+-]{0,100}(?:(?<!-)>|(?:(?<=[-_]\d) |(?<=\w\w)  ) {0,40}\|)|#\d{1,4} \d{1,6}\.\d{1,3}"
#: Starts with the newline, not ^, which lets the search skip from line to line.
_PREFIX = re.compile(
    r"\n(?=[ >\d\[#\ufeff\ufffd]|[^\t\n>|]{1,200}[\t>|])[\ufeff\ufffd]{0,20}(?: {0,8}> ?){0,8}"
    # Buildkite's time stamp is an escape sequence of its own.
    r"(?:_bk;t=\d{1,20}\ufffd)?"
    rf"(?:(?:{_JOB})(?: |(?=\n)))?"
    # `gh run view --log` names the job and the step before each time stamp.
    rf"(?:(?:[^\t\n]{{1,200}}\t[^\t\n]{{1,200}}\t\ufeff?)?(?:{STAMP}|{_TIME}|\[(?:{STAMP}|{_TIME})\])(?:[ \t]|(?=\n)))?"
    # GitLab names the stream after each time stamp.
    r"(?:(?<=Z )\d\d[OE](?:[ +]|(?=\n)))?"
    rf"(?:(?:{_JOB})(?: |(?=\n)))?"
    rf"(?P<label>{_NUMBER})?"
    r"(?:##\[(?:error|warning)\])?",
    re.M,
)
_CHUNK = 1 << 20
_HALF = limits.LINE // 2
_WORD = 2_000


class _RunningTests:
    """Under `ctest -V -j` the lines of several tests take turns, so each one's are held until it has ended."""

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


def _ends(line: str) -> str:
    """A status can follow megabytes of driver output on its test's line."""
    if len(line) <= limits.LINE:
        return line
    # Cut between words where there are any: half a secret is not recognised as one.
    end, start = line.rfind(" ", _HALF - _WORD, _HALF), line.find(" ", -_HALF, _WORD - _HALF)
    return f"{line[: end if end > 0 else _HALF]} […] {line[start + 1 if start > 0 else -_HALF :]}"


def clean_lines(stream: IO[str]) -> Iterator[str]:
    held, ctest = "", _RunningTests()
    while True:
        chunk = stream.read(_CHUNK)
        whole, newline, held = (held + (chunk or "\n")).rpartition("\n")
        held = _ends(held)
        if newline:
            if "\x1b" in whole or "\0" in whole:
                whole = printable(whole.replace("\0", ""))
            labelled = ctest.speak_in(whole)
            # Text that was copied from a web page has no-break spaces.
            text = _PREFIX.sub("\n\\g<label>" if labelled else "\n", f"\n{whole}\n".replace("\xa0", " "))
            lines = text.split("\n")[1:-1]
            if max(map(len, lines)) > limits.LINE:
                lines = list(map(_ends, lines))
            yield from ctest.in_order(lines) if labelled else lines
        if not chunk:
            yield from ctest.cut_short()
            return
