"""What the single lines of pytest's output say, with xdist's and PyTorch's additions."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from optrack.importers.deaths import WORKER_CRASHED
from optrack.importers.messages import EXCEPTION
from optrack.importers.names import clean_path, split_node_id
from optrack.model.results import Outcome

OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("FAILED", "ERROR", "RERUN", "SUBFAIL", "SUBFAILED"), "fail"),
    **{"PASSED": "pass", "SKIPPED": "skip", "XFAIL": "xfail", "XPASS": "xpass"},
}
WORD = "PASSED|FAILED|ERROR|SKIPPED|XFAIL|XPASS|RERUN"
_SECONDS = r"(?: \[(?P<seconds>\d{1,9}\.\d{1,9})s\])?"
#: PyTorch prints a rerun as `('RERUN', {'yellow': True})`.
_STATUS = rf"(?:\(')?(?P<word>{WORD})(?:', \{{[^}}]{{0,40}}\}}\))?{_SECONDS}"
_AFTER = r"(?: \((?P<reason>.{0,500}?)\))?(?P<progress> {1,400}(?:\[[ \d/%]{3,20}\]|[\d.]{1,9}[mu]?s))?"
_WHOLE = re.compile(_STATUS + _AFTER)
_ENDING = re.compile(rf"(?<![A-Z_]){_STATUS}{_AFTER}$")
_LEADING = re.compile(_STATUS)
_ANY_WORD = re.compile(WORD)
_REPORTED = re.compile(
    r"(?:\[?(?P<worker>gw\d+)\] +(?:[\d.]+[mu]?s +)?)?(?P<progress>\[[ \d/%]{2,20}\] +)?"
    rf"(?:{_STATUS}|(?:[(\[].{{0,200}}?[)\]] )?SUBFAIL(?:ED)?(?:[(\[].{{0,200}}?[)\]])?) +"
)
#: Before a message. Editors turn it into a longer one.
_DASH = re.compile(" +[-\u2013\u2014] +")
_LEADING_SECONDS = re.compile(r"\[(\d{1,9}\.\d{1,9})s\] +")
#: An exception with another ending, such as `TimeoutExpired`. A name alone could be a remark, such as `GitHub`.
_CLASS = r"(?:\w{1,50}\.){0,9}(?:[A-Z][a-z]{1,30}){2,9}: |StopIteration$"
#: pytest cuts a message to the terminal's width, even within the exception's name.
_ERROR = re.compile(rf"{_DASH.pattern}(?={EXCEPTION}|{_CLASS}|assert |[\w.]{{1,200}}\.\.\.$|{WORKER_CRASHED.pattern})")
_DEFINED_IN = re.compile(r" <- \S+")
_COUNT = re.compile(r"(\d{1,9}) (failed|passed|skipped|deselected|xfailed|xpassed|error)")
TOTALS = re.compile(
    r"(?:=+ )?(?:\d+ (?:failed|passed|skipped|deselected|xfailed|xpassed|errors?|warnings?|rerun|subtests|tests? coll)"
    r"|no tests ran).{0,300}? in \d[\d.]* ?s"
)
#: Of a failure's section. It leaves out the test's file.
TITLE = re.compile(
    r"_+ (?P<title>ERROR collecting \S.*\.py|\S+\.py"
    r"|(?:ERROR at \w+ of )?(?:\w+\.){0,20}[Tt]est\w*(?:\[.*\]| [(\[].*)?) _+"
)
_PARTS = re.compile(r"(?:ERROR at (\w+) of )?([\w.]+)(\[.*\])?")


class Status(NamedTuple):
    outcome: Outcome
    seconds: float
    #: A skip's reason, or the start of a failure's message.
    reason: str
    #: The text was the status and nothing else.
    alone: bool = True
    #: pytest's progress figure follows, which no test would print.
    counted: bool = False


def find_status(text: str) -> Status | None:
    """In what follows a test's id. Output without a newline can stick to either side of it."""
    if not _ANY_WORD.search(text):
        return None
    whole = _WHOLE.fullmatch(text)
    match = whole or _ENDING.search(text, max(0, len(text) - 1000)) or _LEADING.match(text)
    if not match:
        return None
    parts = match.groupdict()
    outcome, seconds = OUTCOMES[match["word"]], float(match["seconds"] or 0)
    return Status(outcome, seconds, parts.get("reason") or "", whole is not None, bool(parts.get("progress")))


def parse_start(line: str) -> tuple[str, str] | None:
    """`path::test rest`: the id and the rest."""
    named = split_node_id(line)
    if not named or "::" not in named[0] or named[1][:1] not in ("", " "):
        return None
    test, rest = named
    rest = rest[defined.end() :] if (defined := _DEFINED_IN.match(rest)) else rest
    # Words before an id make a sentence, unless a status shows that they are part of a path with spaces.
    if " " in test.partition("::")[0] and not _WHOLE.fullmatch(rest.strip()):
        return None
    return test, rest.strip()


def parse_reported(line: str) -> tuple[str, Status, str | None] | None:
    """`STATUS path::test - reason`, as in the short summary: the id, the status, and the xdist worker if any."""
    # What a worker prints can stick to the front of another worker's line.
    match = _REPORTED.match(line) or _REPORTED.match(line, max(0, line.find("[gw")))
    named = match and split_node_id(line[match.end() :])
    if not match or not named or (named[1] and named[1][0] != " "):
        return None
    test, rest = named
    dash = _DASH.match(rest)
    if "::" not in test and (match["word"] != "ERROR" or (rest and not dash)):
        return None
    reason = rest[dash.end() :].strip() if dash else ""
    # Only xdist puts its progress first, so the line is a worker's even where its name was not copied.
    worker = match["worker"] or (match["progress"] and "gw")
    return test, Status(OUTCOMES[match["word"] or "SUBFAIL"], float(match["seconds"] or 0), reason), worker


def parse_unworded(line: str) -> tuple[str, Status] | None:
    """`path::test - error`: a failure's line of the short summary, copied without its first word."""
    seconds = _LEADING_SECONDS.match(line)
    named = split_node_id(line[seconds.end() if seconds else 0 :])
    if not named or "::" not in named[0] or " " in named[0].partition("::")[0]:
        return None
    error = _ERROR.match(named[1])
    return (named[0], Status("fail", float(seconds[1]) if seconds else 0, named[1][error.end() :])) if error else None


def parse_totals(line: str) -> dict[str, int]:
    return {word: int(number) for number, word in _COUNT.findall(line)}


def _title_of(test: str) -> str:
    name, bracket, parameters = test.partition("[")
    return ".".join(part for part in name.split("::") if not part.endswith(".py")) + bracket + parameters


def match_sections(sections: list[tuple[str, int]], tests: Iterable[str]) -> Iterator[tuple[str, int]]:
    """Each section's test and text. Tests of one name in several files are told apart by their order."""
    by_title: dict[str, list[str]] = defaultdict(list)
    for test in tests if sections else ():
        by_title[_title_of(test)].append(test)
    used: dict[tuple[str | None, str], int] = defaultdict(int)
    # A test's own failure says more than the error in its teardown, which pytest lists first.
    for title, text in sorted(sections, key=lambda section: section[0].startswith("ERROR at ")):
        if title.startswith("ERROR collecting "):
            yield clean_path(title.removeprefix("ERROR collecting ")), text
        elif not title.endswith(".py") and (parts := _PARTS.match(title)):
            phase, name, parameters = parts.groups("")
            candidates = by_title.get(name + parameters) or [name.replace(".", "::") + parameters]
            yield candidates[min(used[phase, name + parameters], len(candidates) - 1)], text
            used[phase, name + parameters] += 1
