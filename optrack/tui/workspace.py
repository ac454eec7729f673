"""What the screens share: the database, its runs, and the pair that is being compared."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from optrack import Database
from optrack.model.errors import NoVerdict
from optrack.model.flips import Flip
from optrack.model.known import KnownIssue
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.present.review import Review

#: Run ids: the base, and the new run.
Pair = tuple[int | None, int | None]


@dataclass(frozen=True)
class Contents:
    #: Changes whenever anything is written.
    version: object
    #: Oldest first, with the steps of bisections.
    by_id: dict[int, Run]
    issues: list[KnownIssue]

    @property
    def runs(self) -> list[Run]:
        return [run for run in self.by_id.values() if run.purpose != "bisect"]

    @property
    def latest(self) -> Run | None:
        runs = self.runs
        return next((run for run in reversed(runs) if run.purpose not in SIDE_PURPOSES), runs[-1] if runs else None)


@dataclass(frozen=True)
class SelectedCases:
    """What the cursor is on, and so what an action applies to."""

    run: Run
    cases: list[str]
    #: The run that it is being compared with.
    base: Run | None = None
    #: The newer run of that comparison, if it shows a failure that was found in `run`.
    shown_in: Run | None = None


class Workspace:
    """The methods that query are for worker threads; the rest only read what those have loaded."""

    def __init__(self, path: Path, base: str | None = None, new: str = "latest") -> None:
        self.db = Database(path)
        # A broken optrack.toml is refused here. Later, it would leave a screen comparing for ever.
        _ = self.db.settings
        self.contents = self._read()
        self.drift = False
        self._review: tuple[object, Review] | None = None
        self._comparing = threading.Lock()
        self.pair: Pair = (None, None)
        if base:
            self.pair = self.db.get_run(base).id, self.db.get_run(new).id
        elif latest := self.contents.latest:
            self.pair = self.pair_for(latest)

    def _read(self) -> Contents:
        version = self.db.views.version()
        return Contents(version, {run.id: run for run in self.db.runs(bisect_steps=True)}, self.db.known_issues())

    @property
    def runs(self) -> list[Run]:
        return self.contents.runs

    @property
    def base(self) -> Run | None:
        return self.contents.by_id.get(self.pair[0] or 0)

    @property
    def new(self) -> Run | None:
        return self.contents.by_id.get(self.pair[1] or 0)

    def select(self, flip: Flip | None, cases: list[str], base: Run | None, new: Run) -> SelectedCases:
        """The cases in the run where that flip's failure was found, unless that run has been pruned."""
        if flip and flip.found_in and flip.found_in.id in self.contents.by_id:
            return SelectedCases(flip.found_in, cases, base, shown_in=new)
        return SelectedCases(new, cases, base)

    def pair_for(self, new: Run) -> Pair:
        with suppress(NoVerdict):
            return self.db.views.default_base(new).id, new.id
        return None, new.id

    def pair_after(self, run_id: int) -> Pair | None:
        """That of the newest run that was made after this one."""
        made = [run for run in self.db.runs() if run.id > run_id and run.purpose != "follow-up"]
        return self.pair_for(made[-1]) if made else None

    def reread(self) -> tuple[Contents, Pair | None] | None:
        """None when nothing was written. A pair comes with it when the one in use lacks a run that can be had."""
        if self.db.views.version() == self.contents.version:
            return None
        fresh = self._read()
        if all(run_id in fresh.by_id for run_id in self.pair) or not fresh.latest:
            return fresh, None
        pair = self.pair_for(fresh.latest)
        keep = pair == self.pair or (pair[0] is None and self.pair[1] in fresh.by_id)
        return fresh, None if keep else pair

    def cache_key(self, *of: Run | None) -> tuple[object, ...]:
        """Changes when anything said about these runs may have. A further attempt or timing changes no count."""
        growing = any(run and (not run.complete or run.options.timed) for run in of)
        return of, self.contents.issues, growing and self.contents.version

    def review(self, base: Run, new: Run) -> Review:
        with self._comparing:
            key = self.cache_key(base, new), self.drift
            if self._review is None or self._review[0] != key:
                # Or it would be held while the next is made.
                self._review = None
                self._review = key, self.db.compare(base, new, drift=key[1])
            return self._review[1]
