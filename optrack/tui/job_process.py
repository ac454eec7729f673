"""The other end of a job: reads a pickled task from standard input, does it, and exits as a command would."""

import pickle
import signal
import sys
import traceback

from optrack import Database
from optrack.model.errors import EXIT_FAULT, EXIT_NO_VERDICT, OptrackError
from optrack.model.secrets import mask, shell_secrets


def main() -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    try:
        path, task = pickle.load(sys.stdin.buffer)
        sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
        with Database(path) as db:
            return int(task(db))
    except KeyboardInterrupt:
        message, code = "Interrupted.", EXIT_NO_VERDICT
    except Exception as error:
        # Left to Python, a fault would exit with 1, which means that a case failed.
        code = error.exit_code if isinstance(error, OptrackError) else EXIT_FAULT
        advice = "optrack could not finish this job. For a log to report, run the command above with --verbose."
        message = traceback.format_exc() + advice if code == EXIT_FAULT else str(error)
    print(mask(message, shell_secrets()))
    return code


if __name__ == "__main__":
    sys.exit(main())
