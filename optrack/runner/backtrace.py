"""Builds the signal handler with which a worker prints its native backtrace.

It has to be C: a handler in Python needs the interpreter's lock and its heap, and a debugger needs leave to attach.
"""

import logging
import platform
import shutil
import tempfile
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from optrack.backends.drafts import draft_of
from optrack.backends.tools import output_of
from optrack.model.machine import NATIVE_HEADING
from optrack.model.text import digest, hex_digest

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
""".replace("HEADING", NATIVE_HEADING)


@cache
def _built(compiler: str, folder: Path) -> str | None:
    # Several kinds of machine may share one home folder.
    library = folder / f"{hex_digest(digest(repr((_SOURCE, platform.machine(), platform.libc_ver()))))}.so"
    try:
        if not library.exists():
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder) as sources, draft_of(library) as draft:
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
