"""Follows pytest's sessions through a log: verbose or not, under xdist, or in a pasted excerpt."""

import re
from itertools import chain
from typing import Literal

from optrack.importers.deaths import WORKER_CRASHED, WORKER_DOWN
from optrack.importers.names import split_node_id
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.pytest_lines import (
    TITLE,
    TOTALS,
    WORD,
    Status,
    find_status,
    match_sections,
    parse_reported,
    parse_start,
    parse_totals,
    parse_unworded,
)
from optrack.importers.runners import Runner, Section, Started
from optrack.importers.texts import Clip, Text, Texts, short_line
from optrack.model.results import BAD
from optrack.model.spellings import known_names

#: `loose` is outside any session: an excerpt, or the output of `pytest -q`.
Phase = Literal["loose", "running", "failures", "reruns", "summary", "other"]
_PHASES: dict[str, Phase] = {
    **dict.fromkeys(("FAILURES", "ERRORS"), "failures"),
    **dict.fromkeys(("PASSES", "XPASSES", "XFAILURES", "warnings summary", "rerun test summary info"), "other"),
    **{"RERUNS": "reruns", "short test summary info": "summary", "test session starts": "running"},
}
_BANNER = re.compile(r"=+ (.+?) =+")
_STOP = re.compile(r"!+ (?=.*(?:stopping after|Interrupt|Exit))(.*?) !+|(INTERNALERROR)>.*")
_COLLECTED = re.compile(r"(?:collecting \.\.\. )?collected (\d{1,9}) item|\d+ workers? \[(\d{1,9}) item")
_CAPTURED = re.compile(r"-+ (?:Captured |generated xml)")


class PytestLog(Runner):
    OPENING = rf"=+ |_+ |!+ |-+ [Cg]|\[gw|collect|\d+ [a-z]|no tests|INTERNALERROR|{WORD}"
    TOTALS = TOTALS

    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        super().__init__(report, texts)
        self.sessions = 0
        #: Why each session stopped short, by its number.
        self.stops: dict[int, str] = {}
        #: The test that was running when the last session was interrupted.
        self.interrupted: str | None = None
        self._begin("loose")

    def _begin(self, phase: Phase) -> None:
        self._phase, self._open = phase, phase == "running"
        self._collected: int | None = None
        #: One test can fail several times over: in its subtests, and in its teardown.
        self._failures_listed = 0
        #: What xdist has said of each worker that died, and of each test that killed one.
        self._workers_down: dict[str, str] = {}
        self._crashes: dict[str, str] = {}
        self._sections: dict[bool, list[tuple[str, int]]] = {False: [], True: []}

    @property
    def quoting(self) -> bool:
        return self.section is not None and self._open

    @property
    def digressing(self) -> bool:
        return self._phase == "other"

    @property
    def summarizing(self) -> bool:
        return self._phase == "summary"

    def claim(self, line: str) -> bool:
        if TOTALS.match(line):
            self._finish(parse_totals(line))
        elif (banner := _BANNER.fullmatch(line)) and banner[1] in _PHASES:
            self._enter(_PHASES[banner[1]])
        elif stop := _STOP.fullmatch(line):
            if self.started and not self.started.status and "KeyboardInterrupt" in line:
                self.interrupted = self.started.test
            self.settle(went_on=False)
            self.stops.setdefault(self.sessions, f"pytest stopped: {short_line(stop[1] or stop[2])}")
        elif self._phase in ("failures", "reruns", "loose") and (title := TITLE.fullmatch(line)):
            self.settle(went_on=True)
            self._close_section()
            self.section = Section(title["title"])
        elif self.section and _CAPTURED.match(line):
            self.section.output = self.section.output or Clip()
            return False
        elif (crashed := WORKER_CRASHED.fullmatch(line)) and (named := split_node_id(crashed["test"] or "")):
            self.report.count_name(line)
            self._crashes[named[0]] = line
        elif self.quoting or self._phase == "other":
            return False
        elif down := WORKER_DOWN.search(line):
            self.report.count_name(line)
            self._workers_down[down["worker"]] = short_line(down[0])
        elif self._phase == "running" and self._collected is None and (collected := _COLLECTED.match(line)):
            self._collected = int(collected[1] or collected[2])
        else:
            return self._claim_test(line)
        return True

    def _claim_test(self, line: str) -> bool:
        if reported := parse_reported(line):
            return self._take_reported(*reported)
        if self._phase != "running" and (failure := parse_unworded(line)):
            return self._take_reported(*failure, None)
        start = self._phase in ("running", "loose") and parse_start(line)
        if not start:
            return False
        test, rest = start
        status = find_status(rest)
        if not status and self._phase == "loose" and self.sessions:
            return False
        self.settle(went_on=True)
        self._close_section()
        if status and (status.alone or status.counted):
            self.session.add(test, self._reported(status))
        else:
            self.started = Started(test)
            self.add_output(rest)
        return True

    def _take_reported(self, test: str, status: Status, worker: str | None) -> bool:
        if "::" not in test and self._phase == "running":
            return False
        if worker and self.started:
            # Workers report in any order, so what was printed meanwhile belongs to no one test.
            self.session.leave_unfinished(self.started.test)
            self.started = None
        self.settle(went_on=True)
        self._close_section()
        if worker in self._workers_down and status.outcome in BAD:
            self.session.add(test, Reported("crash", text=self.texts.put(Text(self._workers_down.pop(worker)))))
        elif worker or (status.outcome not in BAD and self._phase != "summary"):
            self.session.add(test, self._reported(status))
        elif status.outcome in BAD:
            self._failures_listed += 1
            self.record_failure(test, Text(status.reason))
            self.summary = test, status.reason
        elif test not in self.session.results:
            self.session.add(test, self._reported(status))
        return True

    def _reported(self, status: Status) -> Reported:
        text = self.texts.put(Text(status.reason)) if status.reason else 0
        return Reported(status.outcome, status.seconds, text=text)

    def add_output(self, line: str) -> None:
        if self.started and (status := find_status(line.strip())):
            self.started.suggest(self._reported(status), status.alone or status.counted)
            if status.counted:
                self.settle(went_on=True)
            if status.alone or status.counted:
                return
        super().add_output(line)

    def _enter(self, phase: Phase) -> None:
        if phase == "running":
            self._finish(None)
            self.close_tally("pytest")
            self._begin(phase)
            self.interrupted = None
        self.settle(went_on=True)
        self._close_section()
        self._phase = phase

    def _close_section(self) -> None:
        section, self.section = self.section, None
        if section:
            self.report.count_name(section.title)
            self._sections[self._phase == "reruns"].append((section.title, self.texts.put(section.text())))

    def _attach_crashes(self) -> None:
        results = self.session.results
        suspects = (test for test, seen in results.items() if seen.outcome in BAD or seen.flaky)
        names = known_names(self._crashes, chain(suspects, self.session.unfinished))
        for mention, words in self._crashes.items():
            test = names.get(mention, mention)
            if test not in results or results[test].outcome in BAD or not results[test].flaky:
                self.record_failure(test, Text(words), "crash")

    def _attach_sections(self) -> None:
        results = self.session.results
        failed = [test for test, seen in results.items() if seen.outcome in BAD]
        retried = [test for test, seen in results.items() if seen.flaky and seen.outcome not in BAD]
        for test, text in match_sections(self._sections[False], failed):
            self.record_failure(test, self.texts.get(text))
        for test, text in match_sections(self._sections[True], retried + failed):
            if test in results and not self.texts.get(results[test].text).traceback:
                results[test] = results[test]._replace(text=text)

    def _finish(self, totals: dict[str, int] | None) -> None:
        self.settle(went_on=totals is not None)
        self._close_section()
        self._attach_crashes()
        self._attach_sections()
        results = self.session.results
        named_all = totals is not None and len(results) >= (self._collected or len(results) + 1)
        counted = sum((totals or {}).get(word, 0) for word in ("failed", "error"))
        failed = sum(seen.outcome in BAD for seen in results.values())
        named = failed and max(failed, self._failures_listed, len(self._sections[False]))
        if named_all and "stopping after" in self.stops.get(self.sessions, ""):
            del self.stops[self.sessions]
        elif self._open and totals is None:
            self.stops.setdefault(self.sessions, "a pytest session ends without its totals")
        if totals is None and len(self._workers_down) > len(self._crashes):
            self.report.note_stop(f"the log does not name the test behind {min(self._workers_down.values())}")
        self.tally(min(counted, named) if named_all and named else counted, named)
        self.end_session(named_all)
        self.sessions += self._open or totals is not None
        self._begin("loose")

    def close(self) -> None:
        self._finish(None)
        self.close_tally("pytest")
        self.report.stops += self.stops.values()
