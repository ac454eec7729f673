"""Follows LLVM's lit through a log."""

import re
import textwrap

from optrack.importers.deaths import lit_failure
from optrack.importers.names import lit_id
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.runners import Runner, Section
from optrack.importers.texts import Texts
from optrack.model.results import BAD, Outcome

#: Each result code, its heading in the summary, and what it is here.
_CODES: tuple[tuple[str, str, Outcome], ...] = (
    ("PASS", "Passed", "pass"),
    ("FLAKYPASS", "Passed With Retry", "pass"),
    ("FIXED", "Passed After Update", "pass"),
    ("XFAIL", "Expectedly Failed", "xfail"),
    ("XPASS", "Unexpectedly Passed", "xpass"),
    ("UNSUPPORTED", "Unsupported", "skip"),
    ("UNRESOLVED", "Unresolved", "fail"),
    ("TIMEOUT", "Timed Out", "timeout"),
    ("FAIL", "Failed", "fail"),
)
_REPORTED_AS = {
    word: Reported(outcome, flaky=code == "FLAKYPASS") for code, heading, outcome in _CODES for word in (code, heading)
}
_TEST = r"(?P<suite>\S.{0,200}?) :: (?P<path>.+)"
_RESULT = re.compile(rf"(?P<code>[A-Z]+): {_TEST} \(\d+ of \d+(?:, \d+ of \d+ attempts)?\)")
_OUTPUT = re.compile(rf"\*{{20}} TEST '{_TEST}' FAILED \*{{20}}")
_LISTED = re.compile(_TEST)
_HEADING = re.compile(r"([A-Z][A-Za-z ]{1,30}) Tests \(\d+\):")
_TESTING = re.compile(r"-- Testing: (?:\d+ of )?(\d{1,9}) tests")


class LitLog(Runner):
    OPENING = r"\*{20}|-- Testing: |Testing Time: |Total Discovered |[A-Z][A-Za-z ]{1,30} Tests \("
    TOTALS = re.compile("Testing Time: |Total Discovered ")

    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        super().__init__(report, texts)
        self._planned: int | None = None
        self._listing: Reported | None = None

    @property
    def quoting(self) -> bool:
        return self.section is not None

    def claim(self, line: str) -> bool:
        if self.section:
            if line == "*" * 20:
                self._close_section()
            return self.section is None
        if testing := _TESTING.match(line):
            self.close()
            self._planned = int(testing[1])
        elif (result := _RESULT.fullmatch(line)) and result["code"] in _REPORTED_AS:
            self._add(result, _REPORTED_AS[result["code"]])
        elif output := _OUTPUT.fullmatch(line):
            self.section = Section(lit_id(output["suite"], output["path"]))
        elif heading := _HEADING.fullmatch(line):
            self._listing = _REPORTED_AS.get(heading[1])
        elif self._listing and (listed := _LISTED.fullmatch(line)):
            if lit_id(listed["suite"], listed["path"]) not in self.session.results:
                self._add(listed, self._listing)
        elif self.TOTALS.match(line):
            self.end_session(self._planned is not None and len(self.session.results) >= self._planned)
            self._planned = self._listing = None
        else:
            return False
        return True

    def add_output(self, line: str) -> None:
        self._listing = self._listing if not line.strip() and not self.section else None
        super().add_output(line)

    def _add(self, match: re.Match[str], seen: Reported) -> None:
        self.session.add(lit_id(match["suite"], match["path"]), seen._replace(suite=match["suite"]))

    def _close_section(self) -> None:
        section, self.section = self.section, None
        seen = section and self.session.results.get(section.title, _REPORTED_AS["FAIL"])
        if section and seen and seen.outcome in BAD:
            # The whole log may have been indented.
            outcome, text = lit_failure(textwrap.dedent(section.text().traceback), seen.outcome == "timeout")
            self.record_failure(section.title, text, outcome)

    def close(self) -> None:
        self._close_section()
        if self._planned is not None:
            self.report.note_stop("a lit session ends without its totals")
        self.end_session(False)
