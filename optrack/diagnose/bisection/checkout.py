"""Moves a git checkout from commit to commit, and puts it back as it was found."""

import logging
import os
import shlex
import subprocess
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from optrack.model.errors import InputError

_BUSY_MARKERS = ("BISECT_START", "MERGE_HEAD", "CHERRY_PICK_HEAD", "REVERT_HEAD", "rebase-merge", "rebase-apply")
_STASH_TITLE = "optrack bisect"


class GitError(InputError):
    pass


class Checkout:
    """`found` is where it stood, kept through `save`, so that a search that was killed can still restore it."""

    def __init__(self, folder: Path, found: dict[str, Any], save: Callable[[], None]) -> None:
        self.folder, self._found, self._save = folder, found, save
        self._our_edits = ""
        self.top = self.git("rev-parse", "--show-toplevel")

    def attempt(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        # A stash is a commit, and needs an author even on a machine that has never had one.
        identity = ["-c", "user.name=optrack", "-c", "user.email=optrack@localhost"]
        logging.getLogger(__name__).debug("git %s, in %s", shlex.join(arguments), self.folder)
        return subprocess.run(
            ["git", "-C", str(self.folder), *identity, *arguments],
            env={**os.environ, "LC_ALL": "C"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            # Ctrl-C must not stop git halfway through rewriting the tree.
            start_new_session=True,
        )

    def git(self, *arguments: str) -> str:
        done = self.attempt(*arguments)
        if done.returncode:
            raise GitError(f"`git {arguments[0]}` failed in {self.folder}: {(done.stderr or done.stdout).strip()}")
        return done.stdout.strip()

    def commit_of(self, revision: str) -> str:
        done = self.attempt("rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if done.returncode:
            raise InputError(f"{revision!r} is not a commit of {self.folder}.")
        return done.stdout.strip()

    def _stash(self, what: str) -> str | None:
        """Untracked files stay where they are: no step may overwrite them."""
        if stash := self.git("stash", "create"):
            self.git("stash", "store", "--message", f"{_STASH_TITLE}: {what}", stash)
        return stash or None

    def leave(self) -> None:
        for marker in _BUSY_MARKERS:
            if (self.folder / self.git("rev-parse", "--git-path", marker)).exists():
                raise InputError(
                    f"{self.folder} is in the middle of a bisection, merge or rebase ({marker}); finish that first."
                    " If `optrack bisect` was killed there, the same command resumes it and restores your work."
                )
        branch = self.attempt("symbolic-ref", "--quiet", "--short", "HEAD").stdout.strip()
        self._found.update(head=branch or self.commit_of("HEAD"), stash=self._stash("your uncommitted work"))
        self._save()
        self.accept_edits()

    def accept_edits(self) -> None:
        """What the tree holds now is safe elsewhere, or is the work of a patch or a build."""
        self._our_edits = self.git("diff", "HEAD", "--binary")

    def _clean(self) -> None:
        if self.git("diff", "HEAD", "--binary") not in ("", self._our_edits):
            self._stash("edits made during the search")
        self.git("reset", "--hard", "--quiet")

    def visit(self, commit: str, patches: Sequence[Path]) -> None:
        self._clean()
        self.git("checkout", "--quiet", "--detach", "--no-overwrite-ignore", commit)
        try:
            for patch in patches:
                # A later commit may hold the patch already.
                if self.attempt("-C", self.top, "apply", "--reverse", "--check", str(patch)).returncode:
                    self.git("-C", self.top, "apply", "--index", str(patch))
        finally:
            self.accept_edits()

    def restore(self) -> None:
        self._clean()
        self.attempt("bisect", "reset")
        self.git("checkout", "--quiet", self._found["head"], "--")
        if stash := self._found["stash"]:
            self.git("stash", "apply", "--index", "--quiet", stash)
            stashes = self.git("stash", "list", "--format=%H").split()
            if stash in stashes:
                self.git("stash", "drop", "--quiet", f"stash@{{{stashes.index(stash)}}}")
        self._found.clear()
        self._save()
