"""A process that builds kernels, one after another. Launched by path; it reads jobs and writes attempts, pickled.

In the supervisor's own threads, the work around each call of a quick compiler would wait for Python's lock for longer
than the compiler runs.
"""

import os
import pickle
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO

from optrack.model.kernels import Kernel
from optrack.model.results import Attempt
from optrack.runner import janitor
from optrack.runner.toolchain import Toolchain, Watch

#: A process group and whether it is alive, or the answer to a job.
_Message = tuple[int, bool] | Attempt | OSError


class BuildProcess:
    def __init__(self, scratch: Path) -> None:
        # Not its standard output, to which a site's `sitecustomize` may print.
        ours, theirs = os.pipe()
        self._answers = os.fdopen(ours, "rb")
        with os.fdopen(theirs, "wb"):
            self._process = subprocess.Popen(
                [sys.executable, __file__, str(theirs)],
                env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), janitor.MARK: str(scratch)},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs],
                start_new_session=True,
            )

    def build(self, toolchain: Toolchain, kernel: Kernel, module: bytes, timeout: float, watch: Watch) -> Attempt:
        """What `Toolchain.build` gives over there."""
        assert self._process.stdin
        try:
            pickle.dump((toolchain, kernel, module, timeout), self._process.stdin)
            self._process.stdin.flush()
            answer: _Message = pickle.load(self._answers)
            while isinstance(answer, tuple):
                watch(*answer)
                answer = pickle.load(self._answers)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError, ValueError) as error:
            self._process.kill()
            raise OSError(f"the process that builds its kernel ended with status {self._process.wait()}") from error
        if isinstance(answer, OSError):
            raise answer
        return answer

    def close(self) -> None:
        # An interrupted run closes this twice, and a closed file refuses to enter a `with` of its own.
        with suppress(BrokenPipeError), closing(self._answers), self._process:
            self._process.kill()


def _send(message: _Message, answers: BinaryIO) -> None:
    pickle.dump(message, answers)
    answers.flush()


def _serve(jobs: BinaryIO, answers: BinaryIO) -> None:
    while True:
        toolchain, *job = pickle.load(jobs)
        try:
            _send(toolchain.build(*job, lambda *group: _send(group, answers)), answers)
        except OSError as error:
            _send(error, answers)


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError), os.fdopen(int(sys.argv[1]), "wb") as pipe:
        _serve(sys.stdin.buffer, pipe)
