"""How the processes in a log ended, which may be badly though every test that it names passed."""

import re
from collections import defaultdict, deque
from dataclasses import dataclass

from optrack.importers import limits
from optrack.importers.deaths import death_in
from optrack.importers.exits import TESTS_FAILED, Exit, Exits, exit_in
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.runners import Runner
from optrack.importers.texts import Text, Texts, short_line
from optrack.model.cases import EXIT_CASE
from optrack.model.results import BAD, Outcome
from optrack.model.spellings import place_of

#: run_test.py names a file from its test folder, without `.py`. Older versions give no shard.
_FILE = r"(?P<file>[\w./-]{1,300}(?= \d+/\d)|(?:[\w./-]{1,300}/)?test_[\w-]{1,200})(?: (?P<shard>\d{1,4}/\d{1,4}))?"
_START = re.compile(rf"(?:Running|(?P<printing>PRINTING LOG FILE of)) {_FILE} (?:\.\.\.|\()")
_VERDICT = re.compile(rf"(?:RuntimeError: )?{_FILE} (?:(?P<passed>was successful)|failed!(?= Received signal|$))")
_SUMMARY = re.compile(r"(?:FAILED CONSISTENTLY: |The following tests failed (?:consistently|(and then succ)))(.*)")
#: A file by itself, in quotes or not. `RunTestLog` takes the tests in the same lists.
_LISTED_FILE = re.compile(r"(?:^|(?<=\[)'|(?<=, )')([\w./-]{1,300})(?:'|$)")
_EXIT = re.compile(r"Got exit code (?P<status>-?[1-9]\d{0,9})|Command took >\d+min, re")
_CTEST_VERDICT = re.compile(r"(?:\d+/\d+ )?Test +#\d+: .*\*\*\*(Failed|Not Run(?! \(Disabled)|Timeout|Exception)")
_CTEST_DEATHS: dict[str, Outcome] = {"Timeout": "timeout", "Exception": "crash"}
_OPENINGS = (
    *("Running ", "PRINTING ", "FINISHED PRINTING ", "Got exit code ", "Command took ", "Retrying single test"),
    *("FAILED CONSISTENTLY: ", "The following tests failed ", "Test command:"),
)
_NO_FILE = EXIT_CASE, ""
_MOST_DOUBTFUL = 100


@dataclass
class _Ending:
    """Of one shard of one file, over all its tries."""

    #: The last line that says it failed.
    words: str = ""
    #: A crash or a timeout while no test was running, or a status that no failed test leads to.
    death: tuple[Outcome, str] | None = None
    died_in_test: bool = False
    #: Its last words were those of such a death.
    is_explained: bool = False
    retrying: bool = False
    recovered: bool = False
    #: run_test.py's last word, whatever became of the retries.
    failed: bool = False

    def verdict(self, test_failed: bool, test_flaked: bool) -> tuple[Outcome, str] | None:
        """None where its tests say all that there is to say. A pass is one that took a retry."""
        if self.death and not self.recovered:
            return self.death
        if not self.words or test_failed:
            return None
        if self.failed or not (self.recovered or (self.is_explained and test_flaked)):
            return "fail", self.words
        return None if test_flaked and not self.death else ("pass", self.words)


class Endings:
    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        self._report, self._texts = report, texts
        self._endings: dict[tuple[str, str], _Ending] = defaultdict(_Ending)
        self._current = _NO_FILE
        self._printing = self._after_totals = False
        #: CTest has started a command, and no runner has spoken since.
        self._unheard = False
        #: Of a command that CTest started, where no test's result can account for it.
        self._of_ctest: tuple[Outcome, str] | None = None
        self._exits = Exits()
        #: Those within a session. If it goes on, they were the output of a test.
        self._doubtful: deque[Exit] = deque(maxlen=_MOST_DOUBTFUL)
        self._in_session = False

    def note_progress(self, is_totals: bool) -> None:
        """A runner has claimed a line."""
        self._after_totals, self._unheard = is_totals, False
        self._in_session = not is_totals
        self._doubtful.clear()
        if is_totals and (ending := self._endings[self._current]).retrying:
            ending.recovered = True

    def add_output(self, line: str, runner: Runner) -> None:
        if ended := exit_in(line):
            is_doubtful = runner.quoting or (self._in_session and not ended.is_final)
            (self._doubtful.append if is_doubtful else self._exits.add)(ended)
        elif line.startswith(_OPENINGS) or " failed!" in line or " was successful" in line:
            self._take(line, runner)
        elif "***" in line and (verdict := _CTEST_VERDICT.match(line)):
            self._take_ctest_verdict(_CTEST_DEATHS.get(verdict[1], "fail"), line)
        elif self._after_totals and death_in(line):
            self._note_failure(line, runner)

    def _take(self, line: str, runner: Runner) -> None:
        # A shard's number sets run_test.py's lines apart from what a test prints.
        if (start := _START.match(line)) and (start["shard"] or not runner.quoting):
            # Files run side by side, so another may start while the log of one is being printed.
            if start["printing"] or not self._printing:
                self._current, self._printing = self._key(start["file"], start["shard"]), bool(start["printing"])
                self._after_totals = False
        elif (verdict := _VERDICT.match(line)) and (verdict["shard"] or not (runner.quoting or runner.started)):
            self._take_verdict(self._key(verdict["file"], verdict["shard"]), bool(verdict["passed"]), line, runner)
        elif line.startswith("FINISHED PRINTING "):
            self._printing = False
        elif runner.quoting:
            return
        elif summary := _SUMMARY.match(line):
            for file in _LISTED_FILE.findall(summary[2]):
                self._take_verdict(self._key(file, None), bool(summary[1]), line, runner)
        elif line.startswith("Test command:") and not runner.started:
            self._after_totals, self._unheard = False, True
        elif line.startswith("Retrying single test"):
            self._endings[self._current].retrying = True
        elif _EXIT.match(line) or (self._after_totals and death_in(line)):
            self._note_failure(line, runner)

    def _key(self, name: str, shard: str | None) -> tuple[str, str]:
        file = name.removesuffix(".py") + ".py"
        key = file, shard or (self._current[1] if file == self._current[0] else "")
        if key not in self._endings:
            self._report.count_name(file)
            limits.check(len(self._endings), limits.FILES, self._report.name, "test files")
        return key

    def _note_failure(self, line: str, runner: Runner) -> None:
        ending = self._endings[self._current]
        ending.words, ending.retrying = short_line(line), ", retrying" in line
        ending.recovered = ending.is_explained = False
        is_odd = (code := _EXIT.match(line)) and code["status"] not in (None, str(TESTS_FAILED))
        if death := death_in(line) or (("fail", ending.words) if is_odd else None):
            if runner.take_blame(ending.words):
                ending.died_in_test = ending.is_explained = True
            else:
                ending.death = ending.death or death

    def _take_verdict(self, key: tuple[str, str], passed: bool, line: str, runner: Runner) -> None:
        if self._current == _NO_FILE and key not in self._endings:
            # An excerpt may name its file only at the end.
            self._endings[key] = self._endings.pop(_NO_FILE, _Ending())
        ending = self._endings[key]
        self._after_totals = False
        ending.failed = not passed
        if passed:
            ending.recovered = True
            ending.words = short_line(line) if _SUMMARY.match(line) else ending.words
            return
        ending.words = short_line(line)
        if (death := death_in(line)) and not ending.died_in_test:
            ending.died_in_test = runner.started is not None
            if not ending.died_in_test:
                ending.death, ending.recovered = ending.death or death, False

    def _take_ctest_verdict(self, outcome: Outcome, line: str) -> None:
        unexplained = self._unheard or (self._after_totals and outcome != "fail")
        if unexplained and (not self._of_ctest or self._of_ctest[0] == "fail"):
            self._of_ctest = outcome, short_line(line)

    def close(self) -> None:
        """Call it once the runners have given their results."""
        self._close_files()
        self._close_job()

    def _close_job(self) -> None:
        report, exits = self._report, self._exits
        for ended in self._doubtful:
            exits.add(ended)
        outcomes = {seen.outcome for seen in report.results.values()}
        died = self._in_session and not outcomes.isdisjoint(("crash", "timeout"))
        first = exits.odd or exits.ordinary
        # A run that stopped short has no verdict as it is.
        if first is None or report.stops:
            return
        report.lists_all &= bool(outcomes)
        if exits.odd and not (died or report.unfinished):
            self._add(EXIT_CASE, (exits.odd.outcome, exits.odd.words))
        elif report.unfinished or not outcomes:
            report.failing_exit = first.words
        elif outcomes.isdisjoint((*BAD, "xpass")):
            self._add(EXIT_CASE, ("fail", first.words))

    def _close_files(self) -> None:
        report = self._report
        # With no test, CTest started no runner, and its JUnit file says the rest.
        if self._of_ctest and report.results:
            job = self._endings[_NO_FILE]
            job.words, job.death, job.recovered = self._of_ctest[1], job.death or self._of_ctest, False
        endings = {key: ending for key, ending in self._endings.items() if ending.words}
        if not endings:
            return
        places = {place_of(test) for test in report.results}
        # An unexpected pass makes unittest and lit exit with a failure too.
        failed = {place_of(test) for test, seen in report.results.items() if seen.outcome in (*BAD, "xpass")}
        flaked = {place_of(test) for test, seen in report.results.items() if seen.flaky}
        # pytest's paths may start above the test folder.
        fuller = {f"/{place}".rpartition("/test/")[2]: place for place in sorted(places)}
        report.lists_all &= bool(places)
        of_no_file = endings.pop(_NO_FILE, None)
        for (file, _), ending in endings.items():
            place = file if file in places else fuller.get(file, file)
            # unittest does not name the file of a script's tests; where only one file failed, they are its own.
            own = {place, *(other for other in places if not other.endswith(".py"))} if len(endings) == 1 else {place}
            self._add(place, ending.verdict(bool(own & failed), bool(own & flaked)))
        # With no test and no death, it may be the log of a build.
        if of_no_file and (places or of_no_file.death):
            explained = bool(failed or report.stops or report.unfinished)
            explained |= any(seen.outcome in BAD for seen in report.results.values())
            if (verdict := of_no_file.verdict(explained, bool(flaked))) and verdict[0] in BAD:
                self._add(EXIT_CASE, verdict)

    def _add(self, case: str, verdict: tuple[Outcome, str] | None) -> None:
        earlier = self._report.results.get(case)
        # One shard's pass is no retry of another shard.
        if verdict and not (earlier and earlier.outcome in BAD):
            outcome, words = verdict
            self._report.add(case, Reported(outcome, flaky=outcome == "pass", text=self._texts.put(Text(words))))
