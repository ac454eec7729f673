"""Where two runs of a case first differ."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from optrack.kernels.edits import lines_of
from optrack.kernels.hashing import STAGES, as_far_as, first_differing_stage, stage_hashes
from optrack.model.flips import Flip, inputs_differ
from optrack.model.results import BAD, Artifact, Result
from optrack.model.runs import Run
from optrack.store import interned, results
from optrack.store.database import Db

KernelSets = Mapping[int | None, tuple[int, list[Artifact]]]
_BATCH = 2_000
_STOPPED = (*BAD, "xfail")


def lines_at(db: Db, artifacts: Sequence[Artifact], stage: str) -> list[str] | None:
    """Of all these kernels, without noise and boilerplate. None unless each text was kept."""
    texts = [interned.text(db, artifact.hash) for artifact in sorted(artifacts) if artifact.stage == stage]
    return None if None in texts else [line for text in texts for line in lines_of(stage, text or b"")]


def _comparable(
    db: Db, sets: KernelSets, old: int | None, new: int | None, with_boilerplate: bool = False
) -> tuple[list[Artifact], list[Artifact]] | None:
    """A source that differs only in boilerplate gets its counterpart's hash."""
    if old not in sets or new not in sets or sets[old][0] != sets[new][0]:
        return None
    before, after = sets[old][1], sets[new][1]
    if with_boilerplate or stage_hashes(before, "source") == stage_hashes(after, "source"):
        return before, after
    known = {(*lines,): a.hash for a in before if a.stage == "source" and (lines := lines_at(db, [a], "source"))}
    return before, [
        a._replace(hash=known.get((*(lines_at(db, [a], "source") or ()),), a.hash)) if known else a for a in after
    ]


def same_kernels(db: Db, sets: KernelSets, old: int | None, new: int | None) -> bool:
    """At every stage that was recorded, boilerplate aside."""
    sides = _comparable(db, sets, old, new)
    return bool(sides and all(stage_hashes(sides[0], stage) == stage_hashes(sides[1], stage) for stage in STAGES))


def reached_by_both(
    before: Result | None, after: Result | None, old: list[Artifact], new: list[Artifact]
) -> tuple[list[Artifact], list[Artifact]]:
    """A case stops at its first failure. What only the other side went on to compile is no difference."""
    if after and after.outcome in _STOPPED:
        old = as_far_as(new, old)
    if before and before.outcome in _STOPPED:
        new = as_far_as(old, new)
    return old, new


def _first_diff(db: Db, before: Result | None, after: Result | None, sets: KernelSets) -> str | None:
    if before is None or after is None:
        return None
    if inputs_differ(before, after):
        return "inputs"
    # An import or a check of sizes can raise, and can do nothing else.
    whole = _comparable(db, sets, before.kernels_id, after.kernels_id, "exception" in (before.kind, after.kind))
    sides = whole and reached_by_both(before, after, *whole)
    stage = sides and first_differing_stage(*sides)
    if stage == "none" and whole and sides != whole:
        stopped = after if len(whole[1]) < len(whole[0]) else before
        # Unless it got as far as a result, the kernel that it lacks may be the very one that failed.
        stage = stage if stopped.kind in ("mismatch", "grad_mismatch", "metadata") else None
    references = before.reference_hash, after.reference_hash
    if stage == "none" and None not in references and references[0] != references[1]:
        return "reference"
    # An op that Inductor hands to a library has a source and no kernel: only eager's result can have moved.
    calls_only = sides and all({a.stage for a in side} == {"source"} for side in sides)
    if stage is None and calls_only and None not in references and references[0] != references[1]:
        return "reference"
    return stage or None


def first_diff(db: Db, before: Result | None, after: Result | None) -> str | None:
    return _first_diff(
        db, before, after, interned.kernel_sets(db, (side.kernels_id for side in (before, after) if side))
    )


def first_diffs(db: Db, flips: Sequence[Flip]) -> dict[str, str | None]:
    found: dict[str, str | None] = {}
    for start in range(0, len(flips), _BATCH):
        batch = flips[start : start + _BATCH]
        sets = interned.kernel_sets(db, (side.kernels_id for f in batch for side in (f.before, f.after) if side))
        found.update({flip.case: _first_diff(db, flip.before, flip.after, sets) for flip in batch})
    return found


@dataclass(frozen=True)
class Spread:
    """How far a change reaches among the cases that pass on both sides."""

    passing: int
    differing_at: Counter[str]


def spread(db: Db, base: Run, new: Run) -> Spread:
    pairs = [row for row in results.evidence_pairs(db, base.id, new.id) if row[2]]
    passing, differing = 0, Counter[str]()
    for start in range(0, len(pairs), _BATCH):
        batch = pairs[start : start + _BATCH]
        sets = interned.kernel_sets(db, (key for row in batch for key in row[:2]))
        for old, now, _passing, _moved, count in batch:
            if sides := _comparable(db, sets, old, now):
                passing += count
                differing.update({s: count for s in STAGES if stage_hashes(sides[0], s) != stage_hashes(sides[1], s)})
    return Spread(passing, differing)


def no_effect(db: Db, base: Run, new: Run) -> str | None:
    """If every shared case has the same kernels and output on both sides: words for as much as was recorded."""
    pairs = results.evidence_pairs(db, base.id, new.id)
    if any(old != now or moved for old, now, _, moved, _ in pairs):
        return None
    kernels = any(artifacts for _, artifacts in interned.kernel_sets(db, [row[0] for row in pairs][:_BATCH]).values())
    outputs = results.outputs_compared(db, base.id, new.id)
    if kernels and outputs:
        return "no kernel and no output changed"
    return "no kernel changed, though no output was recorded" if kernels else None


def unsteady_kernels(db: Db, run: Run) -> dict[str, str]:
    """The cases that compiled differently from the same input within one run, with the first stage that did."""
    found = {}
    for case in results.with_varying_kernels(db, run.id):
        first, *others = (result for _, result in results.attempts(db, run.id, case))
        stages = {first_diff(db, first, other) for other in others}
        if stage := next((stage for stage in STAGES if stage in stages), None):
            found[case] = stage
    return found


def artifacts_of(db: Db, result: Result | None) -> list[Artifact]:
    """In pipeline order, each with its content where that was kept."""
    if result is None or result.kernels_id is None:
        return []
    _, artifacts = interned.kernel_sets(db, [result.kernels_id])[result.kernels_id]
    kept = (artifact._replace(content=interned.text(db, artifact.hash)) for artifact in artifacts)
    return sorted(kept, key=lambda artifact: (STAGES.index(artifact.stage), artifact.kernel))
