"""Outlives optrack by a moment, even after `kill -9`, to end its processes and remove its caches.

Launched by path with the scratch folder. Standard input carries +GROUP and -GROUP as workers come and go,
and closes when optrack is gone.
"""

import os
import shutil
import signal
import sys
import time
from contextlib import suppress

import psutil

#: In every worker's environment, so that a descendant that has left its process group is still found.
MARK = "OPTRACK_SCRATCH"


def _kill_marked(root: str) -> bool:
    found = False
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            if process.environ().get(MARK) == root:
                process.kill()
                found = True
    return found


def main(root: str) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    groups = set[int]()
    for line in sys.stdin:
        (groups.add if line.startswith("+") else groups.discard)(int(line[1:]))
    for group in groups:
        with suppress(ProcessLookupError):
            os.killpg(group, signal.SIGKILL)
    # A process that is stuck in a driver never dies, so this does not wait for ever.
    for _ in range(20):
        if not _kill_marked(root):
            break
        time.sleep(0.05)
    shutil.rmtree(root, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
