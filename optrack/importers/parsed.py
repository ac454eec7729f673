"""What one file says, and how two things said of one test add up."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from optrack.importers import limits
from optrack.model.results import BAD, PASSING, Outcome

#: JUnit writes an unexpected pass, and lit's an expected failure, as a pass; a log of the same run knows better.
_MOST_TELLING = ("xfail", "xpass", "pass")
_MOST_STOPS = 100
_MOST_SAMPLES = 600
#: Each is a measure's name and one value of it. A case that was measured again has the name again.
Samples = tuple[tuple[str, float], ...]


class BrokenFile(Exception):
    """The message says what is wrong, without the file's name."""


class Reported(NamedTuple):
    outcome: Outcome
    seconds: float = 0.0
    suite: str = ""
    flaky: bool = False
    #: Its number in `Texts`.
    text: int = 0
    samples: Samples = ()
    #: What its numbers depend on besides the stack, such as a model's batch size.
    inputs: str = ""


def merged(old: Reported, new: Reported, ran_again: bool) -> Reported:
    seen = _merged_outcomes(old, new, ran_again)
    if not (old.samples or new.samples or old.inputs or new.inputs):
        return seen
    return seen._replace(samples=(old.samples + new.samples)[-_MOST_SAMPLES:], inputs=new.inputs or old.inputs)


def _merged_outcomes(old: Reported, new: Reported, ran_again: bool) -> Reported:
    """The later word stands, and a skip never does. Within one execution, a pass and then an error is its teardown."""
    if old.outcome == "skip":
        return new._replace(text=new.text or old.text) if new.outcome == "skip" else new
    if new.outcome == "skip":
        return old
    flaky = old.flaky or new.flaky
    seconds, suite = new.seconds or old.seconds, new.suite or old.suite
    if old.outcome in BAD and new.outcome in BAD:
        # The first error is the cause; a teardown or a retry on a lost device only follows from it.
        first = old if old.text and not ran_again else new if new.text else old
        # But no failure hides that the process died.
        if (old.outcome == "fail") != (new.outcome == "fail"):
            first = new if old.outcome == "fail" else old
        return Reported(first.outcome, seconds, suite, flaky, first.text)
    if old.outcome in BAD:
        return Reported(new.outcome, seconds, suite, True, old.text or new.text)
    if new.outcome in BAD:
        return Reported(new.outcome, seconds, suite, ran_again and (flaky or old.outcome in PASSING), new.text)
    return Reported(min(old.outcome, new.outcome, key=_MOST_TELLING.index), seconds, suite, flaky, new.text or old.text)


@dataclass
class ParsedFile:
    name: str
    results: dict[str, Reported] = field(default_factory=dict)
    #: Started, and never reported.
    unfinished: set[str] = field(default_factory=set)
    #: It names every test that there was to run, so one that it lacks is gone.
    lists_all: bool = True
    #: Why tests that should have run did not.
    stops: list[str] = field(default_factory=list)
    #: How a log says that its job failed, if it lacks the results that could explain it. Another file may have them.
    failing_exit: str | None = None
    started: datetime | None = None
    #: A log's paths start where its runner was started; JUnit's start at pytest's rootdir.
    is_log: bool = False
    is_table: bool = False
    #: The fields of the stack that its results were made on.
    stack: dict[str, str] = field(default_factory=dict)
    #: What it says of some machine's stack, which counts where nothing else says. A ticket may describe two stacks.
    described: dict[str, set[str]] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    most_tests: int = field(default_factory=lambda: limits.TESTS_IN_A_FILE)
    name_bytes: int = 0

    def count_name(self, name: str) -> None:
        """For each name that stays in memory, where one wide character makes all of them wide."""
        self.name_bytes += len(name) if name.isascii() else 4 * len(name)
        if self.name_bytes > limits.NAME_BYTES:
            limits.check(self.name_bytes, limits.NAME_BYTES, self.name, "bytes of names")

    def note_stop(self, why: str) -> None:
        if len(self.stops) < _MOST_STOPS and why not in self.stops:
            self.stops.append(why)

    def note_device(self, device: str) -> None:
        if device and self.stack.setdefault("device", device) != device:
            raise BrokenFile(f"it has results for {self.stack['device']} and {device}; split it into a file for each")

    def add(self, test: str, seen: Reported, ran_again: bool = False) -> None:
        old = self.results.get(test)
        if old is None:
            self.count_name(test)
        self.results[test] = seen if old is None else merged(old, seen, ran_again)
        if self.unfinished:
            self.unfinished.discard(test)
        if len(self.results) > self.most_tests:
            self._check_size()

    def leave_unfinished(self, test: str) -> None:
        """An earlier failure still stands; an earlier pass does not."""
        if test not in self.results or self.results[test].outcome not in BAD:
            self.results.pop(test, None)
            self.unfinished.add(test)
            self.count_name(test)
            self._check_size()

    def _check_size(self) -> None:
        limits.check(len(self.results) + len(self.unfinished), self.most_tests, self.name, "tests")

    def take(self, later: "ParsedFile") -> None:
        """Adds a later session or file, and empties it."""
        if self.results or self.unfinished:
            for test, seen in later.results.items():
                self.add(test, seen, ran_again=True)
        else:
            self.results = later.results
            self.name_bytes += later.name_bytes
        later.results = {}

    def rename(self, renamed: Mapping[str, str]) -> None:
        if renamed:
            results, self.results, self.name_bytes = self.results, {}, 0
            for test, seen in results.items():
                self.add(renamed.get(test, test), seen, ran_again=True)
            self.unfinished = {renamed.get(test, test) for test in self.unfinished}
