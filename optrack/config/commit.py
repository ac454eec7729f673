"""The commit that this optrack was made from. The build runs this file too, so it imports nothing of optrack."""

import subprocess
from contextlib import suppress
from pathlib import Path


def commit() -> str:
    here = Path(__file__).resolve()
    # A build or `git archive` writes the commit over this file's placeholder.
    if not (written := here.with_name("commit.txt").read_text(encoding="utf-8").strip()).startswith("$"):
        return written
    # Named outright, or a copy that lies in somebody's repository would claim that one's commit.
    root = here.parents[2]
    command = ["git", f"--git-dir={root}/.git", "describe", "--always", "--dirty", "--exclude=*"]
    with suppress(OSError, subprocess.CalledProcessError):
        return subprocess.run(command, cwd=root, capture_output=True, text=True, check=True).stdout.strip()
    return "unknown"
