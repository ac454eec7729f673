"""Decides, for every reader, whether a test crashed or ran out of time. Runners report both as plain failures."""

import re

from optrack.importers.texts import Text, short_line
from optrack.model.failures import explain_lit_failure
from optrack.model.results import Outcome

#: Cheap to look for in every line, unlike the patterns that then decide.
_HINTS = (
    *("ault", "atal", "bort", "dumped", "Bus e", "llegal", "Killed", "exit code", "Timeout", "Command took"),
    *("returning 124", " signal", "terminate called", "point exception", "free(", "corrupt", "GPU Hang"),
    *("alloc(): ", "_chunk(): ", "smashing"),
)
_TIMEOUT = re.compile(
    r"Command took >\d+min, re|\+{3} Timeout \+{3}|Timeout \(\d+:\d\d:\d\d\)!|returning 124\b|exit code:? 124\b"
)
_CRASH = re.compile(
    r"Fatal Python error|Windows fatal exception|Segmentation fault|core dumped|\b(?:Aborted|Killed)(?:$| {2})"
    r"|Bus error|Illegal instruction|Floating point exception|Abort was called at|Caught signal \d"
    r"|exit code:? (?:-(?:[4678]|9|11)|13[245679]|-?[13]\d{9})\b|Got exit code -[1-9]|failed! Received signal"
    # What the C++ library, malloc and ROCm say just before they abort.
    r"|terminate called (?:after|without|recursively)|double free or corruption|free\(\): (?:invalid|double free)"
    r"|corrupted (?:size vs|double-linked)|Memory access fault by GPU|aborting with error ?: HSA_STATUS|:GPU Hang"
    r"|\b(?:malloc|realloc|munmap_chunk)\(\): (?:invalid|unaligned|corrupted|unsorted|mismatching)"
    r"|stack smashing detected"
)
#: xdist names the test from pytest's rootdir, whatever the other lines start from.
WORKER_CRASHED = re.compile(r"[Ww]orker '?gw\d+'? crashed while running(?: ['\"](?P<test>.*)['\"])?")
#: The worker's next result is for the test that killed it.
WORKER_DOWN = re.compile(r"\[(?P<worker>gw\d+)\] node down: .*")
_MESSAGES: tuple[tuple[Outcome, re.Pattern[str]], ...] = (
    ("crash", WORKER_CRASHED),
    ("crash", re.compile(r".{0,200}running the test CRASHED with signal")),
    ("timeout", re.compile(r"Failed: Timeout [(>]")),
)


def death_in(line: str) -> tuple[Outcome, str] | None:
    """The outcome and the last words, if a line of output tells of a process that died or ran out of time."""
    if not any(map(line.__contains__, _HINTS)):
        return None
    if _TIMEOUT.search(line):
        return "timeout", short_line(line.strip("+ "))
    return ("crash", short_line(line)) if _CRASH.search(line) else None


def death_reported(*messages: str) -> Outcome | None:
    """By a runner that outlived the test. An exception that only quotes a child's last words is no death."""
    return next((outcome for outcome, words in _MESSAGES if any(map(words.match, messages))), None)


def lit_failure(output: str, timed_out: bool = False) -> tuple[Outcome, Text]:
    outcome, message = explain_lit_failure(output, timed_out)
    return outcome, Text(message, output=output)
