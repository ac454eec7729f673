"""A call of the API that runs beside the TUI, in a process of its own."""

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from optrack import Database
from optrack.model.errors import EXIT_BAD, EXIT_FAULT, EXIT_NO_VERDICT, EXIT_OK, EXIT_USAGE

#: Prints as it goes and returns an exit code. It is pickled, so it cannot be a lambda or a nested function.
Task = Callable[[Database], int]
MOST_LINES = 2_000
WROTE_TICKET = "Ticket: "
_LONGEST_LINE = 4_000
#: An exit code's words, and the state whose sign it shows.
_ENDINGS = {
    EXIT_OK: ("done", "pass"),
    EXIT_BAD: ("done, with failures", "fail"),
    EXIT_USAGE: ("refused", "crash"),
    EXIT_NO_VERDICT: ("no verdict", "skip"),
    EXIT_FAULT: ("fault in optrack", "crash"),
}


class Job:
    def __init__(self, title: str, task: Task, command: str, db: Path, then: Callable[["Job"], None]) -> None:
        """`command` is the command line that would do the same. It is shown, copied and logged, but not run."""
        self.title, self.command, self.then = title, command, then
        self.output: deque[str] = deque(maxlen=MOST_LINES)
        self.lines_read = self.cancels = 0
        self.code: int | None = None
        if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
            # A child would inherit that, and could not be cancelled; it does not inherit a handler.
            signal.signal(signal.SIGINT, lambda *_: None)
        # Not multiprocessing, whose child would share the terminal, and which needs the stderr that Textual replaces.
        # A file holds the task, since writing a large one to a pipe would block the screen.
        with tempfile.TemporaryFile() as pickled:
            pickle.dump(command, pickled)
            pickle.dump((db.absolute(), task), pickled)
            pickled.seek(0)
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-m", "optrack.tui.tasks"],
                stdin=pickled,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                encoding="utf-8",
                errors="replace",
                start_new_session=True,
            )
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            while line := pipe.readline(_LONGEST_LINE):
                self.output.append(line.rstrip("\n"))
                self.lines_read += 1
        self.code = self._process.wait()

    @property
    def running(self) -> bool:
        return self.code is None

    @property
    def tickets(self) -> list[Path]:
        """Those that its output names."""
        return [Path(line.removeprefix(WROTE_TICKET)) for line in self.output.copy() if line.startswith(WROTE_TICKET)]

    @property
    def status(self) -> tuple[str, str]:
        """In words, and as a state."""
        if self.code is None:
            return "stopping" if self.cancels else "running", "running"
        if self.cancels and self.code != EXIT_OK:
            return "cancelled", "skip"
        return _ENDINGS.get(self.code, (f"ended with code {self.code}", "crash"))

    def cancel(self) -> None:
        """As Ctrl-C would, so that the results so far are kept. A second time, it is killed."""
        if self.running:
            self.cancels += 1
            with suppress(ProcessLookupError):
                if self.cancels == 1:
                    self._process.send_signal(signal.SIGINT)
                else:
                    os.killpg(self._process.pid, signal.SIGKILL)

    def stop(self, seconds: float = 15) -> None:
        while self.running and self.cancels < 2:
            if not self.cancels:
                self.cancel()
            self._reader.join(seconds)
            self.cancel()
