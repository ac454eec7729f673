"""Holds a run's kernels to the user's limits."""

from collections import defaultdict
from dataclasses import replace
from itertools import chain
from typing import NamedTuple

from optrack.compare.numbers import Numbers
from optrack.compare.statistics import KernelComparison, KernelPair, worst_first
from optrack.model.cases import Case
from optrack.model.kernel_limits import Built, Limits, excesses, why_unchecked
from optrack.model.kernel_pairs import counterparts
from optrack.model.results import PASSING
from optrack.model.shifts import Shift
from optrack.model.verdict import Gap
from optrack.store import acceptances, results
from optrack.store.database import Db


class Limited(NamedTuple):
    #: With each pair's excesses.
    kernels: KernelComparison
    #: By case: its kernels that are past a limit, and why a limit could not be applied.
    excesses: dict[Case, list[Shift]]
    gaps: dict[Case, Gap]


def hold_to_limits(
    db: Db, found: KernelComparison, accepted: acceptances.AcceptedBuilds, limits: Limits, numbers: Numbers
) -> Limited:
    """Each kernel is held to the base's build of it, and to those that were accepted."""
    base, new = found.base, found.new
    in_base, today = (acceptances.kernels_by_case(db, run) for run in (base, new))
    past: dict[Case, list[Shift]] = defaultdict(list)
    reasons: dict[Case, str] = {}
    pairs = {(case, pair.kernel): pair for pair in found.kernels for case in pair.cases}
    for case, kernels in today.items():
        earlier = [
            (act.logged.run, then, act.carried_over or case in act.raised) for act, then in accepted.get(case, ())
        ]
        earlier += [(base, in_base[case], False)] if case in in_base else []
        olds = [counterparts(then, kernels) for _, then, _ in earlier]
        for number, kernel in enumerate(kernels):
            bounds = [
                Built(old, run, forced)
                for (run, _, forced), paired in zip(earlier, olds, strict=True)
                if (old := paired[number])
            ]
            # A launch's id changes with its kernel's code, so only the comparison knows what it was.
            if not bounds and (pair := pairs.get((case, kernel.case))) and pair.before:
                bounds = [Built(pair.before, base)]
            now = Built(kernel, new)
            past[case] += excesses(bounds, now, limits)
            if bounds and all(unchecked := [why_unchecked(bound, now, limits) for bound in bounds]):
                reasons[case] = unchecked[-1] or ""
    if limits.on_statistics:
        reasons |= _without_statistics(db, found, set(today), set(in_base) | set(accepted))
    # A case that fails has its own verdict, and may not have come to build its kernels.
    passing = [result.case for result in results.of_cases(db, new.id, reasons) if result.outcome in PASSING]
    gaps = {case: Gap(case, reasons[case], "limit") for case in passing}
    if new.options.quick and not new.options.quick.held_to_limits and (in_base or accepted):
        gaps[Case("the limits")] = Gap("the limits", "they were not set when this quick check ran", "set")
    timed = (shift for shifts in numbers.shifts.values() for shift in shifts if shift.limit and shift.kernel)
    marked = _marked(found, [*chain(*past.values()), *timed])
    return Limited(marked, {case: listed for case, listed in past.items() if listed}, gaps)


def _without_statistics(db: Db, found: KernelComparison, today: set[Case], earlier: set[Case]) -> dict[Case, str]:
    """Where only one side recorded a case's kernels. A case that has lost or gained all its kernels is no gap."""
    reasons = {}
    for run, cases in ((found.base, today - earlier), (found.new, earlier - today)):
        for result in results.of_cases(db, run.id, cases):
            if result.outcome in PASSING and (result.kernels_id is None or run in found.lacking):
                reasons[result.case] = (
                    f"the limits on kernels cannot be applied, as {run.title} has no statistics of them"
                )
    return reasons


def _marked(found: KernelComparison, past: list[Shift]) -> KernelComparison:
    by_kernel: dict[Case | None, dict[str | None, Shift]] = defaultdict(dict)
    for shift in past:
        by_kernel[shift.kernel].setdefault(shift.limit, shift)

    def marked(pair: KernelPair) -> KernelPair:
        return pair._replace(excesses=list(by_kernel[pair.kernel].values())) if pair.after else pair

    return replace(found, kernels=sorted(map(marked, found.kernels), key=worst_first))
