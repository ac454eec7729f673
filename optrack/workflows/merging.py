"""Takes other databases' runs, baselines and known issues into this one. A run is known by its uid."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from pathlib import Path

from optrack.model.errors import InputError
from optrack.model.runs import Run
from optrack.model.text import digest
from optrack.store import acceptances, findings, known, log, removal, runs
from optrack.store.copying import Copier
from optrack.store.database import Db, open_source
from optrack.workflows import shards

_PROGRESS = ("complete", "stopped", "options", "warnings")


@dataclass(frozen=True)
class Merged:
    """What a merge took in from the other databases."""

    #: Those of this database that the merge met, and the ids of those among them that it added or brought up to date.
    runs: Sequence[Run]
    added: Sequence[int]
    updated: Sequence[int]
    #: How many runs were left out because they were pruned here.
    pruned: int
    baselines: int
    known_issues: int
    warnings: Sequence[str]
    #: The ids of the runs here that are no longer accepted, because another database had revoked them.
    revoked: Sequence[int] = ()


@dataclass
class _Tally:
    """What a merge has done so far. The sets hold ids in the target, and uids for what was left out."""

    added: set[int] = field(default_factory=set)
    updated: set[int] = field(default_factory=set)
    present: set[int] = field(default_factory=set)
    pruned: set[str] = field(default_factory=set)
    revoked: set[int] = field(default_factory=set)
    baselines: int = 0
    known_issues: int = 0

    def note(self, run_id: int, changed: bool) -> None:
        self.present.add(run_id)
        if changed and run_id not in self.added:
            self.updated.add(run_id)


@dataclass(frozen=True)
class Part:
    """A shard, or a run that was merged from shards, in the database where it lies."""

    copier: Copier
    run: Run

    @property
    def uids(self) -> list[str]:
        return [self.run.uid, *(shard.uid for shard in shards.shards_of(self.run))]

    @property
    def can_fold(self) -> bool:
        """A shard that stopped before it had found its cases cannot be matched with the others."""
        return bool(shards.shards_of(self.run)) and runs.has_plan(self.copier.source, self.run.id)

    @cached_property
    def key(self) -> tuple[object, ...]:
        return *shards.sweep_key(self.run), digest("\n".join(sorted(runs.found(self.copier.source, self.run.id))))


def merge_files(target: Path, writing: Callable[[], Db], sources: Sequence[Path]) -> Merged:
    others = [path for path in sources if not (path.exists() and target.exists() and path.samefile(target))]
    if not others and not target.exists():
        raise InputError(f"There is no database {target} yet; name the databases to merge into it.")
    with ExitStack() as opened:
        copies = [opened.enter_context(open_source(path)) for path in dict.fromkeys(others)]
        return merge(writing(), copies)


def merge(db: Db, sources: Sequence[Db]) -> Merged:
    """All or nothing. Finished shards that lie in the target itself are folded too."""
    merged, own, copiers = _Tally(), Copier(db, db), [Copier(source, db) for source in sources]
    with db.transaction():
        arriving = [Part(copier, run) for copier in copiers for run in runs.listed(copier.source, True)]
        for part in sorted(arriving, key=lambda part: part.run.order):
            # A shard that was accepted is the baseline of that shard, so it also stays a run of its own.
            stands_alone = part.run.options.shard and (part.run.accepted or runs.by_uid(db, part.run.uid))
            if stands_alone or not part.can_fold:
                _take_run(part.copier, part.run, merged)
        # An unfinished shard of the target's own may be running now.
        local = [Part(own, run) for run in runs.listed(db) if run.options.shard and run.complete]
        _fold(own, [part for part in (*arriving, *local) if part.can_fold], merged)
        _take_logs(db, copiers, merged)
        _drop_folded(db, merged)
    unfinished = [run for run in runs.listed(db) if run.options.shards and not run.complete]
    pairs = [pair for pair in combinations(unfinished, 2) if {run.id for run in pair} & merged.present]
    warnings = list(filter(None, (shards.why_apart(*pair) for pair in pairs)))
    met = [run for run in runs.listed(db, with_bisect_steps=True) if run.id in merged.present]
    added, updated = sorted(merged.added), sorted(merged.updated)
    revoked = [run.id for run in runs.listed(db) if run.id in merged.revoked and not run.accepted]
    return Merged(met, added, updated, len(merged.pruned), merged.baselines, merged.known_issues, warnings, revoked)


def _counterparts(copier: Copier) -> dict[str, Run]:
    """By uid, the same run in the target. Shards that were joined in each database have another uid in each."""
    ours = {run.id: run for run in runs.listed(copier.target, True)}
    homes = removal.whereabouts(copier.target)
    joined = (run.uid for run in runs.listed(copier.source) if run.options.shards)
    return {uid: ours[home] for uid in joined if (home := homes.get(uid))} | {run.uid: run for run in ours.values()}


def _take_logs(db: Db, copiers: Sequence[Copier], merged: _Tally) -> None:
    accepted, issues = {run.id for run in runs.baselines(db)}, _issues_by_id(db)
    last_act = max((act.id for act in log.read(db).acceptances), default=0)
    for copier in copiers:
        copier.log({run.key: run.id for run in runs.listed(db)})
        for saved in findings.listed(copier.source):
            findings.save(db, saved)
        ours = _counterparts(copier)
        for uid, when, label, notes in runs.relabellings(copier.source):
            if uid in ours and runs.relabel_as_of(db, ours[uid].id, when, label, notes):
                merged.note(ours[uid].id, True)
    acceptances.settle(db)
    known.settle(db)
    now = _issues_by_id(db)
    merged.known_issues = sum(issues.get(key) != now.get(key) for key in issues | now)
    merged.revoked = accepted - {run.id for run in runs.baselines(db)}
    written = log.read(db)
    merged.baselines = len({a.logged.run.id for a in written.acceptances if a.id > last_act} & written.stored)


def _issues_by_id(db: Db) -> dict[int, object]:
    return {issue.id: (issue, issue.openings) for issue in known.listed(db)}


def _drop_folded(db: Db, merged: _Tally) -> None:
    homes = removal.whereabouts(db)
    local = [run for run in runs.listed(db) if run.options.shard and run.complete and not run.accepted]
    if folded := {run.id for run in local if homes.get(run.uid)}:
        removal.drop_runs(db, folded)
        for ids in (merged.added, merged.updated, merged.present):
            ids -= folded


def _take_run(copier: Copier, run: Run, merged: _Tally) -> None:
    db, source = copier.target, copier.source
    ours = runs.by_uid(db, run.uid)
    if ours is None and run.uid in (absorbed := removal.whereabouts(db)) and not (run.accepted and absorbed[run.uid]):
        merged.pruned.add(run.uid)
        return
    if is_new := ours is None:
        ours = runs.create(db, run)
        copier.journal(run.id, ours.id)
        runs.set_deselected(db, ours.id, runs.deselected(source, run.id))
        merged.added.add(ours.id)
    assert ours is not None
    moved_on = is_new or (run.counts, runs.attempts_made(source, run.id)) != (
        ours.counts,
        runs.attempts_made(db, ours.id),
    )
    taken = moved_on and copier.results(run.id, ours.id)
    changed = is_new or bool(taken) or (run.complete and not ours.complete)
    if changed and run.complete >= ours.complete:
        if runs.has_plan(source, run.id):
            runs.set_plan(db, ours.id, runs.plan(source, run.id), runs.found(source, run.id))
        runs.update(db, ours.id, **{name: getattr(run, name) for name in _PROGRESS})
    merged.note(ours.id, changed)


def _fold(own: Copier, parts: list[Part], merged: _Tally) -> None:
    db = own.target
    # Shards that arrive together belong together, before any of them fills a gap in an earlier sweep.
    sweeps: list[list[Part]] = []
    for part in sorted(parts, key=lambda part: (not part.run.options.shards, part.run.order)):
        absorbed = removal.whereabouts(db)
        homes = [absorbed[uid] for uid in part.uids if uid in absorbed]
        if homes and homes[0] is None:
            merged.pruned.add(part.run.uid)
        elif homes:
            _fold_into(homes[0] or 0, [part], merged)
        elif sweep := _sweep_for([part], sweeps):
            sweep.append(part)
        else:
            sweeps.append([part])
    for sweep in sorted(sweeps, key=lambda sweep: max(part.run.started for part in sweep)):
        waiting = [[Part(own, run)] for run in runs.listed(db) if run.options.shards and not run.complete]
        earlier = _sweep_for(sweep, waiting)
        _fold_into(earlier[0].run.id if earlier else _begin(sweep[0], merged), sweep, merged)


def _sweep_for(arriving: list[Part], sweeps: list[list[Part]]) -> list[Part] | None:
    """The one that has one of these shards already; else the newest with room, preferring the same label."""
    uids, first = {uid for part in arriving for uid in part.uids}, arriving[0]
    if same := next((sweep for sweep in sweeps if any(uids.intersection(part.uids) for part in sweep)), None):
        return same
    new = [shard for part in arriving for shard in shards.shards_of(part.run)]
    fitting = [
        sweep
        for sweep in reversed(sweeps)
        if shards.have_room([s for part in sweep for s in shards.shards_of(part.run)], new)
        and sweep[0].key == first.key
    ]
    return min(fitting, key=lambda sweep: sweep[0].run.label != first.run.label, default=None)


def _begin(first: Part, merged: _Tally) -> int:
    uid = first.run.uid if first.run.options.shards else ""
    found = runs.found(first.copier.source, first.run.id)
    run = runs.create(first.copier.target, replace(first.run, uid=uid, complete=False), found)
    runs.set_deselected(first.copier.target, run.id, runs.deselected(first.copier.source, first.run.id))
    removal.note_folded(first.copier.target, [run.uid], run.id)
    merged.added.add(run.id)
    return run.id


def _fold_into(run_id: int, parts: list[Part], merged: _Tally) -> None:
    db = parts[0].copier.target
    before = after = runs.get(db, run_id)
    taken = 0
    for part in parts:
        taken += part.copier.results(part.run.id, run_id)
        after = shards.with_shards_of(after, part.run)
        removal.note_folded(db, part.uids, run_id)
    if changed := bool(taken) or after != before or run_id in merged.added:
        names = ("options", "stack", "label", "started", "warnings")
        shards.settle(db, runs.update(db, run_id, **{name: getattr(after, name) for name in names}))
    merged.note(run_id, changed)
