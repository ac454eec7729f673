"""The lines of a log that stand in no test's output and in no runner's account of a failure.

They may be the rest of the message on the summary line above them, an error that only a command beside it names,
or the rows of a table of failures.
"""

import re
import textwrap

from optrack.importers.messages import FIGURES, exception_in, last_traceback, split_off_prose, without_prose
from optrack.importers.names import clean_path, node_id, split_node_id
from optrack.importers.parsed import ParsedFile, Reported
from optrack.importers.texts import Clip, Text, Texts
from optrack.model.node_patterns import Node
from optrack.model.results import BAD
from optrack.model.spellings import known_names

_REPRO = re.compile(r"\bpython[\d.]* (?P<file>\S{1,500}\.py) (?:-k )?(?:(?P<class>\w+)\.)?(?P<name>test\w*)\s*$")
#: A command behind one of these was run, whereas a bare one may be advice.
_PROMPT = re.compile(r" *(?:(?:\(\S+\) )?(?:[\w.-]{1,60}@\S{1,300}[$#]|\$)|Command:) (?=.*\bpy(?:thon|test))")
_FILE_AND_TEST = re.compile(
    r"(?<!\S)(?P<file>\S{1,500}\.py)(?: -\S+)* ['\"]?(?:(?P<class>\w+)\.)?(?P<name>test\w*)['\"]?(?: -\S+)*$"
)
_CLASS_CELL = re.compile(r"[\w./-]{0,500}")
_NAME_CELL = re.compile(r"test\w*(?:\[.*\])?|(?P<module>(?:[\w-]{1,200}\.){1,30}test\w*)")
_REPRO_NOTE = "To execute this test, run"
#: Markdown, and the lines of the tools around pytest.
_NOT_A_MESSAGE = re.compile(
    r"~~~|#{1,6} [A-Z]|</?(?:details|summary)|={5,} |\$ |Got exit code |Retrying single test|Running \S+ \d+/\d"
    r"|(?:Error: )?Process completed with"
)


def _rules_out_error(seen: Reported) -> bool:
    """Then an error that names the test comes from another execution of it."""
    return seen.outcome in ("pass", "skip") and not seen.flaky


def _test_of(command: re.Match[str]) -> str:
    return "::".join(filter(None, [clean_path(command["file"]), command["class"], command["name"]]))


def _test_run_by(line: str) -> str | None:
    """If the command runs one test."""
    words = line.split()
    if ids := [named[0] for word in words if "::test" in word and (named := split_node_id(word.strip("'\"")))]:
        return ids[0] if len(ids) == 1 else None
    command = _FILE_AND_TEST.search(" ".join(words[-12:]))
    return command and _test_of(command)


def _failure_row(line: str) -> tuple[str, str] | None:
    """Its test and message. torch-xpu-ops' CI prints a category, class, name, status, message and source."""
    cells = line.strip(" |").split("|")
    for at in range(2, min(len(cells), 5)):
        owner, name, status = (cell.strip() for cell in cells[at - 2 : at + 1])
        if (
            status.lower() in ("failed", "error")
            and _CLASS_CELL.fullmatch(owner)
            and (named := _NAME_CELL.fullmatch(name))
        ):
            rest = cells[at + 1 : -1 if cells[-1].strip() in ("XML", "Log") else None]
            # A module that could not be collected has no class.
            return name.replace(".", "/") + ".py" if named["module"] else node_id(owner, name), "|".join(rest).strip()
    return None


class Excerpts:
    def __init__(self, report: ParsedFile, texts: Texts) -> None:
        self._report, self._texts = report, texts
        self._lines: Clip | None = None
        #: The test on the summary line above, and the start of its message.
        self._above: tuple[str, str] | None = None
        #: The test that a command above ran, and that command.
        self._command: tuple[str, str] | None = None
        self._continued: dict[str, int] = {}
        self._reproduced: dict[str, int] = {}

    def restart(self, summary: tuple[str, str] | None, is_verbatim: bool) -> None:
        """A runner has claimed a line. If it is a summary line, these are its test and the start of its message."""
        self.end_message(is_verbatim)
        # The runner itself says what became of the test.
        self._command = None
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

    def note_fence(self, closes: bool) -> None:
        self.end_message(closes)
        # A command may have a fence to itself, and its output the next.
        if closes and self._lines:
            self.end_command(is_verbatim=True)

    def end_command(self, is_verbatim: bool = False) -> None:
        """The output of the last command has ended."""
        if self._command is None:
            return
        (test, command), output, self._command = self._command, str(self._lines or ""), None
        if exception_in(error := last_traceback(output)):
            text = Text(traceback=f"{command}\n{error}")
            self._note_error(test, text if is_verbatim else without_prose(text))
        elif figures := [line for line in map(str.strip, output.split("\n")) if FIGURES.match(line)]:
            self._note_error(test, Text("\n".join(figures), command, output))

    def _note_error(self, test: str, text: Text) -> None:
        self._report.count_name(test)
        self._reproduced.setdefault(test, self._texts.put(text))
        self._above = self._lines = self._command = None

    def add(self, line: str) -> None:
        if self._above and _NOT_A_MESSAGE.match(line.lstrip()):
            self.end_message()
        if line.count("|") > 2 and (row := _failure_row(line)):
            self.end_message()
            self._note_error(row[0], Text(row[1]))
            return
        if line.startswith("$ ") or ("py" in line and _PROMPT.match(line)):
            self.end_message()
            self.end_command()
            test = _test_run_by(line)
            self._command, self._lines = (test, line.strip()) if test else None, None
            return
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
            self._note_error(_test_of(command), Text(traceback=error))

    def close(self) -> None:
        """Call it once the runners have given their results, which these only add to."""
        self.end_message()
        self.end_command()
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
