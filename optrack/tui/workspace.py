"""What the screens share: the database, its runs, and the pair that is being compared."""

import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from optrack.compare.comparison import compare, default_base
from optrack.model.errors import NoVerdict
from optrack.model.known import KnownIssue
from optrack.model.runs import Run
from optrack.present.review import Review
from optrack.store import known, runs
from optrack.store.database import Db, open_for_reading

#: Run ids: the base, and the new run.
Pair = tuple[int | None, int | None]


@dataclass(frozen=True)
class Contents:
    db: Db
    version: int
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
class Subject:
    """What the cursor is on, and so what an action applies to."""

    run: Run
    cases: list[str]
    #: The run that it is being compared with.
    base: Run | None = None


def _read(db: Db) -> Contents:
    return Contents(db, db.version(), {run.id: run for run in runs.listed(db, True)}, known.listed(db))


class Workspace:
    """The methods that query are for worker threads; the rest only read what those have loaded."""

    def __init__(self, path: Path, base: str | None = None, new: str = "latest") -> None:
        self.path = path
        self.contents = _read(open_for_reading(path))
        self.drift = False
        self._review: tuple[object, Review] | None = None
        self._comparing = threading.Lock()
        self.pair: Pair = (None, None)
        if base:
            self.pair = runs.resolve(self.db, base).id, runs.resolve(self.db, new).id
        elif latest := self.contents.latest:
            self.pair = self.pair_for(latest)

    @property
    def db(self) -> Db:
        return self.contents.db

    @property
    def runs(self) -> list[Run]:
        return self.contents.runs

    @property
    def base(self) -> Run | None:
        return self.contents.by_id.get(self.pair[0] or 0)

    @property
    def new(self) -> Run | None:
        return self.contents.by_id.get(self.pair[1] or 0)

    def pair_for(self, new: Run, db: Db | None = None) -> Pair:
        with suppress(NoVerdict):
            return default_base(db or self.db, new).id, new.id
        return None, new.id

    def reread(self) -> tuple[Contents, Pair | None] | None:
        """None when nothing was written. A pair comes with it when the one in use lacks a run that can be had."""
        # A database that did not exist was read as an empty stand-in, which no writer can reach.
        if not self.contents.by_id and self.path.exists():
            fresh = _read(open_for_reading(self.path))
            if not fresh.by_id:
                fresh.db.close()
                return None
        elif self.db.version() != self.contents.version:
            fresh = _read(self.db)
        else:
            return None
        if all(run_id in fresh.by_id for run_id in self.pair) or not fresh.latest:
            return fresh, None
        pair = self.pair_for(fresh.latest, fresh.db)
        keep = pair == self.pair or (pair[0] is None and self.pair[1] in fresh.by_id)
        return fresh, None if keep else pair

    def stamp(self, *of: Run | None) -> tuple[object, ...]:
        """Changes when anything said about these runs may have. A further attempt changes no count."""
        growing = any(run and not run.complete for run in of)
        return of, self.contents.issues, growing and self.contents.version

    def review(self, base: Run, new: Run) -> Review:
        with self._comparing:
            key = self.stamp(base, new), self.drift
            if self._review is None or self._review[0] != key:
                # Let go first: two comparisons of 75,000 flips should not be held together.
                self._review = None
                self._review = key, Review(self.db, compare(self.db, base, new, key[1]))
            return self._review[1]
