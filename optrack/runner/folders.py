"""Walks a folder that a user has named."""

import os
from collections.abc import Iterator
from pathlib import Path

from optrack.model.errors import InputError


def files_under(folder: Path, sought: str) -> Iterator[Path]:
    """In order, through links, and each folder once. `sought` is for the error."""

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot look for {sought} in {error.filename}: {error.strerror}.")

    seen = set()
    for at, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(at)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders.sort()
        # macOS leaves a `._` file beside each file that it copies to another system.
        yield from (Path(at, name) for name in sorted(names) if not name.startswith("._"))


def require_empty(folder: Path) -> None:
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is already there and is not an empty folder; choose another with -o.")
