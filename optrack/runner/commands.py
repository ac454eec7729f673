"""Runs a build or a reproducer so that neither it nor its children outlive optrack."""

import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path

from optrack.model.secrets import mask, secrets_in
from optrack.runner import janitor
from optrack.runner.scratch import Scratch

_OUTPUT_BYTES = 16_000


def run_supervised(
    command: Sequence[str], env: Mapping[str, str], cwd: Path, timeout: float | None = None
) -> tuple[int | None, str]:
    """The exit status, None after a timeout, and the end of the output."""
    with closing(Scratch()) as scratch, tempfile.TemporaryFile() as log:
        marked = {**env, janitor.MARK: str(scratch.root)}
        process = subprocess.Popen(
            command, env=marked, cwd=cwd, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
        )
        scratch.watch(process.pid, alive=True)
        try:
            code = process.wait(timeout)
        except subprocess.TimeoutExpired:
            code = None
        finally:
            process.kill()
            process.wait()
        log.seek(max(0, log.seek(0, 2) - _OUTPUT_BYTES))
        return code, mask(log.read().decode(errors="replace"), secrets_in(env)).strip()
