"""The lines of a log that stand in no test's output and in no runner's account of a failure.

They may be the rest of the message on the summary line above them, or an error that only PyTorch's repro command names.
"""

import re
import textwrap

from optrack.importers.messages import exception_in, last_traceback, split_off_prose, without_prose
from optrack.importers.names import clean_path
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.texts import Clip, Text, Texts
from optrack.model.node_patterns import Node
from optrack.model.results import BAD
from optrack.model.spellings import known_names

_REPRO = re.compile(r"\bpython[\d.]* (?P<file>\S{1,500}\.py) (?:-k )?(?:(?P<class>\w+)\.)?(?P<name>test\w*)\s*$")
_REPRO_NOTE = "To execute this test, run"
#: Markdown, and the lines of the tools around pytest.
_NOT_A_MESSAGE = re.compile(
    r"~~~|#{1,6} [A-Z]|</?(?:details|summary)|={5,} |\$ |Got exit code |Retrying single test|Running \S+ \d+/\d"
    r"|(?:Error: )?Process completed with"
)


def _rules_out_error(seen: Reported) -> bool:
    """Then an error that names the test comes from another execution of it."""
    return seen.outcome in ("pass", "skip") and not seen.flaky


class Excerpts:
    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        self._report, self._texts = report, texts
        self._lines: Clip | None = None
        #: The test on the summary line above, and the start of its message.
        self._above: tuple[str, str] | None = None
        self._continued: dict[str, int] = {}
        self._reproduced: dict[str, int] = {}

    def restart(self, summary: tuple[str, str] | None, is_verbatim: bool) -> None:
        """A runner has claimed a line. If it is a summary line, these are its test and the start of its message."""
        self.end_message(is_verbatim)
        # pytest prints either all of a message, or what fits of its first line and three dots.
        self._above, self._lines = None if summary and summary[1].endswith("...") else summary, None

    def end_message(self, is_verbatim: bool = False) -> None:
        """Lines are verbatim in a code fence, and where the runner's own output goes on below them."""
        if self._above is None:
            return
        if self._lines and (rest := self._lines.whole().rstrip()):
            test, message = self._above
            if message:
                whole = f"{message}\n{rest}"
                error, prose = (whole, "") if is_verbatim else split_off_prose(f"{message}\n{textwrap.dedent(rest)}")
                self._continued.setdefault(test, self._texts.put(Text(error, output=prose)))
            elif exception_in(rest):
                text = Text(traceback=rest) if is_verbatim else without_prose(Text(traceback=rest))
                self._continued.setdefault(test, self._texts.put(text))
        self._above = self._lines = None

    def add(self, line: str) -> None:
        if self._above and _NOT_A_MESSAGE.match(line.lstrip()):
            self.end_message()
        self._lines = self._lines or Clip()
        self._lines.add(line + "\n")
        if "python" in line and (command := _REPRO.search(line)):
            self._take_command(command, str(self._lines))

    def _take_command(self, command: re.Match[str], lines: str) -> None:
        error = last_traceback(lines)
        above = self._above and Node.parse(self._above[0])
        is_same = above and above.function == command["name"] and command["class"] in (None, *above.classes[-1:])
        if above and (is_same or not exception_in(error)):
            self.end_message()
        # By itself, the command may be someone's advice on how to run the test.
        elif _REPRO_NOTE in error:
            test = "::".join(filter(None, [clean_path(command["file"]), command["class"], command["name"]]))
            self._report.count_name(test)
            self._reproduced.setdefault(test, self._texts.put(Text(traceback=error)))
            self._above = self._lines = None

    def close(self) -> None:
        """Call it once the runners have given their results, which these only add to."""
        self.end_message()
        report, texts = self._report, self._texts
        # The command has the file that defines the test, which need not be the file that ran it.
        suspects = (
            [test for test, seen in report.results.items() if not _rules_out_error(seen)] if self._reproduced else []
        )
        names = known_names(self._reproduced, report.results)
        names |= known_names(self._reproduced, [*suspects, *report.unfinished], in_any_file=True)
        for test, text in (*self._continued.items(), *self._reproduced.items()):
            seen = report.results.get(test := names.get(test, test))
            if seen is None or _rules_out_error(seen):
                report.lists_all = False
                report.add(test, Reported("fail", text=text), ran_again=True)
            elif seen.outcome in BAD or seen.flaky:
                report.results[test] = seen._replace(text=texts.put(texts.get(seen.text).filled_from(texts.get(text))))
