"""Compares two runs, case by case."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from optrack.compare.precedents import Precedents, observe
from optrack.compare.statistics import KernelComparison, compare_kernels
from optrack.compare.unmatched import Pair, Unmatched, match_the_rest
from optrack.model.cases import Case, sort_key
from optrack.model.errors import EXIT_BAD, EXIT_NO_VERDICT, EXIT_OK, NoVerdict
from optrack.model.flips import CHANGES, Flip, drifted
from optrack.model.kernel_limits import NO_LIMITS, Excess, Limits
from optrack.model.policy import Observation, decide
from optrack.model.results import Result
from optrack.model.runs import Run, baseline_among, run_changes
from optrack.model.stack import Changes
from optrack.store import results, runs
from optrack.store.database import Db

#: By case: its kernels that are past a limit.
Excesses = Mapping[Case, Sequence[tuple[Case, Excess]]]


@dataclass(frozen=True)
class Comparison:
    base: Run
    new: Run
    #: Worst first; drift by how near it came to its tolerance.
    flips: list[Flip]
    compared: int
    not_compared: int
    #: The compared cases that ran on both sides.
    ran_in_both: int
    #: Bad in the new run, and not compared.
    lone_failures: Sequence[Result] = ()
    #: The cases that only the new run selected, and those that only the base did.
    added: Sequence[str] = ()
    dropped: Sequence[str] = ()
    limits: Limits = NO_LIMITS
    #: Only where there are limits, since the verdict needs it only then.
    kernels: KernelComparison | None = None
    #: How many of the cases that both runs have were given other inputs.
    other_inputs: int = 0

    @property
    def changed(self) -> Changes:
        return run_changes(self.base, self.new)

    @cached_property
    def blocking(self) -> list[Flip]:
        return [flip for flip in self.flips if flip.blocking]

    def why_no_verdict(self) -> str | None:
        unusable = self.new.why_no_verdict() or self.base.why_no_verdict()
        if not unusable and not self.ran_in_both:
            return f"{self.base.title} and {self.new.title} share no case that ran"
        return unusable

    @property
    def exit_code(self) -> int:
        return EXIT_BAD if self.blocking else EXIT_NO_VERDICT if self.why_no_verdict() else EXIT_OK


def compare(
    db: Db, base: Run, new: Run, with_drift: bool = False, gating: bool = False, limits: Limits = NO_LIMITS
) -> Comparison:
    """When gating, as a check and an imported base always do, a failure needs an accepted counterpart to pass."""
    compared, ran_in_both, other_inputs, differing = results.shared_cases(db, base.id, new.id, with_drift)
    pairs: list[Pair] = list(differing)
    precedents, rest = Precedents(db, base, new), Unmatched([], 0, [], [], [])
    gating = gating or new.purpose == "check" or base.engine == "import"
    if compared < max(base.planned, new.planned) or (gating and base.options.coverage):
        rest = match_the_rest(db, base, new, precedents if gating else None)
        compared += len(rest.pairs)
        ran_in_both += sum(all(_ran(side) for side in pair) for pair in rest.pairs)
    if new.options.quick and new.options.baseline == base.uid:
        same = new.options.quick.same
        compared, ran_in_both = compared + same, ran_in_both + same
        rest = rest._replace(not_compared=max(0, rest.not_compared - same))
    kernels = compare_kernels(db, base, new, limits) if limits else None
    excesses = _excesses(kernels)
    pairs += rest.pairs
    if unflipped := excesses.keys() - {after.case for _, after in pairs if after}:
        befores = {result.case: result for result in results.of_cases(db, base.id, unflipped)}
        pairs += [(befores.get(after.case), after) for after in results.of_cases(db, new.id, unflipped)]
    flips = _flips(db, new, pairs, precedents, with_drift, excesses)
    return Comparison(
        base,
        new,
        flips,
        compared,
        rest.not_compared,
        ran_in_both,
        rest.failures,
        rest.added,
        rest.dropped,
        limits,
        kernels,
        other_inputs,
    )


def _excesses(kernels: KernelComparison | None) -> Excesses:
    by_case: dict[Case, list[tuple[Case, Excess]]] = defaultdict(list)
    for pair in kernels.kernels if kernels else ():
        for case in pair.cases if pair.excesses else ():
            by_case[case] += [(pair.kernel, excess) for excess in pair.excesses]
    return by_case


def _ran(result: Result | None) -> bool:
    return result is not None and result.outcome != "skip" and result.case.is_test


def first_flips(db: Db, base: Run, new: Run, most: int) -> list[Flip]:
    """Some of the flips, to look at while `compare` reads a great many."""
    pairs: list[Pair] = list(results.differing_pairs(db, base.id, new.id, False, most))
    return _flips(db, new, pairs, Precedents(db, base, new), False, {})


def _flips(
    db: Db, new: Run, pairs: list[Pair], precedents: Precedents, with_drift: bool, excesses: Excesses
) -> list[Flip]:
    # The past is read only where it can matter, since a bad driver flips 75,000 cases at once.
    again = [(old, now) for old, now in pairs if old and now and (old.bad or old.flaky) and not now.clean_pass]
    accepted = precedents.accepted([old for old, _ in again])
    claims = precedents.claims(_named_side(*pair) for pair in pairs)
    observed = observe(db, new, [*(now for _, now in again), *(now for _, now in pairs if now and now.case in claims)])
    flips = []
    for before, after in pairs:
        history = (accepted.get(before.case) or [Observation(before)]) if before else []
        now = after and (observed.get(after.case) or Observation(after))
        case = _named_side(before, after).case
        if flip := decide(history, now, claims.get(case, ()), excesses.get(case, ())):
            flips.append(flip)
        elif with_drift and before and after and drifted(before, after):
            flips.append(Flip(after.case, "drift", before, after, False))
    # In two passes, since one key with both would take twice the memory.
    flips.sort(key=lambda flip: sort_key(flip.case))
    return sorted(flips, key=_worst_first)


def _named_side(before: Result | None, after: Result | None) -> Result:
    """The result that a known issue has to name: a whole test goes by the sample that it stopped at."""
    side = before if before and (after is None or after.clean_pass or after.outcome == "skip") else after
    assert side is not None
    return side


def _worst_first(flip: Flip) -> tuple[bool, int, float]:
    nearness = 0.0
    if flip.change == "drift" and flip.before and flip.after:
        now, then = flip.after.error_ratio or 0.0, flip.before.error_ratio or 0.0
        # Those that moved towards their tolerance come before those that moved away from it.
        nearness = now + (1.0 if now > then else 0.0)
    return not flip.blocking, CHANGES.index(flip.change), -nearness if nearness else 0.0


def baseline_for(db: Db, run: Run) -> Run | None:
    """The last accepted run, other than this one, with its device model, variant and set."""
    return baseline_among([other for other in runs.baselines(db) if other.id != run.id], run)


def baseline_of_check(db: Db, run: Run) -> Run | None:
    """The one that the check was told to use, while that is stored; else the usual one."""
    given = run.options.baseline_given and runs.by_uid(db, run.options.baseline or "")
    return given or baseline_for(db, run)


def default_base(db: Db, new: Run) -> Run:
    """Its baseline, else the most recent earlier run that shares cases, preferring the same device model."""
    if baseline := baseline_of_check(db, new):
        return baseline
    earlier = [run for run in reversed(runs.listed(db)) if run.order < new.order and run.purpose != "follow-up"]
    earlier.sort(key=lambda run: run.stack["device_name"] != new.stack["device_name"])
    for run in earlier:
        if results.share_a_test(db, run.id, new.id):
            return run
    # Two logs that name only their failures may share none, and the new ones still have to be named.
    for run in earlier:
        if run.engine == new.engine == "import" and new.bad_cases:
            return run
    raise NoVerdict(f"No earlier run shares a case with {new.title}, so there is nothing to compare it with.")


def failed_checks(db: Db, shown: Run, limits: Limits = NO_LIMITS) -> list[Run]:
    """The runs of the last check that failed and were not accepted, if `shown` came after them."""
    checks = [run for run in runs.listed(db) if run.purpose == "check"]
    if not checks or shown.order < checks[-1].order:
        return []
    # One command checks each variant in a run of its own.
    command = checks[-1].options.command
    last = [run for run in checks if run.options.command == command] if command else checks[-1:]
    pairs = ((baseline_of_check(db, run), run) for run in last if run.id != shown.id and not run.accepted)
    return [
        run for base, run in pairs if base and base.order < run.order and compare(db, base, run, limits=limits).blocking
    ]
