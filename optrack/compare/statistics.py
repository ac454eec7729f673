"""Compares the statistics of two runs' kernels."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, get_args

from optrack.compare.speed import count_left_out, time_changes
from optrack.model.cases import Case
from optrack.model.errors import NoVerdict
from optrack.model.kernel_changes import (
    EVENTS,
    FIGURES,
    KERNEL_CHANGES,
    Difference,
    Event,
    difference,
    has_other_code,
    with_speed,
)
from optrack.model.kernel_limits import same_compiler
from optrack.model.kernel_pairs import IdPair, KernelUse, RunKernels, pair_up
from optrack.model.kernels import Kernel, Stats
from optrack.model.runs import Run
from optrack.model.shifts import Shift
from optrack.model.timings import Speed, TimeChange, Timing
from optrack.store import kernels, launches
from optrack.store.database import Db


class KernelPair(NamedTuple):
    #: Its id in the new run, or in the base if only that has it.
    kernel: Case
    before: Kernel | None
    after: Kernel | None
    cases: Sequence[Case]
    difference: Difference
    excesses: Sequence[Shift] = ()
    #: The tests that a recompiled kernel came from.
    origins: Sequence[Case] = ()
    #: Of its launches that both runs timed, the one that fared worst.
    time: TimeChange | None = None

    @property
    def served(self) -> Sequence[Case]:
        return self.origins or self.cases

    @property
    def change(self) -> str:
        return self.difference.change

    @property
    def name(self) -> str:
        either = self.after or self.before
        assert either is not None
        return either.name


class Total(NamedTuple):
    #: Summed over the kernels for which both runs know it.
    shift: Shift
    kernels: int


@dataclass(frozen=True)
class KernelComparison:
    """How the kernels' statistics changed between two runs."""

    base: Run
    new: Run
    #: Those that are not the same, worst first.
    kernels: Sequence[KernelPair] = ()
    same: int = 0
    #: Kernels of cases that only one run ran, and kernels whose statistics are unknown.
    not_compared: int = 0
    totals: Sequence[Total] = ()
    #: Kernels that spill in both runs, by figures in different units.
    spills_not_compared: int = 0
    #: Those of the two runs that have no statistics.
    lacking: Sequence[Run] = ()
    #: The launches that both runs timed, and how many others they have.
    times: Sequence[TimeChange] = ()
    launches_not_compared: int = 0
    #: The kernels of both runs whose code differs, whatever their statistics say.
    code_changed: int = 0

    @cached_property
    def speeds(self) -> dict[Speed, int]:
        counts = Counter(change.speed for change in self.times)
        return {speed: counts[speed] for speed in get_args(Speed)}

    @cached_property
    def counts(self) -> dict[str, int]:
        counts = Counter(pair.change for pair in self.kernels) + Counter(same=self.same)
        return {change: counts[change] for change in KERNEL_CHANGES}

    @cached_property
    def events(self) -> dict[Event, int]:
        counts = Counter(event for pair in self.kernels for event in pair.difference.events)
        return {event: counts[event] for event in EVENTS}

    def why_nothing_compared(self) -> str | None:
        if self.lacking:
            return _no_statistics(self.lacking)
        return None if self.kernels or self.same else f"{self.base.title} and {self.new.title} share no kernel"


@dataclass(frozen=True)
class KernelListing:
    """A run's distinct kernels, with their statistics."""

    run: Run
    #: By the kernel's id, the largest first, or in a timed run the slowest.
    kernels: dict[Case, KernelUse]


def _no_statistics(lacking: Sequence[Run]) -> str:
    titles = list(dict.fromkeys(run.title for run in lacking))
    return f"{' and '.join(titles)} {'have' if titles[1:] else 'has'} no kernel statistics"


def no_verdict(reason: str, lacks_statistics: bool) -> NoVerdict:
    hint = " They come from runs that compile Triton GPU kernels, from --recompile and from --replay --time."
    return NoVerdict(f"{reason}.{hint if lacks_statistics else ''}")


def _taking(kernel: Kernel, timing: Timing) -> Kernel:
    return kernel._replace(stats=(kernel.stats or Stats())._replace(microseconds=timing.median))


def _kernels_of(db: Db, run: Run) -> RunKernels:
    """Each with the time of its longest launch."""
    found, timed = kernels.with_cases(db, run), launches.timings(db, run.id) if run.options.timed else {}
    uses = dict(found.uses)
    for timing in sorted(timed.values(), key=lambda timing: timing.median):
        if use := uses.get(Case(timing.kernel)):
            uses[Case(timing.kernel)] = use._replace(kernel=_taking(use.kernel, timing))
    return found._replace(uses=uses)


def _renamed(found: RunKernels, times: Sequence[TimeChange]) -> RunKernels:
    """A launch's id changes with its kernel's code, so the base's go by those of their counterparts."""
    if not (names := {change.base_case: change.case for change in times if change.base_case != change.case}):
        return found
    uses = {key: use._replace(cases=[names.get(case, case) for case in use.cases]) for key, use in found.uses.items()}
    return RunKernels(uses, {names.get(case, case): wrong for case, wrong in found.ran.items()})


def list_kernels(db: Db, run: Run) -> KernelListing:
    found = _kernels_of(db, run)
    if not found.has_statistics:
        raise no_verdict(_no_statistics([run]), lacks_statistics=True)

    def largest_first(key: Case) -> tuple[float, int, Case]:
        stats = found.uses[key].kernel.stats or Stats()
        return -(stats.microseconds or 0), -(stats.code_bytes or 0), key

    origins = kernels.origins(db, run)
    uses = ((key, found.uses[key]) for key in sorted(found.uses, key=largest_first))
    return KernelListing(run, {key: use._replace(cases=origins.get(key, use.cases)) for key, use in uses})


def compare_kernels(db: Db, base: Run, new: Run) -> KernelComparison:
    times = time_changes(db, base, new)
    old, now = _renamed(_kernels_of(db, base), times), _kernels_of(db, new)
    if lacking := [run for run, found in ((base, old), (new, now)) if not found.has_statistics]:
        return KernelComparison(base, new, lacking=lacking)
    paired, pairs, worst = pair_up(old, now), [], _worst_times(times)
    # Launches pair their kernels even where each of those has another counterpart too.
    for ids, change in worst.items():
        if ids[0] in old.uses and ids[1] in now.uses:
            paired.setdefault(ids, [change.case])
    for (old_id, new_id), cases in paired.items():
        before, after = old.uses[old_id] if old_id else None, now.uses[new_id] if new_id else None
        found, key = _judge(old, before, now, after, same_compiler(base, new)), new_id or old_id
        assert key is not None
        if before and after and (time := worst.get((old_id, new_id))):
            sides = _taking(before.kernel, time.before), _taking(after.kernel, time.after)
            pairs.append(KernelPair(key, *sides, cases, with_speed(found or Difference("same"), time.speed), time=time))
        elif found:
            pairs.append(KernelPair(key, before and before.kernel, after and after.kernel, cases, found))
    differing = [pair for pair in pairs if pair.change != "same"]
    if differing and (origins := kernels.origins(db, base) | kernels.origins(db, new)):
        differing = [pair._replace(origins=origins.get(pair.kernel, ())) for pair in differing]
    return KernelComparison(
        base,
        new,
        sorted(differing, key=worst_first),
        same=len(pairs) - len(differing),
        not_compared=len(paired) - len(pairs),
        totals=_totals(pairs),
        code_changed=sum(has_other_code(pair.before, pair.after) for pair in pairs if pair.before and pair.after),
        spills_not_compared=sum(pair.difference.spills_not_compared for pair in pairs),
        times=times,
        launches_not_compared=count_left_out(db, base, new, times),
    )


def _worst_times(times: Sequence[TimeChange]) -> dict[IdPair, TimeChange]:
    def worst_last(change: TimeChange) -> tuple[int, float]:
        return -get_args(Speed).index(change.speed), change.percent

    return {(Case(each.before.kernel), Case(each.after.kernel)): each for each in sorted(times, key=worst_last)}


def _judge(
    old: RunKernels, before: KernelUse | None, now: RunKernels, after: KernelUse | None, same_compiler: bool
) -> Difference | None:
    if before and before.kernel.stats and _missing(before, now, after):
        return Difference("lost")
    if after and after.kernel.stats and _missing(after, old, before):
        return Difference("gained")
    return difference(before.kernel, after.kernel, same_compiler) if before and after else None


def _missing(use: KernelUse, other: RunKernels, counterpart: KernelUse | None) -> bool:
    """Whether the other run had the chance to build it, and did not."""
    return other.failed_to_build(counterpart) if counterpart else any(case in other.ran for case in use.cases)


def _totals(pairs: Sequence[KernelPair]) -> list[Total]:
    by_figure = defaultdict(list)
    for pair in pairs:
        for shift in pair.difference.shifts:
            by_figure[shift.measure].append(shift)
    return [
        Total(Shift(figure, sum(s.before for s in shifts), sum(s.after for s in shifts)), len(shifts))
        for figure in FIGURES
        if (shifts := by_figure[figure])
    ]


def worst_first(pair: KernelPair) -> tuple[int, bool, float, int, float, Case]:
    found = pair.difference
    event = min(map(EVENTS.index, found.events), default=len(EVENTS))
    growth = max((shift.percent for shift in found.shifts if shift.percent), default=0.0)
    slowdown = pair.time.percent if pair.time and pair.time.speed in ("slower", "maybe_slower") else 0.0
    return KERNEL_CHANGES.index(found.change), not pair.excesses, -slowdown, event, -growth, pair.kernel
