"""Streams JUnit XML in the dialects of pytest, PyTorch, unittest and lit."""

import re
from dataclasses import dataclass, field
from typing import IO
from xml.parsers import expat

from optrack.importers import limits
from optrack.importers.junit_cases import CaseElement, add_case
from optrack.importers.origin import parse_date
from optrack.importers.parsed import BrokenFile, ParsedFile
from optrack.importers.texts import Clip, Texts, short_line
from optrack.model.text import clipped, printable

#: Drivers print characters that XML forbids, and some writers pass them on, raw or as references.
_FORBIDDEN = [chr(code) for code in (*range(32), 0xFFFE, 0xFFFF) if chr(code) not in "\t\n\r"]
_FORBIDDEN_REFERENCE = re.compile(r"&#(?:x0{0,3}(?:[0-8bcef]|1[0-9a-f])|0{0,3}(?:[0-8]|1[124-9]|2[0-9]|3[01]));", re.I)
#: Near the end of a chunk, this may start a reference or a colour code that the next chunk ends.
_UNFINISHED_END = re.compile(r"[&\x1b].*", re.DOTALL)
_CHUNK = 1 << 20
_OF_SUITE = ("name", "tests", "hostname")
_OF_CASE = ("name", "classname", "file", "status", "result")


@dataclass
class _Suite:
    name: str
    attributes: dict[str, str]
    elements: int = 0
    last_bare: str | None = None
    #: Tests with an empty element, and then another element.
    repeated: list[str] = field(default_factory=list)

    @property
    def retried(self) -> list[str]:
        """pytest-rerunfailures leaves an empty element for a failed try, and pytest leaves that out of its count."""
        counted = self.attributes.get("tests", "")
        by_pytest = "hostname" in self.attributes and self.name == "pytest"
        fewer = counted.isdecimal() and len(counted) < 10 and int(counted) < self.elements
        return self.repeated if by_pytest and fewer else []


class _Reader:
    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        self._report, self._texts = report, texts
        self._depth = 0
        self._suites = [_Suite("", {})]
        #: The depth of the open <testcase>, or 0.
        self._case_depth = 0
        self._case = CaseElement({}, "", {})
        self.parser = expat.ParserCreate(intern=None)
        self.parser.buffer_text = True
        self.parser.StartElementHandler = self._start
        self.parser.EndElementHandler = self._end
        self.parser.EntityDeclHandler = self._refuse_entity

    def _refuse_entity(self, name: str, *_: object) -> None:
        raise BrokenFile(f"it declares the XML entity {name[:40]!r}, which no test runner does")

    def _check_names(self, *names: str) -> None:
        if (longest := max(map(len, names))) > limits.NAME:
            limits.check(longest, limits.NAME, self._report.name, "characters in one name")

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth = depth = self._depth + 1
        if tag == "testcase" and not self._case_depth:
            self._case_depth = depth
            self._case = CaseElement(attributes, self._suites[-1].name, {})
            return
        if depth > limits.XML_DEPTH or len(tag) > limits.NAME:
            limits.check(depth, limits.XML_DEPTH, self._report.name, "levels of XML")
            self._check_names(tag)
        if self._case_depth:
            children = self._case.children
            if depth == self._case_depth + 1 and tag not in children and len(children) < 20:
                body = Clip()
                message = clipped(attributes.get("message", ""), limits.TEXT)
                children[tag] = attributes.get("type", "")[: limits.NAME], message, body
                self.parser.CharacterDataHandler = lambda data: body.add(clipped(data, limits.TEXT))
        elif tag == "testsuite":
            kept = {name: attributes[name] for name in _OF_SUITE if name in attributes}
            self._check_names(tag, *kept.values())
            self._report.count_name(kept.get("name", ""))
            self._suites.append(_Suite(kept.get("name", ""), kept))
            if started := parse_date(attributes.get("timestamp", "")):
                self._report.started = min(started, self._report.started or started)
        elif tag in ("failure", "error"):
            self._report.note_stop(f"it holds a failure of no test: {short_line(attributes.get('message', tag))}")

    def _end(self, tag: str) -> None:
        depth = self._depth
        self._depth = depth - 1
        if depth == self._case_depth:
            self._case_depth = 0
            self._take_case()
        elif not self._case_depth:
            if tag == "testsuite":
                self._mark_flaky(self._suites.pop().retried)
        elif depth == self._case_depth + 1:
            self.parser.CharacterDataHandler = None

    def _take_case(self) -> None:
        case, suite = self._case, self._suites[-1]
        self._check_names(*[case.attributes.get(name, "") for name in _OF_CASE])
        test = add_case(self._report, self._texts, case)
        suite.elements += 1
        if test and test == suite.last_bare:
            suite.repeated.append(test)
        suite.last_bare = None if case.children else test

    def _mark_flaky(self, tests: list[str]) -> None:
        for test in tests:
            if (seen := self._report.results.get(test)) and seen.outcome == "pass":
                self._report.results[test] = seen._replace(flaky=True)


def _allowed(text: str) -> str:
    if "&#" in text:
        text = _FORBIDDEN_REFERENCE.sub("\ufffd", text.replace("&#27;[", "\x1b[").replace("&#x1B;[", "\x1b["))
    # A search for each is several times as quick as one regular expression.
    return printable(text) if any(character in text for character in _FORBIDDEN) else text


def read_junit(name: str, stream: IO[str], texts: Texts) -> ParsedFile:
    report = ParsedFile(name)
    parser = _Reader(report, texts).parser
    fed, held = 0, ""
    try:
        while chunk := stream.read(_CHUNK):
            chunk = held + chunk if fed else (held + chunk).lstrip()
            unfinished = _UNFINISHED_END.search(chunk, max(0, len(chunk) - 24))
            held = unfinished[0] if unfinished else ""
            allowed = _allowed(chunk[: len(chunk) - len(held)])
            parser.Parse(allowed, False)
            fed += len(allowed.encode())
            limits.check(fed - parser.CurrentByteIndex, limits.XML_TAG_BYTES, name, "bytes in one XML tag")
        parser.Parse(held, True)
    except expat.ExpatError as error:
        raise BrokenFile(f"broken or cut-off XML ({error})") from error
    return report
