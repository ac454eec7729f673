"""Drives `git bisect`, with the user's build command."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import ClassVar

from optrack.diagnose.bisection.checkout import Checkout, GitError
from optrack.diagnose.bisection.probe import UNTESTABLE, Step
from optrack.diagnose.bisection.search import Search
from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import Finding, Question
from optrack.model.text import listing
from optrack.runner.commands import run_supervised
from optrack.runner.target import environment

_COMMIT = r"[0-9a-f]{40,64}"


def _build_failure(search: Search, history: "Commits") -> str | None:
    if history.build is None:
        return None
    code, output = run_supervised(["bash", "-c", history.build], environment(search.target), Path(history.folder))
    return "\n".join([f"the build failed with status {code}", *output.splitlines()[-5:]]) if code else None


def _measure(search: Search, history: "Commits", checkout: Checkout, commit: str, is_end: bool = False) -> Step:
    name = checkout.git("log", "-1", "--abbrev=10", "--format=%h %s", commit)
    if step := search.remembered(name):
        return step
    try:
        checkout.visit(commit, [Path(patch).resolve() for patch in history.patches])
        failure = _build_failure(search, history)
    except GitError as error:
        failure = str(error)
    return (
        search.record(Step(name, UNTESTABLE, note=failure)) if failure else search.measure(name, search.target, is_end)
    )


def _search(search: Search, history: "Commits", checkout: Checkout, old: str, new: str) -> Finding:
    ends = search.differing(*(_measure(search, history, checkout, commit, is_end=True) for commit in (old, new)))
    # Old and new, not good and bad, so that a fix is found like a break.
    said = checkout.attempt("bisect", "start", "--no-checkout", "--term-old=old", "--term-new=new", new, old, "--")
    while not (first := re.search(rf"^({_COMMIT}) is the first", said.stdout, re.MULTILINE)):
        if candidates := re.findall(rf"^{_COMMIT}$", said.stdout, re.MULTILINE):
            names = listing([commit[:10] for commit in candidates], 12)
            return Finding(None, f"The commit that {ends.verb} the case is one of {names}; no more can be tested.")
        if said.returncode:
            return Finding(None, f"git bisect gave up: {(said.stderr or said.stdout).strip()}")
        commit = checkout.commit_of("BISECT_HEAD")
        said = checkout.attempt("bisect", ends.side_of(_measure(search, history, checkout, commit)), commit)
    title = checkout.git("log", "-1", "--abbrev=10", "--format=%h (%s)", first[1])
    return Finding(first[1], f"{title} is the commit that {ends.verb} the case ({ends.change}).")


@dataclass(frozen=True)
class Commits:
    """The commits of a git checkout, between two revisions."""

    question: ClassVar[Question] = "commit"
    folder: str | PathLike[str]
    good: str
    bad: str
    #: A shell command, run in the folder at each step.
    build: str | None = None
    patches: Sequence[str | PathLike[str]] = ()

    def find(self, search: Search) -> Finding:
        if search.options.scheduler:
            raise InputError("--git builds on this host, so it cannot take --scheduler.")
        found = search.state.setdefault("checkout", {})
        checkout = Checkout(Path(self.folder).resolve(), found, search.save)
        if found:
            # The last search was killed; HEAD means what it meant only once the checkout is back.
            checkout.restore()
        old, new = checkout.commit_of(self.good), checkout.commit_of(self.bad)
        if old == new:
            raise InputError("--good and --bad are the same commit.")
        if checkout.attempt("merge-base", "--is-ancestor", new, old).returncode == 0:
            old, new = new, old
        checkout.leave()
        try:
            return _search(search, self, checkout, old, new)
        finally:
            try:
                checkout.restore()
            except GitError as error:
                raise NoVerdict(
                    f"The checkout could not be restored; your work is in `git stash list`. {error}"
                ) from error
            if failure := _build_failure(search, self):
                search.progress.warn(
                    f"The checkout is restored but not rebuilt, so it may hold a step's build: {failure}"
                )
