"""Adds what the machine said to the log of a case that crashed, hung or lost its device."""

import platform
import re
import time
from collections.abc import Mapping
from dataclasses import replace

from optrack.backends.tools import run_tool
from optrack.backends.vendors import BACKENDS
from optrack.model.machine import KERNEL_LOG_HEADING, NATIVE_HEADING, said_in
from optrack.model.results import Attempt
from optrack.model.secrets import mask, secrets_in
from optrack.model.text import clipped, first_line
from optrack.runner.backtrace import handler_library
from optrack.runner.process import Answer

#: Where only root may call dmesg, the members of a group can often still read the journal.
_READERS = (("dmesg",), ("journalctl", "--dmesg", "--quiet", "--output=short-monotonic", "--lines=5000"))
_STAMPED = re.compile(r"(?m)^\[ *(\d+\.\d+)\].*")
_OF_A_GPU = "|".join([r"\[drm\b|\bDMAR:|\bAMD-Vi:|\bAER:", *(b.kernel_log for b in BACKENDS if b.kernel_log)])
#: The kernel stamps its lines by a clock of its own.
_SLACK_SECONDS = 2.0
_MOST_CHARACTERS = 4_000


def kernel_clock() -> float:
    """Like the clock of the kernel's log, and unlike `time.monotonic`, it is never adjusted."""
    return time.clock_gettime(time.CLOCK_MONOTONIC_RAW)


def _kernel_log(since: float, env: Mapping[str, str]) -> str:
    host, refusals = platform.node(), []
    for command in _READERS:
        done = run_tool(command, env)
        if done and (stamped := list(_STAMPED.finditer(done.stdout))):
            recent = (line[0] for line in stamped if float(line[1]) >= since - _SLACK_SECONDS)
            if lines := [mask(line, secrets_in(env)) for line in recent if re.search(_OF_A_GPU, line)]:
                return f"The GPU's lines on {host} while this case ran.\n{_both_ends(lines)}"
            return f"It has no line about a GPU on {host} while this case ran."
        refusals.append(
            (done and first_line(done.stderr)) or f"{command[0]} {'shows nothing' if done else 'did not run'}"
        )
    return f"It cannot be read on {host} ({'; '.join(refusals)})."


def _both_ends(lines: list[str]) -> str:
    """In whole lines, so that each still starts with a bracket."""
    return "\n".join(line for line in clipped("\n".join(lines), _MOST_CHARACTERS).split("\n") if line.startswith("["))


def _why_no_backtrace(answer: Answer) -> str:
    if answer.end == "reply":
        return "the process neither crashed nor hung"
    if handler_library() is None:
        return "the handler that prints it could not be built with cc"
    if answer.end == "timeout":
        return "the process did not answer a signal, as when it is stuck in the kernel"
    return "the process ended without running the handler that prints it"


def with_aftermath(attempt: Attempt, answer: Answer, since: float, env: Mapping[str, str]) -> Attempt:
    """`since` is when the case began, by `kernel_clock`."""
    if not (answer.end in ("crash", "timeout") or answer.fields.get("poisoned") or attempt.kind == "driver_error"):
        return attempt
    parts = [attempt.log]
    if not said_in(attempt.log).native:
        parts.append(f"{NATIVE_HEADING} There is none, because {_why_no_backtrace(answer)}.")
    parts.append(f"{KERNEL_LOG_HEADING} {_kernel_log(since, env)}")
    return replace(attempt, log="\n\n".join(filter(None, parts)))
