"""The other end of a job: reads a pickled task from standard input, does it, and exits as a command would."""

import pickle
import shlex
import signal
import sys

from optrack import Database
from optrack.model.errors import EXIT_FAULT, EXIT_NO_VERDICT, OptrackError
from optrack.present.faults import logged


def main() -> int:
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    # The command comes first and alone, so that even a task that cannot be loaded leaves a log.
    with logged(shlex.split(pickle.load(sys.stdin.buffer))[1:]) as log:
        try:
            sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
            path, task = pickle.load(sys.stdin.buffer)
            with Database(path) as db:
                return int(task(db))
        except KeyboardInterrupt:
            message, code = "Interrupted.", EXIT_NO_VERDICT
        except OptrackError as error:
            message, code = log.fault() if error.exit_code == EXIT_FAULT else (str(error), error.exit_code)
        except OSError as error:
            message, code = log.explain(error)
        except Exception:
            # Left to Python, a fault would exit with 1, which means that a case failed.
            message, code = log.fault()
        print(log.safe(message))
        return code


if __name__ == "__main__":
    sys.exit(main())
