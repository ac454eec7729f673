"""The log that --verbose shows, and what optrack says when something other than the user's input goes wrong."""

import errno
import logging
import os
import sys
import tempfile
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from optrack.model.errors import EXIT_FAULT, EXIT_NO_VERDICT, EXIT_USAGE
from optrack.model.secrets import mask, secrets_in, shell_secrets
from optrack.model.text import printable

_KEPT_LINES = 2_000
#: The machine has run out of something, or is failing.
_MACHINE_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN, errno.EIO)


class FaultLog(logging.Handler):
    """Keeps the last lines in memory, so that a fault can be reported without running the command again."""

    def __init__(self, arguments: Sequence[str]) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
        self.verbose, self._arguments = False, arguments
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)

    def safe(self, text: str) -> str:
        # Each value of `--matrix TOKEN=a,b` is a secret of its own.
        axes = (word.removeprefix("--matrix=").partition("=") for word in self._arguments)
        cells = [f"{name}={value}" for name, _, values in axes for value in values.split(",")]
        return mask(printable(text), shell_secrets() | secrets_in({}, self._arguments) | secrets_in({}, cells))

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(line := self.format(record))
        if self.verbose:
            print(self.safe(line), file=sys.stderr)

    def fault(self) -> tuple[str, int]:
        """For the exception that is being handled."""
        from platformdirs import user_log_path

        trace = traceback.format_exc()
        text = self.safe("\n".join([f"optrack {' '.join(self._arguments)}", sys.version, *self._lines, trace]))
        where = "No log could be written; run the command again with --verbose."
        with suppress(OSError):
            folder = user_log_path("optrack", ensure_exists=True)
            with tempfile.NamedTemporaryFile("w", -1, "utf-8", None, ".log", "fault-", folder, delete=False) as file:
                file.write(text)
            where = f"Please attach its log to your report: {file.name}"
        return f"{trace}\noptrack: this is a fault in optrack itself. {where}", EXIT_FAULT

    def explain(self, error: OSError) -> tuple[str, int]:
        """It is the user's mistake only if it is about a path that the user gave."""
        if error.errno in _MACHINE_ERRORS:
            return f"optrack: this machine could not go on: {error}", EXIT_NO_VERDICT
        words = (word.partition("=")[2] if word.startswith("--") else word for word in self._arguments)
        given = [os.path.realpath(word) for word in (*words, os.environ.get("OPTRACK_DB", "")) if word]
        path = os.path.realpath(os.fsdecode(error.filename)) if isinstance(error.filename, str | bytes) else None
        if path and any(os.path.commonpath([path, other]) in (path, other) for other in given):
            return f"optrack: {error}", EXIT_USAGE
        return self.fault()


@contextmanager
def logged(arguments: Sequence[str]) -> Iterator[FaultLog]:
    logger, log = logging.getLogger("optrack"), FaultLog(arguments)
    level = logger.level
    logger.addHandler(log)
    logger.setLevel(logging.DEBUG)
    try:
        yield log
    finally:
        logger.removeHandler(log)
        logger.setLevel(level)
