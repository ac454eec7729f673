"""What the screens share: the database, its runs, and the pair that is being compared."""

import gc
import threading
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from optrack import Database
from optrack.compare.comparison import default_base
from optrack.compare.tickets import Ticket
from optrack.model.errors import NoVerdict
from optrack.model.known import KnownIssue
from optrack.model.runs import Run
from optrack.present.review import Review

#: Run ids: the base, and the new run.
Pair = tuple[int | None, int | None]
#: A comparison of more flips is let go before another is read, or the tickets are, for want of memory to hold both.
MANY_FLIPS = 20_000
_MOST_WAITS, _WAIT_SECONDS = 20, 0.25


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
        return next((run for run in reversed(runs) if run.purpose != "follow-up"), runs[-1] if runs else None)


@dataclass(frozen=True)
class SelectedCases:
    """What the cursor is on, and so what an action applies to."""

    run: Run
    cases: list[str]
    #: The run that it is being compared with.
    base: Run | None = None


class Workspace:
    """The methods that query are for worker threads; the rest only read what those have loaded."""

    def __init__(self, path: Path, base: str | None = None, new: str = "latest") -> None:
        self.db = Database(path)
        # A broken optrack.toml is refused here. Later, it would leave a screen comparing for ever.
        _ = self.db.settings
        self.contents = self._read()
        self.drift = False
        self._review: tuple[object, Review] | None = None
        self._released: weakref.ref[Review] | None = None
        self._comparing = threading.Lock()
        self.pair: Pair = (None, None)
        if base:
            self.pair = self.db.get_run(base).id, self.db.get_run(new).id
        elif latest := self.contents.latest:
            self.pair = self.pair_for(latest)

    def _version(self) -> object:
        # A private copy is replaced when its file changes, and each connection has its own count.
        store = self.db.store
        return store, store.version()

    def _read(self) -> Contents:
        version = self._version()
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

    def pair_for(self, new: Run) -> Pair:
        with suppress(NoVerdict):
            return default_base(self.db.store, new).id, new.id
        return None, new.id

    def reread(self) -> tuple[Contents, Pair | None] | None:
        """None when nothing was written. A pair comes with it when the one in use lacks a run that can be had."""
        if self._version() == self.contents.version:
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

    def _review_key(self, base: Run | None, new: Run | None) -> tuple[object, bool]:
        return self.cache_key(base, new), self.drift

    @property
    def holds_many_flips(self) -> bool:
        kept = self._review
        return kept is not None and len(kept[1].flips) > MANY_FLIPS

    @property
    def holds_outdated_flips(self) -> bool:
        """So many that they cannot stay up while the new ones are read. Those of a run in progress have to."""
        kept, new = self._review, self.new
        outdated = kept and new and new.complete and kept[0] != self._review_key(self.base, new)
        return bool(outdated) and self.holds_many_flips

    def release_flips(self) -> None:
        if (kept := self._review) and len(kept[1].flips) > MANY_FLIPS:
            self._released, self._review = weakref.ref(kept[1]), None

    def _await_release(self) -> None:
        """A query about the old flips may still be under way, or a cycle of references may hold them."""
        released, self._released = self._released, None
        for _ in range(_MOST_WAITS):
            if released and released():
                gc.collect()
            if not (released and released()):
                return
            time.sleep(_WAIT_SECONDS)

    def review(self, base: Run, new: Run) -> Review:
        with self._comparing:
            key = self._review_key(base, new)
            kept = self._review
            if kept is None or kept[0] != key:
                kept = self._review = None
                self._await_release()
                kept = self._review = key, self.db.compare(base, new, drift=key[1])
            return kept[1]

    def tickets(self) -> list[Ticket]:
        with self._comparing:
            if self.contents.issues:
                # A comparison that was under way may have ended since the screens let go.
                self.release_flips()
            self._await_release()
        return self.db.tickets()
