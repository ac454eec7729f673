"""All that a review takes from the store.

While the database is open, only what is asked for is read, so that a screen need not wait for 75,000 flips' details.
Before the database is closed or pruned, `finish` reads the rest, and the records stand alone from then on.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, wraps
from pathlib import Path
from typing import Any, TypeVar, cast
from weakref import WeakSet

from optrack.compare import stages
from optrack.compare.attribution import RuledOut, ruled_out
from optrack.compare.clusters import Cluster, Families, cluster, families_of
from optrack.compare.comparison import Comparison, default_base, failed_checks
from optrack.compare.effects import Effect, effects_of
from optrack.compare.grid import Grid, grid
from optrack.compare.series import Past, past_of_pair, trend_of
from optrack.compare.standing import FixedIssue, Standing, fixed_issues, standing_failures
from optrack.compare.statistics import KernelComparison, compare_kernels
from optrack.compare.tickets import Ticket, follow
from optrack.model.findings import SavedFinding
from optrack.model.flips import Flip
from optrack.model.results import Detail, Result
from optrack.model.runs import Run
from optrack.present.runs import recording_note
from optrack.store import findings, interned, known, results
from optrack.store.database import Db
from optrack.store.touched import Touched, touched_between

Reader = TypeVar("Reader", bound=Callable[..., Any])
_unfinished: "WeakSet[Records]" = WeakSet()
_lock = threading.Lock()


def _until_finished(read: Reader) -> Reader:
    """Reads afresh for each call. Once finished, it answers with what it read for the whole comparison."""

    @wraps(read)
    def method(self: "Records", *wanted: Any) -> Any:
        return self._kept[read.__name__] if self._kept else read(self, *wanted)

    return cast(Reader, method)


def unfinished_records(path: Path) -> "list[Records]":
    """Those of this database that are still in use."""
    with _lock:
        return [records for records in _unfinished if records.path == path.resolve()]


class Records:
    def __init__(self, db: Db, comparison: Comparison, of_check: bool) -> None:
        self.path, self._db, self._comparison, self._of_check = db.path.resolve(), db, comparison, of_check
        self._base, self._new, self._flips = comparison.base, comparison.new, comparison.flips
        self._kept: dict[str, Any] = {}
        with _lock:
            _unfinished.add(self)

    def reads(self, connections: Sequence[Db]) -> bool:
        return self._db in connections

    def abandon(self) -> None:
        with _lock:
            _unfinished.discard(self)

    def finish(self) -> None:
        self.abandon()
        for name, part in vars(Records).items():
            if isinstance(part, cached_property):
                getattr(self, name)
        ran = self.results()
        shown = [*ran, *(side for flip in self._flips for side in (flip.before, flip.after) if side)]
        self._kept = {
            "results": ran,
            "details": self.details(shown),
            "causes": self.causes(shown),
            "ruled_out": self.ruled_out(self._flips),
            "families": self.families(self._flips),
            "findings": self.findings(),
            "tickets": self.tickets(),
        }

    @_until_finished
    def results(self) -> list[Result]:
        """Of the new run."""
        return results.of_run(self._db, self._new.id)

    @_until_finished
    def details(self, shown: Iterable[Result]) -> dict[int | None, Detail]:
        # Another process may have pruned the run.
        return defaultdict(Detail, interned.details(self._db, (result.detail_id for result in shown)))

    def detail(self, result: Result) -> Detail:
        return self.details([result])[result.detail_id]

    @_until_finished
    def causes(self, shown: Iterable[Result]) -> dict[int | None, str]:
        return defaultdict(str, interned.phrases(self._db, (result.cause_id for result in shown)))

    @_until_finished
    def ruled_out(self, flips: Sequence[Flip]) -> RuledOut:
        by_start: dict[str, list[Flip]] = defaultdict(list)
        for flip in flips:
            by_start[(flip.since or self._base).key].append(flip)
        parts = (ruled_out(self._db, some[0].since or self._base, self._new, some) for some in by_start.values())
        return {case: by_run for part in parts for case, by_run in part.items()}

    @_until_finished
    def families(self, flips: Sequence[Flip]) -> dict[bool, Families]:
        """Under True for the fixes, which failed in the base; under False for the others."""
        return {
            fixed: families_of(self._db, run.id, [flip.case for flip in flips if (flip.change == "fixed") == fixed])
            for fixed, run in ((True, self._base), (False, self._new))
        }

    @_until_finished
    def findings(self) -> list[SavedFinding]:
        return findings.listed(self._db)

    @_until_finished
    def tickets(self) -> list[Ticket]:
        return follow(self._db, known.listed(self._db))

    @cached_property
    def first_diffs(self) -> dict[str, str | None]:
        return stages.first_diffs(self._db, self._flips)

    @cached_property
    def clusters(self) -> list[Cluster]:
        return cluster(self._db, self._flips, self.first_diffs)

    @cached_property
    def failed_checks(self) -> list[tuple[Run, Run]]:
        """Each after its base."""
        failed = [] if self._of_check else failed_checks(self._db, self._new, self._comparison.limits)
        return [(default_base(self._db, run), run) for run in failed]

    @cached_property
    def kernels(self) -> KernelComparison:
        return self._comparison.kernels or compare_kernels(self._db, self._base, self._new)

    @cached_property
    def touched(self) -> list[Touched]:
        return touched_between(self._db, self._base.id, self._new.id)

    @cached_property
    def effects(self) -> list[Effect]:
        return effects_of(self._db, self._base, self._new, self.touched)

    @cached_property
    def trend(self) -> Past:
        return trend_of(self._db, self._new)

    @cached_property
    def past(self) -> Past:
        return past_of_pair(self._db, self._base, self._new, self._comparison.numbers.shifts.keys())

    @cached_property
    def standing(self) -> list[Standing]:
        listed = {flip.case for flip in self._flips} | {result.case for result in self._comparison.lone_failures}
        return standing_failures(self._db, self._new, listed)

    @cached_property
    def fixed_issues(self) -> list[FixedIssue]:
        return fixed_issues(self._db, self._new)

    @cached_property
    def no_effect(self) -> str | None:
        return None if self._flips else stages.no_effect(self._db, self._base, self._new)

    @cached_property
    def recording_note(self) -> str | None:
        return recording_note(self._db, self._new)

    @cached_property
    def grid(self) -> Grid:
        return grid(self._db, self._new, self._flips)
