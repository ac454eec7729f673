"""Asking the system's programs, and reading, hashing and writing its files."""

import hashlib
import json
import logging
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

_log = logging.getLogger(__name__)
_TOOL_SECONDS = 60


def run_tool(command: Sequence[str], env: Mapping[str, str] | None = None) -> subprocess.CompletedProcess[str] | None:
    """None when the program is missing or hangs."""
    # The environment is left out of the log, since it may hold secrets.
    _log.debug("running %s", shlex.join(command))
    try:
        return subprocess.run(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TOOL_SECONDS,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        _log.debug("%s gave no answer: %s", command[0], error)
        return None


def output_of(command: Sequence[str], env: Mapping[str, str] | None = None) -> str | None:
    """None when the program is missing or fails: what cannot be found out stays unknown."""
    done = run_tool(command, env)
    return done.stdout.strip() if done and done.returncode == 0 else None


def first_match(path: str, pattern: str) -> str | None:
    file = Path(path)
    match = file.is_file() and re.search(pattern, file.read_text(errors="replace"), re.MULTILINE)
    return match[1].strip() if match else None


@contextmanager
def written_whole(path: Path) -> Iterator[Path]:
    """A place to write to, which then takes the path's place, so that the file is whole whatever ends optrack."""
    # Not named after the path, whose name may be as long as a name can be.
    draft = path.with_name(f".optrack-{os.urandom(16).hex()}")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def remembered(purpose: str, files: Sequence[Path], work_out: Callable[[], str]) -> str:
    """torch's libraries run to gigabytes. No edit can keep a file's ctime, so what was read from them still holds."""
    from platformdirs import user_cache_path

    states = [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file in files]
    note = user_cache_path("optrack") / "files" / hashlib.sha256(json.dumps([purpose, states]).encode()).hexdigest()
    with suppress(OSError):
        return note.read_text(encoding="utf-8")
    value = work_out()
    with suppress(OSError):
        note.parent.mkdir(parents=True, exist_ok=True)
        with written_whole(note) as draft:
            draft.write_text(value, encoding="utf-8")
    return value


def content_hash(files: Sequence[Path]) -> str:
    def work_out() -> str:
        digest = hashlib.sha256()
        for path in files:
            with path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()[:16]

    return remembered("hash", files, work_out)
