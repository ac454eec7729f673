"""Runs a build, a compiler or a reproducer so that neither it nor its children outlive optrack."""

import logging
import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from optrack.model.secrets import mask, secrets_in
from optrack.runner import janitor
from optrack.runner.output import Output
from optrack.runner.scratch import Scratch

logger = logging.getLogger(__name__)

_HEAD, _TAIL = 2_000, 14_000


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)


def _wait(process: subprocess.Popen[bytes], timeout: float | None) -> int | None:
    """`Popen.wait` with a timeout polls, and would notice the end up to 50 ms late: as long as a small kernel takes."""
    expired = threading.Event()

    def expire() -> None:
        expired.set()
        _kill_group(process)

    alarm = threading.Timer(timeout or threading.TIMEOUT_MAX, expire)
    alarm.daemon = True
    try:
        alarm.start()
        code = process.wait()
    finally:
        alarm.cancel()
        _kill_group(process)
        process.wait()
    return None if expired.is_set() else code


def run_marked(
    command: Sequence[str],
    env: Mapping[str, str],
    cwd: Path,
    timeout: float | None,
    secrets: frozenset[str],
    watch: Callable[[int, bool], None],
) -> tuple[int | None, str]:
    """The exit status, None after a timeout, and both ends of the output. `env` holds a janitor's mark."""
    if logger.isEnabledFor(logging.DEBUG):
        logger.debug("running %s, in %s", mask(shlex.join(command), secrets), cwd)
    with closing(Output(_HEAD, _TAIL)) as log:
        try:
            process = subprocess.Popen(
                command,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=log.descriptor,
                stderr=log.descriptor,
                start_new_session=True,
            )
        finally:
            log.listen()
        watch(process.pid, True)
        code = _wait(process, timeout)
        watch(process.pid, False)
        return code, log.take(secrets).strip()


def run_within(
    scratch: Scratch,
    command: Sequence[str],
    env: Mapping[str, str],
    cwd: Path,
    timeout: float | None,
    secrets: frozenset[str],
) -> tuple[int | None, str]:
    return run_marked(command, {**env, janitor.MARK: str(scratch.root)}, cwd, timeout, secrets, scratch.watch)


def run_supervised(
    command: Sequence[str], env: Mapping[str, str], cwd: Path, timeout: float | None = None
) -> tuple[int | None, str]:
    """The same for a command that is no part of a run."""
    with closing(Scratch()) as scratch:
        return run_within(scratch, command, env, cwd, timeout, secrets_in(env, command))
