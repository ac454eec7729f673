"""Searches a git history with the user's build command: its first parents, and then inside a guilty merge.

A commit that a merge brings in may come from another project, and lack what the case needs. So it is never tested
alone, but merged onto what came before that merge.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import ClassVar, NamedTuple

from optrack.diagnose.bisection.checkout import Checkout, GitError
from optrack.diagnose.bisection.line import changes, conclusion
from optrack.diagnose.bisection.search import Ends, Search
from optrack.diagnose.bisection.step import Step
from optrack.model.errors import InputError, NoVerdict
from optrack.model.findings import Finding, Question
from optrack.model.text import listing
from optrack.runner.commands import run_supervised
from optrack.runner.target import Target, environment


class _Point(NamedTuple):
    commit: str
    #: The commit is merged onto the first of these, after the others.
    onto: tuple[str, ...] = ()
    #: The merge that brought it in.
    within: "_Point | None" = None


def _build_failure(search: Search, history: "Commits") -> str | None:
    if history.build is None:
        return None
    code, output = run_supervised(["bash", "-c", history.build], environment(search.target), Path(history.folder))
    return "\n".join([f"the build failed with status {code}", *output.splitlines()[-5:]]) if code else None


class _Walk:
    def __init__(self, search: Search, history: "Commits", checkout: Checkout) -> None:
        self._search, self._history, self._checkout = search, history, checkout
        self._built: _Point | None = None
        #: By the commit that was merged, the files in which it conflicted.
        self._conflicts: dict[str, list[str]] = search.state.setdefault("conflicts", {})

    def _title(self, commit: str, form: str = "%h (%s)") -> str:
        return self._checkout.git("log", "-1", "--abbrev=10", f"--format={form}", commit)

    def _place(self, point: _Point) -> Target:
        if point != self._built:
            self._built, patches = None, [Path(patch).resolve() for patch in self._history.patches]
            self._conflicts[point.commit] = self._checkout.visit([*point.onto, point.commit], patches)
            if failure := _build_failure(self._search, self._history):
                raise InputError(failure)
            self._built = point
        return self._search.target

    def _step(self, point: _Point, is_end: bool = False) -> Step:
        name = self._title(point.commit, "%h %s") + (f", merged onto {point.onto[0][:10]}" if point.onto else "")
        return self._search.measure(name, lambda: self._place(point), is_end, named_whole=True)

    def _first_parents(self, tip: str, without: Sequence[str]) -> list[str]:
        """Oldest first."""
        return self._checkout.git("rev-list", "--first-parent", "--reverse", tip, "--not", *without, "--").split()

    def _parents(self, commit: str) -> list[str]:
        return self._title(commit, "%P").split()

    def _brought_in(self, merge: _Point, before: _Point) -> list[_Point]:
        """Empty for any other commit."""
        onto, branches = (*before.onto, before.commit), self._parents(merge.commit)[1:2]
        return [_Point(commit, onto, merge) for tip in branches for commit in self._first_parents(tip, onto)]

    def _blame(self, point: _Point, before: _Point, ends: Ends) -> Finding:
        sentence = f"{self._title(point.commit)} is the commit that {ends.verb} the case ({ends.change})."
        if before.within == point:
            files = listing(self._conflicts.get(before.commit, []))
            sentence += " The commits that it brings in do not, so look at how it merges them"
            sentence += f": they conflict in {files}, where they were left out." if files else "."
        if point.within:
            merge = point.within
            while merge.within:
                merge = merge.within
            sentence += f" It came in with {self._title(merge.commit)}, and was tested merged onto that one's parent."
            changed = self._checkout.files("diff", f"{point.commit}^", point.commit)
            if files := listing([file for file in self._conflicts.get(point.commit, []) if file in changed]):
                sentence += f" Lines that conflict there, in {files}, were left out."
        return Finding(point.commit, sentence)

    def _undecided(self, left: Sequence[_Point], ends: Ends) -> Finding:
        names = listing([point.commit[:10] for point in left], 12)
        sentence = f"The commit that {ends.verb} the case ({ends.change}) is one of {names}; no more can be tested."
        return Finding(None, sentence)

    def _along(self, whole: Ends, line: Sequence[_Point]) -> Iterator[tuple[Ends, Finding]]:
        for among, ends in changes(whole, 0, len(line) - 1, lambda n: self._step(line[n])):
            before, left = line[among[0] - 1], [line[n] for n in among]
            # Only the first follows a point that could be tested, onto which its commits can be merged.
            opened = any(point.within == left[0] for point in line)
            inside = [] if opened else self._brought_in(left[0], before)
            found = list(self._along(whole, [before, *inside, *left])) if inside else []
            own = self._undecided(left, ends) if left[1:] else self._blame(left[0], before, ends)
            for part, finding in found or [(ends, own)]:
                if finding.culprit is None and own.culprit:
                    finding = replace(own, sentence=f"{own.sentence} It is a merge. {finding.sentence}")
                yield part, finding

    def between(self, old: str, new: str) -> Finding:
        whole = self._search.differing(*(self._step(_Point(commit), is_end=True) for commit in (old, new)))
        line = self._first_parents(new, [old])
        if not (parents := self._parents(line[0])):
            raise InputError(f"The first parents of {new[:10]} never meet the history of {old[:10]}.")
        # As when one end is a release's tag, and the other is the main branch.
        if (fork := parents[0]) != old:
            at_fork = self._step(_Point(fork))
            if whole.judges(at_fork) and whole.differ(whole.old, at_fork):
                found = self.between(fork, old)
                where = f"The ends' histories part at {fork[:10]}, and the case changes on the way to {old[:10]}."
                if not whole.differ(at_fork, whole.new):
                    return replace(found, sentence=f"{where} {found.sentence}")
                later = self.between(fork, new)
                also = [each for each in (found.culprit, *found.also, *later.also) if each is not None]
                return replace(later, sentence=f"{later.sentence} {where} {found.sentence}", also=also)
            line = [fork, *line] if whole.judges(at_fork) else [old, fork, *line]
        else:
            line = [old, *line]
        return conclusion(whole, list(self._along(whole, list(map(_Point, line)))))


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
        if checkout.attempt("merge-base", old, new).returncode:
            raise InputError("--good and --bad have no history in common. A shallow clone may lack it.")
        if checkout.attempt("merge-base", "--is-ancestor", new, old).returncode == 0:
            old, new = new, old
        checkout.leave()
        try:
            return _Walk(search, self, checkout).between(old, new)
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
