"""Gathers what the machine said when a case crashed, hung or lost its device.

The handler that prints a native backtrace has to be C: one in Python needs the interpreter's lock and its heap,
and a debugger needs leave to attach.
"""

import logging
import platform
import re
import shutil
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from optrack.backends.tools import output_of, run_tool, written_whole
from optrack.backends.vendors import BACKENDS
from optrack.model.results import Attempt, Crash
from optrack.model.secrets import mask, secrets_in
from optrack.model.text import clipped, digest, first_line, hex_digest
from optrack.runner.process import Answer

_NATIVE_HEADING = "Native backtrace:"
_BACKTRACE = rf"(?m)^{_NATIVE_HEADING}\n((?:.*\[0x[0-9a-f]+\]\n)+)"
#: As faulthandler writes them, with one block for each thread.
_PYTHON_STACK = r"(?m)(?:(?:Current thread|Thread|Stack) .*most recent call first\):\n(?:  .*\n)*\n?)+"
_SOURCE = r"""
#include <execinfo.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static const int FATAL[] = {SIGSEGV, SIGABRT, SIGBUS, SIGILL, SIGFPE};
enum { MOST = 48 };
static void *frames[MOST];
static volatile sig_atomic_t cause, printing;
static int output;

static void handle(int number, void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_NODEFER | SA_ONSTACK | SA_RESTART};
    sigaction(number, &action, 0);
}

static void print(void) {
    static const char heading[] = "\nHEADING\n";
    int count = 0;
    while (count < MOST && frames[count]) count++;
    if (count > 1 && write(output, heading, sizeof heading - 1) > 0)
        backtrace_symbols_fd(frames + 1, count - 1, output);
}

static void show(int number) {
    memset(frames, 0, sizeof frames);
    backtrace(frames, MOST);
    print();
}

/* In a damaged process the unwinder may fault or hang. That leads back here, to print the frames that it has found
   and to die of the first signal. */
static void die(int number) {
    if (!cause) {
        cause = number;
        handle(SIGALRM, die);
        alarm(2);
        memset(frames, 0, sizeof frames);
        backtrace(frames, MOST);
    }
    if (!printing++) {
        alarm(2);
        print();
    }
    handle(cause, SIG_DFL);
    raise(cause);
}

void install(int is_program) {
    /* A copy, since pytest points standard error at a file of its own. */
    output = fcntl(2, F_DUPFD_CLOEXEC, 100);
    for (unsigned i = 0; i < sizeof FATAL / sizeof *FATAL; i++) handle(FATAL[i], die);
    handle(SIGUSR1, is_program ? die : show);
}
""".replace("HEADING", _NATIVE_HEADING)


@cache
def _built(compiler: str, folder: Path) -> str | None:
    # Several kinds of machine may share one home folder.
    library = folder / f"{hex_digest(digest(repr((_SOURCE, platform.machine(), platform.libc_ver()))))}.so"
    try:
        if not library.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as sources, written_whole(library) as draft:
                Path(sources, "handler.c").write_text(_SOURCE, encoding="utf-8")
                output_of([compiler, "-shared", "-fPIC", "-o", str(draft), f"{sources}/handler.c"])
    except OSError as error:
        logging.getLogger(__name__).debug("The handler for native backtraces was not built: %s", error)
        return None
    return str(library)


def handler_library() -> str | None:
    """None where it cannot be built. It is the system's compiler that builds it, and never the one under test."""
    compiler = shutil.which("cc")
    return compiler and _built(compiler, user_cache_path("optrack") / "backtrace")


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


def _kernel_log(since: float, env: Mapping[str, str]) -> tuple[str, str]:
    """Its lines about GPUs, or else why it cannot be read."""
    refusals = []
    for command in _READERS:
        done = run_tool(command, env)
        if done and (stamped := list(_STAMPED.finditer(done.stdout))):
            recent = (line[0] for line in stamped if float(line[1]) >= since - _SLACK_SECONDS)
            lines = (mask(line, secrets_in(env)) for line in recent if re.search(_OF_A_GPU, line))
            return clipped("\n".join(lines), _MOST_CHARACTERS), ""
        refusals.append(
            (done and first_line(done.stderr)) or f"{command[0]} {'shows nothing' if done else 'did not run'}"
        )
    return "", "; ".join(refusals)


def _last(pattern: str, output: str) -> str:
    """A child of the worker may have crashed before it."""
    return str(["", *re.findall(pattern, f"{output}\n")][-1]).strip()


def _why_no_backtrace(answer: Answer) -> str:
    if answer.end == "reply":
        return "the process neither crashed nor hung"
    if handler_library() is None:
        return "the handler that prints it could not be built with cc"
    if answer.end == "timeout":
        return "the process did not answer a signal, as when it is stuck in the kernel"
    return "the process ended without running the handler that prints it"


def with_crash(attempt: Attempt, answer: Answer, since: float, env: Mapping[str, str]) -> Attempt:
    """`since` is when the case began, by `kernel_clock`."""
    if not (answer.end in ("crash", "timeout") or answer.fields.get("poisoned") or attempt.kind == "driver_error"):
        return attempt
    stack, backtrace = _last(_PYTHON_STACK, attempt.log), _last(_BACKTRACE, attempt.log)
    why_not = "" if backtrace else _why_no_backtrace(answer)
    crash = Crash(platform.node(), stack, backtrace, why_not, *_kernel_log(since, env))
    # The log is what people read, so it tells all of it too.
    told = [why_not and f"{_NATIVE_HEADING} {crash.describe_backtrace()}", f"Kernel log: {crash.describe_kernel_log()}"]
    return replace(attempt, crash=crash, log="\n\n".join(filter(None, [attempt.log, *told])))
