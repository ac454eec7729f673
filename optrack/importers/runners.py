"""What the readers of each runner's log have in common."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar

from optrack.importers.deaths import death_in
from optrack.importers.messages import exception_in, without_prose
from optrack.importers.names import owner_of
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.texts import Clip, Text, Texts, short_line
from optrack.model.cases import EXIT_CASE
from optrack.model.results import BAD, Outcome
from optrack.model.spellings import place_of

_MOST_UNSEARCHED = 500


def note_fixture_error(report: ParsedFile, texts: Texts, fixture: str, text: Text, file: str = "") -> None:
    """After a failed set-up, the tests behind it never ran. A failed tear-down is charged to its file."""
    if fixture.startswith("setUp"):
        report.note_stop(f"{fixture} failed: {short_line(exception_in(text.traceback) or text.summary)}")
        return
    place = place_of(owner_of(fixture.partition("(")[2].rstrip(")"), file))
    text = text._replace(summary=text.summary or f"{fixture} failed")
    report.add(place if place.endswith(".py") else EXIT_CASE, Reported("fail", text=texts.put(text)))


@dataclass
class Started:
    """A test whose status is still open: its own output stands between, and may look like a status."""

    test: str
    output: Clip = field(default_factory=Clip)
    status: Reported | None = None
    #: The status stood on a line of its own.
    sure: bool = False
    _death: tuple[Outcome, str] | None = None
    #: Nearly every test goes on to report, and then its lines need not be searched for last words.
    _unsearched: list[str] = field(default_factory=list)

    def add_output(self, line: str) -> None:
        self.output.add(line + "\n")
        self._unsearched.append(line)
        if len(self._unsearched) > _MOST_UNSEARCHED:
            self.find_death()

    def find_death(self) -> tuple[Outcome, str] | None:
        self._death = self._death or next(filter(None, map(death_in, self._unsearched)), None)
        self._unsearched = []
        return self._death

    def suggest(self, status: Reported, sure: bool) -> None:
        if sure or not self.sure:
            self.status, self.sure = status, sure
        if sure:
            # A test that reports has outlived whatever died: a child process.
            self._death, self._unsearched = None, []


@dataclass
class Section:
    """A runner's account of one failure."""

    title: str
    traceback: Clip = field(default_factory=Clip)
    output: Clip | None = None
    #: The runner's own output does not go on below it, so it may end in somebody's remarks.
    is_pasted: bool = False

    def add(self, line: str) -> None:
        (self.output or self.traceback).add(line + "\n")

    def text(self) -> Text:
        text = Text("", str(self.traceback), str(self.output or ""))
        return without_prose(text) if self.is_pasted else text


class Runner(ABC):
    """Follows one kind of runner through a log, a session at a time."""

    #: Matches the start of every line, stripped, that `claim` might want, other than those with `::` in them.
    OPENING: ClassVar[str]
    #: Matches the lines that end a session.
    TOTALS: ClassVar[re.Pattern[str]]

    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        self.report, self.texts = report, texts
        self.session = ParsedFile(report.name)
        self.started: Started | None = None
        self.section: Section | None = None
        #: The test and the message on the line just claimed, if the message may go on below it.
        self.summary: tuple[str, str] | None = None
        #: The failures that totals have counted and that the log has named, while it has named too few.
        self._tally = 0, 0

    @abstractmethod
    def claim(self, line: str) -> bool:
        """Takes the stripped line, if it is one that this runner writes."""

    @abstractmethod
    def close(self) -> None:
        """The log has ended."""

    @property
    def quoting(self) -> bool:
        """It is showing a test's output, where no other runner's words are to be believed."""
        return False

    @property
    def digressing(self) -> bool:
        """It is showing what is no failure, such as warnings or the tracebacks of expected failures."""
        return False

    @property
    def summarizing(self) -> bool:
        """It is listing its failures below a heading of its own."""
        return False

    def take_blame(self, words: str) -> bool:
        """Whether a test accounts for the bad end of the process, of which the tool around it tells in these words."""
        return self.started is not None

    def tally(self, counted: int, named: int) -> None:
        """In a ticket, the totals may stand above the list of failures."""
        counted, named = self._tally[0] + counted, self._tally[1] + named
        self._tally = (counted, named) if counted > named else (0, 0)

    def close_tally(self, runner: str) -> None:
        (counted, named), self._tally = self._tally, (0, 0)
        if counted:
            self.report.note_stop(f"{runner} counts {counted:,} failed, and the log names {named:,}")

    def note_pasted(self) -> None:
        """A code fence, or the end of the file, shows that the open section is no part of a whole log."""
        if self.section:
            self.section.is_pasted = True

    def add_output(self, line: str) -> None:
        """Takes a line that no runner claimed."""
        if self.section:
            self.section.add(line)
        elif self.started:
            self.started.add_output(line)

    def settle(self, went_on: bool) -> None:
        """Closes the open test. A doubtful pass counts only if the runner `went_on` to something else."""
        started, self.started = self.started, None
        if started is None:
            return
        status, output = started.status, str(started.output)
        if not (status and went_on) and (death := started.find_death()):
            outcome, last_words = death
            self.session.add(started.test, Reported(outcome, text=self.texts.put(Text(last_words, "", output))))
        elif status and status.outcome in BAD:
            self.session.add(started.test, status._replace(text=self.texts.put(Text(output=output))))
        elif status and (started.sure or went_on):
            self.session.add(started.test, status)
        else:
            self.session.leave_unfinished(started.test)

    def record_failure(self, test: str, text: Text, outcome: Outcome = "fail") -> None:
        """From a summary, which has the last word on a session: a test with a failed subtest also says PASSED."""
        old = self.session.results.get(test)
        if old is None or old.outcome not in BAD:
            self.session.add(test, Reported(outcome, text=self.texts.put(text)))
        elif outcome != "fail":
            self.session.results[test] = old._replace(outcome=outcome, text=self.texts.put(text))
        else:
            self.session.results[test] = old._replace(text=self.texts.put(self.texts.get(old.text).filled_from(text)))

    def end_session(self, lists_all: bool) -> None:
        session, self.session = self.session, ParsedFile(self.report.name)
        if session.results or session.unfinished:
            # A session of one test is somebody's reproduction, not a suite.
            self.report.lists_all &= lists_all and len(session.results) > 1
        self.report.take(session)
        for test in session.unfinished:
            self.report.leave_unfinished(test)
