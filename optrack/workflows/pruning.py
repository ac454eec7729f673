"""Decides what `optrack prune` may drop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from optrack.compare import tickets
from optrack.model.errors import InputError
from optrack.model.options import check_number
from optrack.model.runs import SIDE_PURPOSES, Run, days_ago
from optrack.store import known, removal, runs
from optrack.store.database import Db, DiskFull, open_for_writing
from optrack.store.full_disk import edited_elsewhere

#: An incomplete run younger than this may still be running, or about to be resumed.
UNFINISHED_DAYS = 7


@dataclass(frozen=True)
class PrunePolicy:
    """Which runs count as old, and how much of them to drop."""

    #: A run is old when it is older than this, and not one of the newest `keep_last`.
    days: float = 90
    keep_last: int = 1
    whole_runs: bool = False
    old_baselines: bool = False
    #: The ids of runs to drop whatever their age, and then nothing else is pruned.
    runs: tuple[int, ...] = ()
    #: Drops those even if they are evidence for a known issue, or may still be running.
    force: bool = False

    def __post_init__(self) -> None:
        check_number("days", self.days)
        check_number("keep_last", self.keep_last)


@dataclass(frozen=True)
class PrunePlan:
    """What pruning would drop, and what it would keep."""

    policy: PrunePolicy
    #: They lose their kernel texts.
    old: list[Run]
    #: They go altogether: all of `old`, or none.
    dropped: list[Run]
    #: Old too, but kept whole, with the reason.
    kept: list[tuple[Run, str]]
    texts: int
    text_bytes: int
    #: By run id, how many recorded launches go.
    launches: Mapping[int, int] = field(default_factory=dict)

    @property
    def is_empty(self) -> bool:
        return not (self.texts or self.dropped or self.launches)


def _evidence(db: Db) -> dict[int, str]:
    return tickets.evidence(db, known.listed(db))


def _still_compared_with(listed: list[Run], recently: str) -> dict[int, str]:
    """By run id, why a run that is no baseline now is still needed as one."""
    unfinished = {run.options.baseline: run for run in listed if not run.complete and run.started > recently}
    return {run.id: f"the baseline of {unfinished[run.uid].title}" for run in listed if run.uid in unfinished}


def _still_replayed(aged: list[Run], staying: list[Run]) -> dict[int, str]:
    """By run id, the baseline or unfinished run that could not be repeated without that run's launches or kernels."""
    users = {
        run.options.path: run for run in staying if run.accepted or (not run.complete and run.purpose != "follow-up")
    }
    return {run.id: f"the source of {users[run.uid].title}" for run in aged if run.uid in users}


def _plan_for_named(db: Db, policy: PrunePolicy) -> PrunePlan:
    """A run that was named and has to stay is an error, where an old one is only spared."""
    named = [runs.get(db, run_id) for run_id in dict.fromkeys(policy.runs)]
    staying = [run for run in runs.listed(db, with_bisect_steps=True) if run.id not in policy.runs]
    recently = days_ago(UNFINISHED_DAYS)
    reasons = {run_id: f"is evidence for {ticket}" for run_id, ticket in _evidence(db).items()}
    reasons |= {run_id: f"is {why}" for run_id, why in _still_replayed(named, staying).items()}
    awaited = {run.options.baseline: run for run in staying if not run.complete and run.started > recently}
    reasons |= {run.id: f"is the baseline of {awaited[run.uid].title}" for run in named if run.uid in awaited}
    unfinished = (run for run in named if not (run.complete or run.stopped) and run.started > recently)
    reasons |= {run.id: "may still be running" for run in unfinished}
    for run in named:
        if run.accepted:
            raise InputError(f"{run.title} is accepted. Take that back first with `optrack baseline revoke {run.id}`.")
        if run.id in reasons and not policy.force:
            raise InputError(f"{run.title} {reasons[run.id]}; --force drops it all the same.")
    return _plan_of(db, policy, named, named, [])


def plan(db: Db, policy: PrunePolicy) -> PrunePlan:
    if policy.runs:
        return _plan_for_named(db, policy)
    listed, everything = runs.listed(db), runs.listed(db, with_bisect_steps=True)
    newest = (
        [run for run in listed if run.purpose not in SIDE_PURPOSES][-policy.keep_last :][:1] if policy.keep_last else []
    )
    recorded = removal.recorded(db)
    cutoff = days_ago(policy.days)
    aged = [run for run in everything if run.started <= cutoff and all(run.order < other.order for other in newest)]
    reasons = {run_id: f"evidence for {ticket}" for run_id, ticket in _evidence(db).items()} if aged else {}
    recently = days_ago(UNFINISHED_DAYS)
    reasons |= {run.id: "may still be running" for run in aged if not run.complete and run.started > recently}
    # It cannot be made again once its driver has gone. A check has a label every week, and is recorded unasked.
    named = (run for run in aged if run.label and run.purpose == "run" and run.id in recorded and not policy.whole_runs)
    reasons |= {run.id: "a labelled recording" for run in named}
    reasons |= {run.id: "an earlier baseline" for run in aged if run.accepted and not policy.old_baselines}
    reasons |= _still_compared_with(everything, recently)
    reasons |= {run.id: "a baseline" for run in runs.current_baselines(db)}
    going = {run.id for run in aged} - reasons.keys()
    staying = [run for run in everything if run.id not in going]
    reasons = _still_replayed(aged, staying) | reasons
    old = [run for run in aged if run.id not in reasons]
    kept = [(run, reasons[run.id]) for run in aged if run.id in reasons]
    return _plan_of(db, policy, old, old if policy.whole_runs else [], kept)


def _plan_of(db: Db, policy: PrunePolicy, old: list[Run], dropped: list[Run], kept: list[tuple[Run, str]]) -> PrunePlan:
    texts, text_bytes = removal.spare_texts(db, [run.id for run in old], [run.id for run in dropped])
    recorded = removal.recorded(db)
    launches = {run.id: recorded[run.id] for run in old if run.id in recorded}
    return PrunePlan(policy, old, dropped, kept, texts, text_bytes, launches)


class Pruned(NamedTuple):
    """What pruning dropped, and the database's size before and after."""

    plan: PrunePlan
    bytes_before: int
    bytes_after: int


def prune(path: Path, shown: PrunePlan, warn: Callable[[str], None]) -> Pruned:
    """On a full disk, where SQLite cannot even delete, the work is done on a copy."""

    def work(db: Db) -> Pruned:
        before, done = removal.size(db), carry_out(db, shown)
        if not removal.shrink(db):
            warn("there was no room to rewrite the file, so it keeps its size; new results will fill the freed space.")
        return Pruned(done, before, removal.size(db))

    try:
        with open_for_writing(path) as db:
            return work(db)
    except DiskFull:
        with edited_elsewhere(path, warn) as db:
            return work(db)


def carry_out(db: Db, shown: PrunePlan) -> PrunePlan:
    """Drops no more than was shown, and nothing that has come to be needed since."""
    with db.transaction():
        now = plan(db, shown.policy)
        agreed = {run.id for run in shown.old}
        old, dropped = ([run for run in listed if run.id in agreed] for listed in (now.old, now.dropped))
        done = _plan_of(db, shown.policy, old, dropped, now.kept)
        removal.prune(db, [run.id for run in old], [run.id for run in dropped])
    return done
