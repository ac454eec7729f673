"""Identifies the tests themselves, so that an edited test is not taken for a changed driver.

It goes by files and not by commit, since Triton's tests share their commits with Triton. A test may write any file
beside itself, so a file counts only if git tracks it or its name shows it to be test code.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from optrack.backends.tools import output_of, remembered

PYTHON_TEST = re.compile(r"test_.*\.py|.*_test\.py|conftest\.py")
#: These are no part of a suite, even where someone has committed them.
_OTHER_FOLDERS = re.compile(r"\..*|__pycache__|Output|torch_compile_debug|node_modules")
_OTHER_FILES = re.compile(r"\..*|optrack\.toml|.*\.(pyc|log|db|sqlite3?)(-wal|-shm|-journal)?")


class Suite(NamedTuple):
    folder: Path | None = None
    #: Some may not exist.
    files: tuple[Path, ...] = ()
    settings: str = ""


def _git_lists(folder: Path, *options: str) -> set[Path]:
    listing = output_of(["git", "-C", str(folder), "ls-files", "-z", *options]) or ""
    return {folder / name for name in listing.split("\0") if name}


def suite_files(folder: Path, is_code: Callable[[Path], bool]) -> Iterator[Path]:
    tracked = _git_lists(folder)
    # A suite of which git tracks nothing may lie in an ignored folder of some other project.
    ignored = _git_lists(folder, "--others", "--ignored", "--exclude-standard", "--directory") if tracked else set()
    for parent, folders, names in os.walk(folder):
        folders[:] = [
            name
            for name in folders
            if not _OTHER_FOLDERS.fullmatch(name)
            and Path(parent, name) not in ignored
            and not os.path.exists(os.path.join(parent, name, "pyvenv.cfg"))
        ]
        for path in (Path(parent, name) for name in names if not _OTHER_FILES.fullmatch(name)):
            if path in tracked or PYTHON_TEST.fullmatch(path.name) or (is_code(path) and path not in ignored):
                yield path


def suite_hash(suite: Suite) -> str | None:
    """Names count from its folder, so that a copy of the suite elsewhere is the same suite."""
    folder, settings, files = suite.folder, suite.settings, sorted(filter(os.path.isfile, set(suite.files)))

    def work_out() -> str:
        digest = hashlib.sha256(settings.encode())
        for path in files:
            digest.update(b"\0" + os.fsencode(os.path.relpath(path, folder)) + b"\0")
            with suppress(PermissionError), path.open("rb") as file:
                while block := file.read(1 << 20):
                    digest.update(block)
        return digest.hexdigest()[:16]

    # A file may go while it is being read.
    with suppress(FileNotFoundError):
        return remembered(json.dumps(["suite", str(folder), settings]), files, work_out) if files else None
    return None
