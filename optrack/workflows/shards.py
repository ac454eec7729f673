"""Folds the shards of one sweep into one run."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from typing import Any

from optrack.model.launches import Quick
from optrack.model.run_options import Shard
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.stack import COMPARED_FIELDS, stack_identity
from optrack.model.text import listing
from optrack.runner.op_samples import settle_unexpected_passes
from optrack.store import results, runs
from optrack.store.database import Db


def shards_of(run: Run) -> list[Shard]:
    """Those that a merged run holds; a shard's own; none for any other run."""
    options = run.options
    if not options.shard or run.purpose == "bisect":
        return list(options.shards)
    said = options.coverage, options.confirmation, options.quick
    return [Shard(run.uid, options.shard, run.complete, run.stack["host"], *said)]


def _shard_count(run: Run) -> int:
    return int(shards_of(run)[0].shard.partition("/")[2])


def sweep_key(run: Run) -> tuple[object, ...]:
    """Shards that agree in this, and found the same cases, are parts of one sweep."""
    return (
        stack_identity(run.stack),
        run.variant.key,
        run.selection.key,
        run.engine,
        run.options.args,
        bool(run.options.quick),
        run.purpose == "trial",
        _shard_count(run),
    )


def have_room(held: Sequence[Shard], arriving: Sequence[Shard]) -> bool:
    """A second attempt at a shard that stopped short joins it; a second finished one belongs to another sweep."""
    finished = {shard.shard for shard in held if shard.complete}
    return not any(shard.shard in finished for shard in arriving)


def _joined(texts: Iterable[str | None], separator: str) -> str | None:
    return separator.join(sorted(set(filter(None, texts)))) or None


def _quick_in_all(shards: Sequence[Shard]) -> Quick | None:
    """Of two attempts at one shard, only one counts."""
    parts = {shard.shard: asdict(shard.quick) for shard in shards if shard.quick}.values()
    sums: dict[str, Any] = {name: sum(part[name] for part in parts) for name in asdict(Quick())}
    return Quick(**sums | {"held_to_limits": sums["held_to_limits"] == len(parts)}) if parts else None


def with_shards_of(merged: Run, part: Run) -> Run:
    """The merged run's description, once it also holds this shard or other merged run."""
    by_uid = {shard.uid: shard for shard in merged.options.shards}
    by_uid |= {s.uid: s for s in shards_of(part) if s.complete or s.uid not in by_uid}
    shards = sorted(by_uid.values(), key=lambda shard: (len(shard.shard), shard.shard, shard.uid))
    options = replace(
        merged.options,
        shard=None,
        shards=tuple(shards),
        coverage=_joined((shard.coverage for shard in shards), " "),
        confirmation=_joined((shard.confirmation for shard in shards), " "),
        reuse=merged.options.reuse or part.options.reuse,
        record=merged.options.record or part.options.record,
        keep_values=merged.options.keep_values or part.options.keep_values,
        machines={**merged.options.machines, **part.options.machines},
        imported={**merged.options.imported, **part.options.imported},
        gaps={**merged.options.gaps, **part.options.gaps},
        quick=_quick_in_all(shards),
    )
    return replace(
        merged,
        options=options,
        stack={**merged.stack, "host": _joined((shard.host for shard in shards), ", ")},
        label=merged.label or part.label,
        started=max(merged.started, part.started),
        warnings=tuple(dict.fromkeys([*merged.warnings, *part.warnings])),
    )


def _why_incomplete(run: Run) -> str | None:
    shards, count = shards_of(run), _shard_count(run)
    arrived, finished = {s.shard for s in shards}, {s.shard for s in shards if s.complete}
    missing = [name for number in range(1, count + 1) if (name := f"{number}/{count}") not in arrived]
    short = sorted(arrived - finished)
    reasons = [
        missing and f"shard {listing(missing)} {'is' if len(missing) == 1 else 'are'} missing",
        short and f"shard {listing(short)} stopped short",
    ]
    return "; ".join(str(reason) for reason in reasons if reason) or None


def settle(db: Db, run: Run) -> None:
    """Works out what no single shard could know: whether the run is complete, and its unexpected passes."""
    found, reached = runs.found(db, run.id), results.attempt_counts(db, run.id)
    # It can also have been completed by --resume.
    stopped = None if run.complete else _why_incomplete(run)
    runs.set_plan(db, run.id, found if stopped else [case for case in found if case in reached], found)
    runs.update(db, run.id, complete=stopped is None, stopped=stopped)
    settle_unexpected_passes(db, run)


def why_apart(one: Run, other: Run) -> str | None:
    """For two unfinished sweeps that look as if they were meant to be one."""
    if (one.selection.key, one.variant.key) != (other.selection.key, other.variant.key):
        return None
    if not have_room(shards_of(one), shards_of(other)) or _shard_count(one) != _shard_count(other):
        return None
    differences = [describe_change(name, *values) for name, values in run_changes(one, other).items()]
    differences += [
        f"{name} is known for only one" for name in COMPARED_FIELDS if bool(one.stack[name]) != bool(other.stack[name])
    ]
    differences += ["only one is a quick check"] if bool(one.options.quick) != bool(other.options.quick) else []
    reason = "; ".join(differences) or "they found other cases, or were given other arguments"
    return f"The shards of {one.title} and {other.title} were kept apart: {reason}."
