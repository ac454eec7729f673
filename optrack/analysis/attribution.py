"""Says, from the runs already stored, which of the things that changed a flip follows."""

from dataclasses import dataclass

from optrack.analysis.history import history_among
from optrack.model.flips import Flip, inputs_differ
from optrack.model.repro import optrack_command
from optrack.model.results import Result
from optrack.model.runs import Run, run_changes
from optrack.model.stack import LAYER_OF, LAYERS, short_value
from optrack.model.variant import Variant
from optrack.store import runs
from optrack.store.database import Db

_NAMES = {
    "torch": "the torch commit",
    "triton": "the Triton commit",
    "igc": "IGC",
    "compiler": "the C++ compiler",
    "python": "Python",
    "os": "the OS",
}


@dataclass(frozen=True)
class Attribution:
    #: Layers of the stack, `env.NAME`, `config.name` or `engine`: one when settled, else those still possible.
    candidates: tuple[str, ...]
    sentence: str
    #: The run that would tell the candidates apart.
    next_run: str | None = None


@dataclass(frozen=True)
class MixedRuns:
    """The other runs that hold only values of two runs, and so can be evidence on any of their flips."""

    runs: list[Run]
    #: By run id: for each factor, whether that run has the new value.
    sides: dict[int, dict[str, bool]]


def factors_between(base: Run, new: Run) -> list[str]:
    return list(dict.fromkeys(LAYER_OF.get(name, name) for name in run_changes(base, new)))


def name_of(factor: str) -> str:
    scope, _, toggle = factor.partition(".")
    return f"the {'toggle' if scope == 'env' else 'config'} {toggle}" if toggle else _NAMES.get(factor, f"the {factor}")


def _state(result: Result) -> str:
    return "pass" if result.outcome == "xpass" else result.way


def _side_taken(run: Run, base: Run, new: Run, factors: list[str]) -> dict[str, bool] | None:
    """For each factor, whether the run has the new value. None when it is no mix of the two runs."""
    from_base, from_new = set(factors_between(base, run)), set(factors_between(new, run))
    # Equal to both means that the factor is unknown there.
    if from_base & from_new or from_base | from_new != set(factors):
        return None
    return {factor: factor in from_base for factor in factors}


def mixed_runs(db: Db, base: Run, new: Run) -> MixedRuns:
    factors = factors_between(base, new)
    others = [run for run in runs.listed(db, with_bisect_steps=True) if run.id not in (base.id, new.id)]
    sides = {run.id: side for run in others if (side := _side_taken(run, base, new, factors))}
    return MixedRuns([run for run in others if run.id in sides], sides)


def attribute(db: Db, base: Run, new: Run, flip: Flip, mixed: MixedRuns) -> Attribution:
    factors = factors_between(base, new)
    if not factors:
        return Attribution((), "Nothing recorded differs between the two runs.")
    candidates, witnesses = set(factors), []
    if flip.before and flip.after and _state(flip.before) != _state(flip.after):
        for run, result in history_among(db, flip.case, mixed.runs):
            side = mixed.sides[run.id]
            other_inputs = inputs_differ(flip.before, result) and inputs_differ(flip.after, result)
            if result.flaky or other_inputs:
                continue
            if _state(result) in (_state(flip.before), _state(flip.after)):
                flipped = _state(result) == _state(flip.after)
                cleared = {factor for factor in candidates if side[factor] != flipped}
                candidates -= cleared
                witnesses += [str(run.id)] if cleared else []
    left = tuple(factor for factor in factors if factor in candidates)
    evidence = f"see run {', '.join(witnesses)}"
    if not left:
        return Attribution((), f"Follows no single one of {_joined(factors, 'and')} ({evidence}).")
    if len(left) == 1:
        reason = "the only thing that changed" if len(factors) == 1 else evidence
        return Attribution(left, f"Follows {name_of(left[0])} ({reason}).")
    sentence = f"Could be {_joined(left, 'or')}; the stored runs cannot tell."
    return Attribution(left, sentence, _settling_run(base, new, flip.case, left))


def _joined(factors: list[str] | tuple[str, ...], word: str) -> str:
    *first, last = map(name_of, factors)
    return f"{', '.join(first)} {word} {last}" if first else last


def _settling_run(base: Run, new: Run, case: str, candidates: tuple[str, ...]) -> str:
    # A toggle is the cheapest thing to put back, and a commit is cheaper than a driver.
    factor = next((factor for factor in candidates if "." in factor), candidates[0])
    scope, _, name = factor.partition(".")
    if scope == "env":
        return optrack_command(new, case, new.variant.overlaid(Variant({name: base.variant.env.get(name)})))
    if scope == "config":
        config = {key: value for key, value in new.variant.config.items() if key != name}
        config |= {name: base.variant.config[name]} if name in base.variant.config else {}
        return optrack_command(new, case, Variant(new.variant.env, config))
    changes = run_changes(base, new)
    field = next(name for name in LAYERS.get(factor, (factor,)) if name in changes)
    old = " ".join(short_value(field, changes[field][0]).split())
    return f"{optrack_command(new, case)}  # on the new stack, with only {field} put back to {old}"
