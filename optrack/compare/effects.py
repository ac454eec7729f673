"""What a change did to the cases that pass on both sides of it: their inputs, their bits and their code."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from optrack.backends.pipeline import PIPELINE
from optrack.compare import stages
from optrack.kernels import edits
from optrack.model.cases import Case, sort_key
from optrack.model.flips import Flip
from optrack.model.runs import Run
from optrack.store import interned, results
from optrack.store.database import Db
from optrack.store.touched import Touched

#: A new torch touches every case, and reading the code of this many takes a second or two.
MOST_READ = 1_000
#: Where no stage can be named: because the cases were too many, or because a stage was not recorded.
NOT_READ, UNKNOWN = "not read", "unknown"
BOILERPLATE = "boilerplate"


@dataclass(frozen=True)
class Effect:
    """Cases that changed in the same way."""

    #: A first difference, or one of the words above.
    stage: str
    #: Those that drifted come first, the nearest to its tolerance foremost.
    cases: Sequence[Case]
    #: By case, its error as a share of the tolerance before and after, where that was read.
    drifted: Mapping[Case, tuple[float | None, float | None]]
    #: None where the stage has no text, or that was not kept.
    shared: edits.Shared | None = None
    #: By case, the descriptions of its other inputs.
    inputs: Mapping[Case, tuple[str, str]] = field(default_factory=dict)


def _to_read(touched: Sequence[Touched]) -> list[Touched]:
    """Those that drifted, and then others from all over the run."""
    drifted = [each for each in touched if each.drifted]
    others = [each for each in touched if not each.drifted and not each.other_inputs]
    drifted = drifted[:: len(drifted) // MOST_READ + 1]
    return [*drifted, *others[:: len(others) // max(MOST_READ - len(drifted), MOST_READ // 4) + 1]]


def _edit(db: Db, stage: str, sets: stages.KernelSets, ids: tuple[int | None, int | None]) -> edits.Edit | None:
    if stage not in PIPELINE or PIPELINE[stage].strip:
        return None
    old, new = (stages.lines_at(db, sets[key][1], stage) for key in ids)
    return None if old is None or new is None else edits.edit_between(stage, old, new)


def effects_of(db: Db, base: Run, new: Run, touched: Sequence[Touched]) -> list[Effect]:
    """Those with drift first, then other inputs, then changes of code by their size."""
    read = {each.case: each for each in _to_read(touched)}
    other_inputs = [each.case for each in touched if each.other_inputs]
    wanted = [*read, *other_inputs[:MOST_READ]]
    old, now = ({result.case: result for result in results.of_cases(db, run.id, wanted)} for run in (base, new))
    # Another process may have pruned a run.
    pairs = {case: Flip(case, "drift", old[case], now[case], False) for case in read if case in old and case in now}
    first = stages.first_diffs(db, list(pairs.values()))
    sets = interned.kernel_sets(db, (key for each in read.values() for key in each.kernels))
    plain, edited = defaultdict[str, list[Case]](list), defaultdict[str, dict[Case, edits.Edit]](dict)
    for case, has_other_inputs, drifted, ids in touched:
        stage = "inputs" if has_other_inputs else (first[case] or UNKNOWN) if case in pairs else NOT_READ
        if (edit := _edit(db, stage, sets, ids)) is not None:
            edited[stage][case] = edit
        else:
            harmless = not drifted and stage in ("none", "reference", UNKNOWN) and stages.same_kernels(db, sets, *ids)
            plain[BOILERPLATE if harmless else stage].append(case)
    drifts = {each.case for each in touched if each.drifted}
    given = interned.inputs(db, (side[case].inputs_id for case in other_inputs for side in (old, now) if case in side))

    def effect(stage: str, cases: Sequence[Case], shared: edits.Shared | None = None) -> Effect:
        errors = {
            case: (old[case].error_ratio, now[case].error_ratio) if case in pairs else (None, None)
            for case in cases
            if case in drifts
        }
        cases = sorted(cases, key=lambda c: (c not in errors, -(errors.get(c, (0, 0))[1] or 0), sort_key(c)))
        inputs = {
            case: (given[old[case].inputs_id].description, given[now[case].inputs_id].description)
            for case in (cases if stage == "inputs" else ())
            if case in old and case in now
        }
        return Effect(stage, cases, {case: errors[case] for case in cases[: len(errors)]}, shared, inputs)

    found = [effect(stage, cases) for stage, cases in plain.items()]
    found += [effect(stage, *group) for stage, each in edited.items() for group in edits.share_out(each)]
    return sorted(found, key=_urgency)


def _urgency(effect: Effect) -> tuple[bool, bool, bool, bool, int, Case]:
    told = bool(effect.shared and effect.shared.lines)
    last = effect.stage in (NOT_READ, BOILERPLATE)
    return not effect.drifted, effect.stage != "inputs", last, not told, -len(effect.cases), effect.cases[0]
