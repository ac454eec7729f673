"""PyTorch's run_test.py, which stops pytest at each failure, retries that test alone, and then goes on."""

import re

from optrack.importers.names import split_node_id
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.pytest_log import PytestLog
from optrack.importers.texts import Text, Texts
from optrack.model.results import BAD
from optrack.model.spellings import known_names

_VERDICT = re.compile(r"FAILED CONSISTENTLY: |The following tests failed (?:consistently|(?P<retried>and then succ))")
_QUOTED = re.compile(r"'([^']+)'|\"([^\"]+)\"")


class RunTestLog(PytestLog):
    OPENING = f"{PytestLog.OPENING}|stepcurrent: "

    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        super().__init__(report, texts)
        #: The sessions that belong to the test file in hand.
        self._chain: list[int] = []
        #: For each test in run_test.py's own summaries, whether it passed in the end.
        self._verdicts: dict[str, bool] = {}

    def claim(self, line: str) -> bool:
        if line.startswith("stepcurrent: skipping"):
            self._take_resumption("Running only" in line)
        elif verdict := _VERDICT.match(line):
            rest = line[verdict.end() :]
            quoted = [single or double for single, double in _QUOTED.findall(rest)]
            for text in [rest] if line.startswith("FAILED") else quoted:
                if (named := split_node_id(text)) and "::" in named[0]:
                    self.report.count_name(named[0])
                    self._verdicts[named[0]] = bool(verdict["retried"])
        else:
            return super().claim(line)
        return True

    def take_blame(self, words: str) -> bool:
        """When time is up, run_test.py interrupts pytest, which then prints its totals without the test that hangs."""
        if self.interrupted and self.interrupted not in self.report.results:
            message = f"It was interrupted for taking too long: {words}"
            self.report.add(self.interrupted, Reported("timeout", text=self.texts.put(Text(message))))
        return bool(self.interrupted) or super().take_blame(words)

    def _take_resumption(self, is_retry: bool) -> None:
        before = self.sessions - 1
        self._chain = [*(self._chain if before in self._chain else [before]), self.sessions]
        if not is_retry:
            for session in self._chain[:-1]:
                self.stops.pop(session, None)
            self._chain = [self.sessions]

    def close(self) -> None:
        super().close()
        results = self.report.results
        # The summaries start their paths at the checkout, and pytest's lines at its test folder.
        names = known_names(self._verdicts, [*results, *self.report.unfinished])
        for mention, passed in self._verdicts.items():
            test = names.get(mention, mention)
            if passed:
                self.report.lists_all &= test in results
                self.report.add(test, Reported("pass", flaky=True))
            elif test not in results or results[test].outcome not in BAD:
                self.report.lists_all = False
                self.report.add(test, Reported("fail", text=self.texts.put(Text("failed consistently"))))
