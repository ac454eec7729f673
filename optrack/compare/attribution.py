"""Says, from the runs already stored, which of the things that changed a flip follows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast, get_args

from optrack.backends.variables import is_read_below_triton
from optrack.compare.history import findings_among, result_in
from optrack.model.cases import Case
from optrack.model.crossing import Part
from optrack.model.findings import SavedFinding
from optrack.model.flips import Flip, inputs_differ
from optrack.model.repro import optrack_command
from optrack.model.results import Result
from optrack.model.runs import Run, possible_causes, run_changes
from optrack.model.stack import LAYER_OF, LAYERS, is_imported_file, short_value
from optrack.model.text import listing
from optrack.model.variant import Variant
from optrack.store import findings, results, runs
from optrack.store.database import Db

#: One factor for all the imported files that were edited.
_MODULES = "modules"
_NAMES = {
    "torch": "the torch commit",
    "triton": "the Triton commit",
    "igc": "IGC",
    "oneapi": "oneAPI",
    "compiler": "the C++ compiler",
    "python": "Python",
    "os": "the OS",
    "ptxas": "ptxas",
    "suite": "an edit of the test suite",
}


@dataclass(frozen=True)
class Attribution:
    """Which of the differences between two runs a flip follows, as far as the stored runs show."""

    #: Layers of the stack, `env.NAME`, `config.name`, `modules`, `import.PACKAGE` or `engine`.
    #: One when settled, else those still possible.
    candidates: tuple[str, ...]
    sentence: str
    #: The run that would tell the candidates apart.
    next_run: str | None = None


#: For each case, by run id: the factors that the run rules out.
RuledOut = Mapping[str, Mapping[int, set[str]]]


def _factor_of(change: str) -> str:
    scope, _, name = change.partition(".")
    return _MODULES if scope == "import" and is_imported_file(name) else LAYER_OF.get(change, change)


def _idle(base: Run, new: Run) -> tuple[list[str], bool]:
    """Of the changes that cannot be a cause: the toggles that nothing reads, and whether there are others."""
    idle = sorted(run_changes(base, new).keys() - possible_causes(base, new))
    unread = [name.removeprefix("env.") for name in idle if name.startswith("env.")]
    return unread, len(idle) > len(unread)


def factors_between(base: Run, new: Run) -> list[str]:
    return list(dict.fromkeys(map(_factor_of, possible_causes(base, new))))


def _edited(base: Run, new: Run) -> str:
    return listing([name.partition(".")[2] for name in possible_causes(base, new) if _factor_of(name) == _MODULES], 3)


def name_of(factor: str, base: Run, new: Run) -> str:
    scope, _, toggle = factor.partition(".")
    if factor == _MODULES:
        return f"an edit of {_edited(base, new)}"
    if scope == "import":
        return f"the package {toggle}"
    return f"the {'toggle' if scope == 'env' else 'config'} {toggle}" if toggle else _NAMES.get(factor, f"the {factor}")


def _unseen(base: Run, new: Run) -> str | None:
    """What may differ between the runs with no change on record."""
    if new.options.imported and not base.options.imported:
        return f"{base.title} has no imports on record"
    # Fewer cases import less.
    same_cases = base.selection.key == new.selection.key and base.planned == new.planned
    for one, other in ((new, base), (base, new))[: 1 + same_cases]:
        if alone := sorted(one.options.imported.keys() - other.options.imported.keys()):
            return f"only {one.title} imported {listing(alone, 3)}"
    return None


def _only_change(base: Run, new: Run) -> str:
    if unseen := _unseen(base, new):
        return f"the only recorded cause, but {unseen}"
    unread, idle_on_cpu = _idle(base, new)
    if idle_on_cpu:
        return "the only change that affects a run on the CPU"
    if unread:
        return "the only change but for a toggle that nothing reads"
    return "the only thing that changed"


def _no_change(base: Run, new: Run) -> str:
    unread, idle_on_cpu = _idle(base, new)
    idle = " that takes part in a run on the CPU" if idle_on_cpu else ""
    besides = f", except {listing(unread)}, which nothing reads" if unread else ""
    unseen = f" However, {said}." if (said := _unseen(base, new)) else ""
    return f"Nothing recorded{idle} differs between the two runs{besides}.{unseen}"


def _state(result: Result) -> str:
    return "pass" if result.outcome == "xpass" else result.symptom


def _side_taken(run: Run, base: Run, new: Run, factors: list[str]) -> dict[str, bool] | None:
    """For each factor, whether the run has the new value. None when it is no mix of the two runs."""
    from_base, from_new = set(factors_between(base, run)), set(factors_between(new, run))
    # Equal to both means that the factor is unknown there.
    if from_base & from_new or from_base | from_new != set(factors):
        return None
    return {factor: factor in from_base for factor in factors}


def _mixed_runs(db: Db, base: Run, new: Run) -> list[tuple[Run, dict[str, bool]]]:
    """The other runs that hold only values of these two, and so can be evidence on any of their flips."""
    factors = factors_between(base, new)
    others = (run for run in runs.listed(db, with_bisect_steps=True) if run.id not in (base.id, new.id))
    return [(run, sides) for run in others if (sides := _side_taken(run, base, new, factors))]


def ruled_out(db: Db, base: Run, new: Run, flips: Sequence[Flip]) -> RuledOut:
    telling = {
        f.case: (f.before, f.after) for f in flips if f.before and f.after and _state(f.before) != _state(f.after)
    }
    whole_tests = [case for case in telling if case.is_whole_test]
    evidence: dict[str, dict[int, set[str]]] = defaultdict(dict)
    mixed = db.remembered(f"mixes of {base.key} and {new.key}", lambda: _mixed_runs(db, base, new))
    for run, sides in mixed:
        found = [*results.of_cases(db, run.id, telling), *(result_in(db, run, case) for case in whole_tests)]
        for result in filter(None, found):
            before, after = telling[result.case]
            other_inputs = inputs_differ(before, result) and inputs_differ(after, result)
            if not result.flaky and not other_inputs and _state(result) in (_state(before), _state(after)):
                flipped = _state(result) == _state(after)
                evidence[result.case][run.id] = {name for name, is_new in sides.items() if is_new != flipped}
    return evidence


def attribute(db: Db, base: Run, new: Run, flips: Sequence[Flip]) -> Attribution:
    return weigh(base, new, flips, ruled_out(db, base, new, flips), findings.listed(db))


def weigh(base: Run, new: Run, flips: Sequence[Flip], known: RuledOut, saved: Sequence[SavedFinding]) -> Attribution:
    """Of a cluster, or of one flip. Every member's history is evidence, and members that disagree are told apart."""
    factors = factors_between(base, new)
    if not factors:
        return Attribution((), _no_change(base, new))
    first = flips[0]
    # If the suite was edited and nothing else, that is where a new test came from.
    if not first.before and first.case.is_test and factors != ["suite"] and not base.traits.imported:
        settle = f"{optrack_command(new, first.case)}  # on the stack of {base.title}" if first.alarming else None
        return Attribution(
            tuple(factors), f"This case is not in {base.title}, so it may have been the same there.", settle
        )
    cases_by_suspects: dict[tuple[str, ...], list[str]] = defaultdict(list)
    witnesses: set[int] = set()
    for case in (flip.case for flip in flips if flip.case in known):
        suspects = set(factors)
        for run_id, cleared in known[case].items():
            witnesses |= {run_id} if suspects & cleared else set()
            suspects -= cleared
        if len(suspects) < len(factors):
            cases_by_suspects[tuple(factor for factor in factors if factor in suspects)].append(case)
    left = tuple(factor for factor in factors if all(factor in suspects for suspects in cases_by_suspects))
    evidence = f"see run {', '.join(map(str, sorted(witnesses)))}"
    if 0 < (informed := sum(map(len, cases_by_suspects.values()))) < len(flips):
        evidence += f", for {informed:,} of the {len(flips):,} cases"
    if not left and any(cases_by_suspects):
        parts = [
            f"{listing(cases, 2)}: {_joined(suspects, 'or', base, new) if suspects else 'no single one'}"
            for suspects, cases in cases_by_suspects.items()
        ]
        possible = tuple(factor for factor in factors if any(factor in suspects for suspects in cases_by_suspects))
        return Attribution(possible, f"These cases follow different things ({evidence}). {'; '.join(parts)}.")
    if not left:
        denial = "Follows no single one of" if len(factors) > 1 else "Does not follow"
        return Attribution((), f"{denial} {_joined(factors, 'and', base, new)} ({evidence}).")
    if len(left) == 1:
        why = _only_change(base, new) if len(factors) == 1 else evidence
        return Attribution(left, f"Follows {name_of(left[0], base, new)} ({why}).")
    if crossed := _after_crossing(saved, base, new, flips, left):
        return crossed
    sentence = f"Could be {_joined(left, 'or', base, new)}; the stored runs cannot tell."
    return Attribution(left, sentence, _settling_run(base, new, flips[0].case, left))


def _parts_of(factor: str, factors: Sequence[str]) -> set[Part]:
    """Where in the stack it can act."""
    if factor.startswith("env."):
        return {"compiler", "runtime"} if is_read_below_triton(factor[4:]) else set(get_args(Part))
    if factor == "driver" and not {"igc", "ptxas"}.intersection(factors):
        # With no compiler of its own on record, the driver is what builds a kernel.
        return {"compiler", "runtime"}
    if factor in ("igc", "ptxas"):
        return {"compiler"}
    return {"runtime"} if factor in ("driver", "oneapi", "os", "device") else {"triton"}


def _after_crossing(
    stored: Sequence[SavedFinding], base: Run, new: Run, flips: Sequence[Flip], left: tuple[str, ...]
) -> Attribution | None:
    found = findings_among(stored, new, [flip.after for flip in flips if flip.after], base)
    crossed = [saved for saved in found if saved.question == "layer" and isinstance(saved.finding.culprit, list)]
    parts = {part for saved in crossed for part in cast(list[str], saved.finding.culprit)}
    factors = factors_between(base, new)
    narrowed = tuple(factor for factor in left if _parts_of(factor, factors) & parts)
    evidence = f"see the crossed launch of {listing([saved.case for saved in crossed], 2)}"
    if len(narrowed) == 1:
        return Attribution(narrowed, f"Follows {name_of(narrowed[0], base, new)} ({evidence}).")
    if parts == {"triton", "compiler"} and len(crossed) == 1 and len(narrowed) == 2:
        return Attribution(narrowed, f"Follows {_joined(narrowed, 'and', base, new)} together ({evidence}).")
    if narrowed and narrowed != left:
        settle = _settling_run(base, new, flips[0].case, narrowed)
        return Attribution(narrowed, f"Could be {_joined(narrowed, 'or', base, new)} ({evidence}).", settle)
    return None


def _joined(factors: Sequence[str], word: str, base: Run, new: Run) -> str:
    *first, last = (name_of(factor, base, new) for factor in factors)
    return f"{', '.join(first)} {word} {last}" if first else last


def _settling_run(base: Run, new: Run, case: Case, candidates: tuple[str, ...]) -> str:
    # A toggle is the cheapest thing to put back, and a commit is cheaper than a driver.
    factor = next((factor for factor in candidates if factor.startswith(("env.", "config."))), candidates[0])
    scope, _, name = factor.partition(".")
    if scope == "env":
        return optrack_command(new, case, new.variant.overlaid(Variant({name: base.variant.env.get(name)})))
    if scope == "config":
        config = {key: value for key, value in new.variant.config.items() if key != name}
        config |= {name: base.variant.config[name]} if name in base.variant.config else {}
        return optrack_command(new, case, Variant(new.variant.env, config))
    changes = possible_causes(base, new)
    if factor == _MODULES or scope == "import":
        what = f"{name} put back to {changes[factor][0]}" if name else f"{_edited(base, new)} put back"
        # A file's name is the user's, and must not end the comment.
        return f"{optrack_command(new, case)}  # on the new stack, with only {' '.join(what.split())}"
    field = next(name for name in LAYERS.get(factor, (factor,)) if name in changes)
    old = " ".join(short_value(field, changes[field][0]).split())
    # What cannot be detected was stated with --stack, and has to be stated as it will then be.
    stated = new.options.overrides
    put_back = {name: base.stack[name] or "" for name in LAYERS.get(factor, ()) if name in stated}
    mix = new.with_options(overrides={**stated, **put_back})
    return f"{optrack_command(mix, case)}  # on the new stack, with only {field} put back to {old}"
