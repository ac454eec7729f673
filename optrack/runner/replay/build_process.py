"""A process that builds kernels, one after another. Launched by path; it reads jobs and writes attempts, pickled.

In the supervisor's own threads, the work around each call of a quick compiler would wait for Python's lock for longer
than the compiler runs.
"""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from optrack.model.kernels import Kernel
from optrack.model.results import Attempt
from optrack.runner import janitor
from optrack.runner.commands import run_marked
from optrack.runner.recompile.building import attempt_to_build

#: A process group and whether it is alive, or the answer to a job.
_Message = tuple[int, bool] | Attempt | OSError


class Job(NamedTuple):
    kernel: Kernel
    module: bytes
    program: str
    #: It names the scratch folder, whose janitor ends this process and its compiler.
    env: Mapping[str, str]
    secrets: frozenset[str]
    timeout: float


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

    def build(self, job: Job, watch: Callable[[int, bool], None]) -> Attempt:
        """`watch` is told of each compiler's process group, since a wrapper may clear the janitor's mark."""
        assert self._process.stdin
        try:
            # As a plain tuple, since this module has another name over there.
            pickle.dump(tuple(job), self._process.stdin)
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


def _build(job: Job, answers: BinaryIO) -> Attempt | OSError:
    def call(words: Sequence[str], folder: Path) -> tuple[int | None, str]:
        command, env = [job.program, *words], {**job.env, "TMPDIR": str(folder)}
        return run_marked(command, env, folder, job.timeout, job.secrets, lambda *group: _send(group, answers))

    try:
        with tempfile.TemporaryDirectory(dir=job.env[janitor.MARK]) as folder:
            return attempt_to_build(job.kernel, job.module, Path(folder), call)
    except OSError as error:
        return error


if __name__ == "__main__":
    with suppress(EOFError, BrokenPipeError), os.fdopen(int(sys.argv[1]), "wb") as pipe:
        while True:
            _send(_build(Job(*pickle.load(sys.stdin.buffer)), pipe), pipe)
