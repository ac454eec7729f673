"""The words in which CI services and the tools around a test runner say that their command failed."""

import re
from typing import NamedTuple

from optrack.importers.texts import short_line
from optrack.model.results import Outcome

_STATUS = r"(-?[1-9]\d{0,9})\b"
_MAKE = r"(?:make|gmake|mingw32-make)(?:\.exe)?(?:\[\d{1,3}\])?: "
_SLURM = r"(?:\[[\dT:.-]{19,30}\] )?(?:slurmstepd[\w.-]{0,100}: )?(?:error: )?"
_SRUN = r"srun: error: \S{1,200}: tasks? [\d,-]{1,200}: "
#: What a failed test makes every runner exit with.
TESTS_FAILED = 1


class _Wording(NamedTuple):
    #: Its group, if it has one, is the command's status.
    pattern: str
    #: How it ended, where the words tell more than that the command failed.
    outcome: Outcome | None = None
    #: What the tool itself then exits with, if that is not its command's status.
    passes_on: int = TESTS_FAILED


#: In each table, the first that matches the start of a line decides.
_OF_JOBS = (
    # GitHub Actions and Azure Pipelines
    _Wording(rf"(?:Error: )?Process completed with exit code {_STATUS}"),
    _Wording(rf"(?:Bash|PowerShell|Cmd\.exe) exited with code '{_STATUS}"),
    _Wording(
        r"(?:Error: )?The job .{0,200}?(?:exceeded the maximum execution|longer than the maximum) time", "timeout"
    ),
    _Wording(r"(?:Error: )?The (?:operation was canceled\.|runner has received a shutdown signal)", "fail"),
    # GitLab
    _Wording(rf"ERROR: Job failed: (?:command terminated with )?exit (?:code|status) {_STATUS}"),
    _Wording(r"ERROR: Job failed: execution took longer", "timeout"),
    _Wording(r"ERROR: Job failed(?::| \(system failure\))", "fail"),
    # Jenkins
    _Wording(rf"(?:ERROR: |hudson\.AbortException: )?script returned exit code {_STATUS}"),
    _Wording(r"Build timed out \(after ", "timeout"),
    _Wording(r"Finished: ABORTED$", "fail"),
    _Wording(r"Finished: (?:FAILURE|UNSTABLE)$"),
    # Buildkite, CircleCI and Travis
    _Wording(rf"(?:\S{{1,4}} )?Error: The command exited with status {_STATUS}"),
    _Wording(rf"Exited with code (?:exit status )?{_STATUS}"),
    _Wording(rf'(?:The command ".{{1,2000}}" |Done\. Your build )exited with {_STATUS}'),
    # Slurm
    _Wording(rf"{_SLURM}\*\*\* (?:JOB|STEP) .{{1,200}} DUE TO TIME LIMIT", "timeout"),
    _Wording(rf"{_SLURM}\*\*\* (?:JOB|STEP) .{{1,200}} CANCELLED AT ", "fail"),
    _Wording(rf"{_SLURM}Detected \d{{1,9}} oom[_-]kill event", "crash"),
)
#: A test may run these too, as one that builds an extension does.
_OF_TOOLS = (
    _Wording(rf"{_MAKE}\*\*\* \[.{{1,2000}}\] Error {_STATUS}$", passes_on=2),
    # Any other word after the target is the name of a signal.
    _Wording(rf"{_MAKE}\*\*\* \[.{{1,2000}}\] (?!Error |Deleting )[A-Z]", "crash"),
    _Wording(rf"{_MAKE}\*\*\* (?:No rule to make target|.{{1,2000}}  Stop\.$)", "fail"),
    _Wording(rf"{_MAKE}Target .{{1,2000}} not remade because of errors", passes_on=2),
    _Wording(rf"FAILED: \[code={_STATUS}\] "),
    _Wording(r"ninja: build stopped: "),
    _Wording(r"The following tests FAILED:$", passes_on=8),
    # tox 4, tox 3 and nox
    _Wording(rf"[\w.-]{{1,200}}: FAIL code {_STATUS} \("),
    _Wording(r"evaluation failed :\("),
    _Wording(rf"ERROR: InvocationError for command .* \(exited with code {_STATUS}"),
    _Wording(r"ERROR: +[\w.-]{1,200}: commands failed$"),
    _Wording(rf"nox > Command .* failed with exit code {_STATUS}"),
    _Wording(r"nox > Session .{1,200} failed\.$"),
    # srun, BuildKit, Nix and kubectl
    _Wording(rf"{_SRUN}Exited with exit code {_STATUS}"),
    _Wording(rf"{_SRUN}[A-Z]", "crash"),
    _Wording(rf"(?:#\d{{1,4}} )?ERROR: .* did not complete successfully: exit code: {_STATUS}"),
    _Wording(rf"(?:error: )?builder for '.{{1,500}}' failed with exit code {_STATUS}"),
    _Wording(rf"command terminated with exit code {_STATUS}"),
)
_WORDINGS = {re.compile(wording.pattern): wording for wording in (*_OF_JOBS, *_OF_TOOLS)}
_ANY = re.compile("|".join(form.pattern for form in _WORDINGS))


class Exit(NamedTuple):
    words: str
    outcome: Outcome
    #: None where no test's failure can have caused it.
    status: int | None
    passes_on: int
    #: The job says so itself, so it is not the output of a test.
    is_final: bool


def outcome_of(status: int) -> Outcome:
    """A shell gives a signal as 128 and its number, Python as a negative one, and Windows has its exception codes."""
    if status == 124:
        return "timeout"
    return "crash" if status < 0 or 128 < status <= 192 or status >= 1 << 30 else "fail"


def exit_in(line: str) -> Exit | None:
    for form, wording in _WORDINGS.items() if _ANY.match(line) else ():
        if match := form.match(line):
            status = int(match[1]) if form.groups else TESTS_FAILED
            outcome, is_final = wording.outcome or outcome_of(status), wording in _OF_JOBS
            return Exit(short_line(line), outcome, None if wording.outcome else status, wording.passes_on, is_final)
    return None


class Exits:
    """The failing exits of one log."""

    def __init__(self) -> None:
        #: The first of each kind, which is the nearest to the cause. An odd one is not explained by a failed test.
        self.ordinary: Exit | None = None
        self.odd: Exit | None = None
        self._usual = {TESTS_FAILED}

    def add(self, ended: Exit) -> None:
        if ended.status in self._usual:
            self.ordinary = self.ordinary or ended
            self._usual.add(ended.passes_on)
        elif not self.odd or (self.odd.outcome == "fail" and ended.outcome != "fail"):
            self.odd = ended
