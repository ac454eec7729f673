"""How a lit test failed, from its output. A local run and an import both ask here, so that they agree."""

import re

from optrack.model.results import Outcome

_TIMEOUT = re.compile(r"Reached timeout of \d+ seconds")
# lit's own shell reports a signal as a negative status, bash as 128 plus the signal, and Windows as an NTSTATUS.
_SIGNALLED = re.compile(
    r"(?:^Exit Code:|command failed with exit status:) (-(?:4|6|7|8|9|11)|13[24-79]|0x[8c]0000[0-9a-f]{3}|32212\d{5})$",
    re.MULTILINE | re.IGNORECASE,
)
# In bash, a pipeline's status is FileCheck's, and only these words show that the command before it died.
_REAPED = re.compile(r"(?:line \d+:|^) +\d+ (Segmentation fault|Aborted|Bus error|Illegal instruction|Killed)", re.M)
_STACK_DUMP = re.compile(r"^(?:# \| )?Stack dump:$", re.MULTILINE)
_PRINTED = re.compile(r"^# \| (.*)", re.MULTILINE)
# The commands themselves may hold the word `error` too.
_COMMAND = re.compile(r"# (?:error: command failed|RUN|executed command)|RUN: at line|\+ |\$ |: 'RUN")
_DIAGNOSTIC = re.compile(r"\berror: ", re.IGNORECASE)


def _death(output: str) -> str | None:
    if signalled := _SIGNALLED.search(output):
        return f"A RUN line died with status {signalled[1]}."
    if reaped := _REAPED.search(output):
        return f"A RUN line died: {reaped[1]}."
    # `not --crash` asks for the crash.
    return "A RUN line died with a stack dump." if _STACK_DUMP.search(output) and "--crash" not in output else None


def explain_failure(output: str, timed_out: bool = False) -> tuple[Outcome, str]:
    """The outcome and the message."""
    output = "\n".join(map(str.rstrip, output.split("\n")))
    timeout = _TIMEOUT.search(output)
    if timeout or timed_out:
        return "timeout", timeout[0] if timeout else ""
    if death := _death(output):
        return "crash", death
    lines = _PRINTED.findall(output) or [line for line in output.split("\n") if not _COMMAND.match(line)]
    return "fail", next(filter(_DIAGNOSTIC.search, lines), output.strip().partition("\n")[0]).strip()
