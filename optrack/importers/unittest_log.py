"""Follows unittest through a log, with or without -v, and unittest-xml-reporting, which PyTorch runs it with."""

import re

from optrack.importers.names import FIXTURES, node_id
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.runners import Runner, Section, Started, note_fixture_error
from optrack.importers.texts import Text, Texts
from optrack.model.results import BAD, Outcome

_NAME = rf"(?P<name>test\w*|{'|'.join(FIXTURES)}) \((?P<owner>[\w.]+)\)"
#: A module that cannot be imported is reported as a test of its name.
_UNLOADED = r"(?P<module>[\w.]{1,300}) \(unittest\.loader\.(?:_FailedTest|ModuleSkipped)[\w.]*\)"
_TEST = rf"(?:{_UNLOADED}|{_NAME})(?P<subtest> [(\[].{{0,500}}?[)\]])?"
_START = re.compile(rf"{_TEST}(?: \.\.\.(?P<rest>.*))?")
_FAILURE = re.compile(rf"(?P<word>FAIL|ERROR|UNEXPECTED SUCCESS)(?: \[[\d.]+s\])?: {_TEST}")
_STATUS = re.compile(
    r"(?P<word>\bok|FAIL|ERROR|skip(?:ped)?|expected failure|unexpected success)"
    r"(?::? ['\"](?P<reason>.{0,500})['\"]|(?<=skip): (?P<bare_reason>.{0,500}?))?(?: \((?P<seconds>\d{1,9}\.\d+)s\))?$"
)
_RAN = re.compile(r"Ran (\d{1,9}) tests? in [\d.]+s")
_FAILED = re.compile(r"FAILED \((?:failures=(\d{1,9}))?(?:, )?(?:errors=(\d{1,9}))?[a-z\d=, ]*\)")
_RULE = re.compile(r"={60,}|-{60,}")
_OUTCOMES: dict[str, Outcome] = {
    **{"ok": "pass", "FAIL": "fail", "ERROR": "fail", "skip": "skip", "skipped": "skip"},
    **{"expected failure": "xfail", "unexpected success": "xpass"},
}


def _test_of(match: re.Match[str]) -> str:
    if match["module"]:
        return match["module"].replace(".", "/") + ".py"
    if match["name"] in FIXTURES:
        return f"{match['name']} ({match['owner']})"
    # From Python 3.11 the brackets hold the test's name as well.
    return node_id(match["owner"].removesuffix(f".{match['name']}"), match["name"])


class UnittestLog(Runner):
    OPENING = r"test|setUp|tearDown|FAIL|ERROR|UNEXPECTED|Ran \d|={60}|-{60}|[\w.]{1,300} \(unittest\.loader"
    TOTALS = re.compile(f"{_RAN.pattern}|{_FAILED.pattern}")

    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        super().__init__(report, texts)
        #: The failures that the open session has described, and that the last one named in any way.
        self._described = self._named = 0

    def claim(self, line: str) -> bool:
        if ran := _RAN.fullmatch(line):
            self._finish(int(ran[1]))
        elif failed := _FAILED.fullmatch(line):
            self.tally(sum(map(int, failed.groups("0"))), self._named)
        elif failure := _FAILURE.fullmatch(line):
            self.settle(went_on=True)
            self._close_section()
            if failure["word"] == "UNEXPECTED SUCCESS":
                self.session.add(_test_of(failure), Reported("xpass"))
            else:
                self._described += 1
                self.section = Section(_test_of(failure))
        elif line.startswith("UNEXPECTED SUCCESS: <"):
            # unittest-xml-reporting names the test on the next line, where it does not start again.
            self.settle(went_on=True)
            self._close_section()
            self._described += 1
            self.section = Section("")
        elif (start := _START.fullmatch(line)) and not (self.section and start["rest"] is None):
            self._take_start(start)
        else:
            return self.section is not None and _RULE.fullmatch(line) is not None
        return True

    def _take_start(self, start: re.Match[str]) -> None:
        test = _test_of(start)
        if not (start["subtest"] and self.started and self.started.test == test):
            self.settle(went_on=True)
            self._close_section()
            self.started = None if start["name"] in FIXTURES else Started(test)
        status = self.started and self.started.status
        if not (status and status.outcome in BAD):
            self.add_output((start["rest"] or "").strip())

    def add_output(self, line: str) -> None:
        if self.started and (text := line.strip()) and (status := _STATUS.search(text, max(0, len(text) - 600))):
            # A docstring, where there is one, stands before the dots.
            alone = status.start() == 0 or text[: status.start()].endswith("... ")
            reason = self.texts.put(Text(status["reason"] or status["bare_reason"] or ""))
            self.started.suggest(Reported(_OUTCOMES[status["word"]], float(status["seconds"] or 0), text=reason), alone)
            if alone:
                return
        super().add_output(line)

    def _close_section(self) -> None:
        section, self.section = self.section, None
        if section and section.title.startswith(FIXTURES):
            note_fixture_error(self.report, self.texts, section.title, section.text())
        elif section and section.title:
            self.record_failure(section.title, section.text())

    def _finish(self, ran: int | None) -> None:
        last = self.started
        self.settle(went_on=ran is not None)
        self._close_section()
        if ran is None and last and last.find_death():
            self.report.note_stop(f"unittest died in {last.test}")
        failed = sum(seen.outcome in BAD for seen in self.session.results.values())
        self._described, self._named = 0, max(self._described, failed)
        self.end_session(ran is not None and len(self.session.results) >= ran)

    def close(self) -> None:
        self._finish(None)
        self.tally(0, self._named)
        self.close_tally("unittest")
