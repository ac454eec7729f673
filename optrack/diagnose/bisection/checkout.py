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

    def files(self, command: str, *arguments: str) -> list[str]:
        """From the top of the checkout."""
        return self.git("-C", self.top, command, "--name-only", "-z", *arguments).split("\0")[:-1]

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
        # It chooses nothing, and only tells git's other users, and another search, that the checkout is taken.
        self.git("bisect", "start", "--no-checkout")
        self.accept_edits()

    def accept_edits(self) -> None:
        """What the tree holds now is safe elsewhere, or is the work of a patch or a build."""
        self._our_edits = self.git("diff", "HEAD", "--binary")

    def _clean(self) -> None:
        if self.git("diff", "HEAD", "--binary") not in ("", self._our_edits):
            self._stash("edits made during the search")
        self.git("reset", "--hard", "--quiet")

    def _merge(self, commit: str) -> list[str]:
        """Returns the files with conflicts. Their conflicting lines stay as they were, and most are in tests."""
        quietly = ["-c", "core.hooksPath=/dev/null", "-c", "rerere.enabled=false", "-c", "commit.gpgSign=false"]
        merge = [*quietly, "merge", "--no-ff", "--no-commit", "--no-overwrite-ignore", "--no-verify-signatures"]
        tried = self.attempt(*merge, commit)
        if conflicts := self.files("diff", "--diff-filter=U"):
            self.git("reset", "--hard", "--quiet")
            self.attempt(*merge, "--strategy-option=ours", commit)
            # One side has deleted or moved these.
            if left := self.files("diff", "--diff-filter=U"):
                self.git("-C", self.top, "--literal-pathspecs", "reset", "--quiet", "HEAD", "--", *left)
                new = self.git("-C", self.top, "--literal-pathspecs", "ls-files", "-z", "--others", "--", *left)
                for file in new.split("\0")[:-1]:
                    Path(self.top, file).unlink()
        elif tried.returncode:
            raise GitError(f"`git merge` failed in {self.folder}: {(tried.stderr or tried.stdout).strip()}")
        self.git(*quietly, "commit", "--quiet", "--allow-empty", "--message", f"{_STASH_TITLE}: merge {commit}")
        self.git("reset", "--hard", "--quiet")
        return conflicts

    def visit(self, commits: Sequence[str], patches: Sequence[Path]) -> list[str]:
        """Checks out the first commit, and merges the others onto it. Returns the files in which those conflict."""
        self._clean()
        self.git("checkout", "--quiet", "--detach", "--no-overwrite-ignore", commits[0])
        try:
            conflicts = [file for commit in commits[1:] for file in self._merge(commit)]
            for patch in patches:
                # A later commit may hold the patch already.
                if self.attempt("-C", self.top, "apply", "--reverse", "--check", str(patch)).returncode:
                    self.git("-C", self.top, "apply", "--index", str(patch))
        finally:
            self.accept_edits()
        return list(dict.fromkeys(conflicts))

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
