"""Runs a build or a reproducer so that neither it nor its children outlive optrack."""

import logging
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from optrack.model.secrets import mask, secrets_in
from optrack.runner import janitor
from optrack.runner.output import Output
from optrack.runner.scratch import Scratch

_HEAD, _TAIL = 2_000, 14_000


def run_supervised(
    command: Sequence[str], env: Mapping[str, str], cwd: Path, timeout: float | None = None
) -> tuple[int | None, str]:
    """The exit status, None after a timeout, and both ends of the output."""
    logging.getLogger(__name__).debug("running %s, in %s", mask(shlex.join(command), secrets_in(env, command)), cwd)
    with closing(Scratch()) as scratch, closing(Output(_HEAD, _TAIL)) as log:
        marked = {**env, janitor.MARK: str(scratch.root)}
        try:
            process = subprocess.Popen(
                command,
                env=marked,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log.descriptor,
                stderr=log.descriptor,
                start_new_session=True,
            )
        finally:
            log.listen()
        scratch.watch(process.pid, alive=True)
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            process.kill()
            process.wait()
        return code, log.take(secrets_in(env, command)).strip()
