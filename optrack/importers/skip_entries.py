"""One line of a skip list, whatever its format."""

import re
from typing import NamedTuple

from optrack.model.cases import parse_test_name
from optrack.model.errors import InputError
from optrack.model.known import KnownIssue
from optrack.model.node_patterns import Node, exact_pattern, parse_node_pattern

_URL = re.compile(r"https?://[^\s<>\"'`|)\]]+")
#: With its device and dtype left off, PyTorch's name for a test means all of them.
_OPINFO_TEMPLATE = re.compile(r"test_comprehensive_(\w+)")


class Entry(NamedTuple):
    #: A node id, or as much of one as the list gives.
    test: str
    #: The list's own words for it, and where they stand.
    text: str
    line: int | None = None
    ticket: str | None = None
    note: str | None = None
    device: str | None = None
    #: Why it does not count: it is struck out, or for other platforms.
    void: str | None = None


def urls_in(text: str) -> list[str]:
    return [url.rstrip(".,;:") for url in _URL.findall(text)]


def check_regex(entry: Entry) -> Entry:
    pattern = parse_node_pattern(entry.test)
    if entry.test.endswith("@regexp") and (pattern is None or pattern.regex is None):
        raise InputError(f'line {entry.line}: @regexp needs the form test[r"..."]@regexp')
    try:
        re.compile((pattern and pattern.regex) or "")
    except (re.error, RecursionError, OverflowError) as error:
        raise InputError(f"line {entry.line}: not a regular expression ({error})") from error
    return entry


def as_issue(entry: Entry, default_ticket: str) -> KnownIssue:
    node, pattern, device = Node.parse(entry.test), exact_pattern(entry.test), entry.device
    if not node.parameters and (named := parse_test_name(entry.test)):
        pattern, device = named[0].test, device or named[1]
    elif "".join(node.classes).startswith("TestInductorOpInfo") and (op := _OPINFO_TEMPLATE.fullmatch(node.template)):
        pattern = op[1]
        device = device or node.classes[-1].removeprefix("TestInductorOpInfo").lower() or None
    return KnownIssue(pattern, entry.ticket or default_ticket, device=device, note=entry.note)
