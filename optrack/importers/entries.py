"""One entry of a skip list, whatever the list's format, and the known issue that it stands for."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from optrack.model.cases import parse_test_name
from optrack.model.known import KnownIssue
from optrack.model.node_patterns import Node, exact_pattern

_URL = re.compile(r"https?://[^\s<>\"'`|)\]]+")
#: With its device and dtype left off, PyTorch's name for a test means all of them.
_OPINFO_TEMPLATE = re.compile(r"test_comprehensive_(\w+)")


class Entry(NamedTuple):
    #: A node id, as much of one as the list gives, or a glob.
    test: str
    #: The list's own words for it, and where they stand.
    text: str
    line: int | None = None
    ticket: str | None = None
    note: str | None = None
    device: str | None = None
    #: Why it does not count: it is struck out, or for other platforms.
    void: str | None = None
    #: The kinds of failure that the list expects; empty if it does not say.
    symptoms: tuple[str, ...] = ()


def urls_in(text: str) -> list[str]:
    return [url.rstrip(".,;:") for url in _URL.findall(text)]


def ticket_and_note(comments: Iterable[str]) -> tuple[str | None, str | None]:
    """The first link, and the rest of the text."""
    comment = " ".join(comments)
    ticket = next(iter(urls_in(comment)), None)
    return ticket, comment.replace(ticket or "", "").strip(" :,")[:500] or None


def as_issue(entry: Entry, default_ticket: str) -> KnownIssue:
    node, pattern, device = Node.parse(entry.test), exact_pattern(entry.test), entry.device
    if entry.test.startswith("*"):
        pattern = entry.test
    elif not node.parameters and (named := parse_test_name(entry.test)):
        pattern, device = named[0].test, device or named[1]
    elif "".join(node.classes).startswith("TestInductorOpInfo") and (op := _OPINFO_TEMPLATE.fullmatch(node.template)):
        pattern = op[1]
        device = device or node.classes[-1].removeprefix("TestInductorOpInfo").lower() or None
    return KnownIssue(pattern, entry.ticket or default_ticket, entry.symptoms, device, note=entry.note)
