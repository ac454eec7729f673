"""Reads the files that a program under test has just written, as an import would, into attempts."""

import io
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from optrack.importers.assemble import Given, assemble
from optrack.importers.gather import Gathered, read_paths
from optrack.importers.logs import read_log
from optrack.importers.messages import attempt_of
from optrack.importers.model_log import join_logs
from optrack.importers.parsed import BrokenFile, ParsedFile
from optrack.importers.texts import Texts
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.errors import InputError
from optrack.model.results import BAD, Attempt

#: Where the middle of a long output was dropped.
_GAP = re.compile(r"^\[… .* left out …\]$", re.M)


@dataclass
class Written:
    attempts: list[Attempt] = field(default_factory=list)
    #: Those that had results.
    files: list[str] = field(default_factory=list)
    #: Why these may not be all of the results.
    problem: str | None = None
    device: str | None = None
    warnings: list[str] = field(default_factory=list)


def may_be_added_to(path: str) -> bool:
    """Whether it has results that could outlast the program's writing to it. A JUnit file is only ever replaced."""
    if path.endswith(".xml"):
        return False
    with tempfile.TemporaryFile() as spool, suppress(InputError):
        gathered = read_paths([path], Texts(spool))
        return bool(gathered.reports or gathered.broken)
    return True


def _failed_models(gathered: Gathered, output: str) -> Iterator[ParsedFile]:
    """Only the harness's output says why a model failed, and names one that crashed before it had a row."""
    tables = [report for report in gathered.reports if report.is_table]
    groups = tuple({f"{Case(case).suite}::" for table in tables for case in table.results})
    for part in _GAP.split(output) if tables else ():
        with suppress(BrokenFile):
            log = read_log("its output", io.StringIO(part), gathered.texts)
            join_logs([log], tables)
            bad = {case: seen for case, seen in log.results.items() if seen.outcome in BAD and case.startswith(groups)}
            yield ParsedFile(log.name, bad, is_log=True)


def read_written(paths: Sequence[str], output: str) -> Written:
    with tempfile.TemporaryFile() as spool:
        try:
            gathered = read_paths(paths, Texts(spool))
            files = [report.name for report in gathered.reports]
            gathered.reports += list(_failed_models(gathered, output))
            run, parsed = assemble(gathered, Given(), lambda prefixes: [])
        except InputError as error:
            return Written(problem=str(error))
        attempts = [
            attempt_of(
                case, seen, gathered.texts.get(seen.text), seen.suite or Case(case).suite, Case(case).is_whole_test
            )
            for case, seen in parsed.results.items()
        ]
    problems = [*gathered.broken, run.stopped, *(each.message for each in attempts if each.case == EXIT_CASE)]
    problem = next((f"Its results are incomplete: {each}" for each in problems if each), None)
    warnings = [warning for report in gathered.reports for warning in report.warnings]
    device = next((report.stack["device"] for report in gathered.reports if "device" in report.stack), None)
    return Written([each for each in attempts if each.case != EXIT_CASE], files, problem, device, warnings)
