"""Compares two runs, case by case."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from optrack.compare.accepted import Accepted
from optrack.compare.judging import Judge
from optrack.compare.limits import Limited, hold_to_limits
from optrack.compare.numbers import Numbers, compare_numbers
from optrack.compare.statistics import KernelComparison, compare_kernels
from optrack.compare.unmatched import Pair, Unmatched, implied_pass, match_the_rest
from optrack.model.cases import EXIT_CASE, Case, sort_key
from optrack.model.errors import EXIT_BAD, EXIT_NO_VERDICT, EXIT_OK, NoVerdict
from optrack.model.flips import CHANGES, Flip, drifted
from optrack.model.kernel_limits import NO_LIMITS, Limits
from optrack.model.kernels import NOT_READ
from optrack.model.known import KnownIssue
from optrack.model.launches import NOT_SIMULATED, XPU_SIM
from optrack.model.results import Result
from optrack.model.runs import SIDE_PURPOSES, Run, run_changes
from optrack.model.shifts import Shift
from optrack.model.stack import Changes
from optrack.model.text import plural
from optrack.model.verdict import Gap
from optrack.store import interned, log, observing, results, runs
from optrack.store.database import Db


@dataclass(frozen=True)
class Comparison:
    base: Run
    new: Run
    #: Worst first; drift by how near it came to its tolerance.
    flips: list[Flip]
    compared: int
    not_compared: int
    #: The cases that had an expectation to be held to.
    held: int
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
    #: What was not shown to hold, and the gaps that have been accepted.
    unproven: Sequence[Gap] = ()
    standing_gaps: Sequence[Gap] = ()
    #: By case, the known issue that waives today's failure, and the cases that one covers for the first time.
    waived: Mapping[Case, KnownIssue] = field(default_factory=dict)
    newly_waived: Sequence[Case] = ()
    #: For each case that was flaky: this many attempts that agree would show that it no longer is.
    attempts_wanted: Mapping[Case, int] = field(default_factory=dict)
    #: By case, the statistics of its kernels that are past a limit.
    past_limits: Mapping[Case, Sequence[Shift]] = field(default_factory=dict)
    numbers: Numbers = field(default_factory=Numbers)

    @property
    def changed(self) -> Changes:
        return run_changes(self.base, self.new)

    @cached_property
    def blocking(self) -> list[Flip]:
        return [flip for flip in self.flips if flip.blocking]

    def why_no_verdict(self) -> str | None:
        if unusable := self.new.why_no_verdict() or self.base.why_no_verdict():
            return unusable
        if not self.held:
            return f"{self.base.title} and {self.new.title} share no case that ran"
        return describe_gaps(self.unproven) if self.unproven else None

    @property
    def exit_code(self) -> int:
        return EXIT_BAD if self.blocking else EXIT_NO_VERDICT if self.why_no_verdict() else EXIT_OK


def describe_gaps(gaps: Sequence[Gap]) -> str:
    others = f", and {plural(len(gaps) - 1, 'other')} unproven too" if gaps[1:] else ""
    return f"{gaps[0].subject} is unproven ({gaps[0].reason.rstrip('.')}){others}"


def set_gaps(run: Run) -> list[Gap]:
    return [Gap(subject, reason, "set") for subject, reason in run.options.gaps.items()]


def _binding(db: Db, base: Run, new: Run) -> Accepted | None:
    """What the log expects, if the base stands for that. Any other base speaks for itself alone."""
    if not base.accepted:
        return None
    accepted = Accepted.before(written := log.read(db), new)
    if (current := accepted.baseline()) and current.uid == base.uid:
        return accepted
    was_its_baseline = new.options.baseline == base.uid and not new.options.baseline_given
    return Accepted(written, new, accepted.today.logged) if was_its_baseline else None


def _not_tried(db: Db, run: Run, cases: Collection[Case]) -> list[Gap]:
    """Those that the simulation or another Triton had to skip. They are still there, and nothing is known of them."""
    skips = results.of_cases(db, run.id, cases) if run.stack["device"] == XPU_SIM or run.options.stage else []
    said = interned.details(db, (result.detail_id for result in skips))
    gaps = (Gap(result.case, said[result.detail_id].message) for result in skips)
    return [gap for gap in gaps if gap.reason.startswith((NOT_SIMULATED, NOT_READ))]


def numbers_of(db: Db, base: Run, new: Run, limits: Limits) -> Numbers:
    return compare_numbers(db, base, new, _binding(db, base, new), limits)


def kernels_within_limits(db: Db, base: Run, new: Run, limits: Limits) -> KernelComparison:
    accepted = _binding(db, base, new)
    numbers = compare_numbers(db, base, new, accepted, limits) if limits else Numbers()
    limited = _limited(db, base, new, accepted, limits, numbers)
    return limited.kernels if limited else compare_kernels(db, base, new)


def _limited(
    db: Db, base: Run, new: Run, accepted: Accepted | None, limits: Limits, numbers: Numbers
) -> Limited | None:
    if not limits:
        return None
    return hold_to_limits(db, compare_kernels(db, base, new), accepted.builds if accepted else {}, limits, numbers)


def compare(
    db: Db, base: Run, new: Run, with_drift: bool = False, limits: Limits = NO_LIMITS, accepted: Accepted | None = None
) -> Comparison:
    """`accepted` holds the run to other expectations than those that the base stands for."""
    accepted = accepted or _binding(db, base, new)
    compared, held, other_inputs, differing = results.shared_cases(db, base.id, new.id, with_drift)
    lacking = accepted.lacking() if accepted else []
    skipped = {result.case for result in results.of_cases(db, new.id, lacking)}
    lacking, rest = [case for case in lacking if case not in skipped], Unmatched()
    if compared < max(base.planned, new.planned) or lacking:
        same_set = new.selection.name is not None and new.selection.name == base.selection.name
        gating = bool(accepted) or same_set or new.is_check or base.traits.imported
        rest = match_the_rest(db, base, new, accepted, lacking, gating)
        compared += len(rest.pairs)
        held += sum(all(_ran(side) for side in pair) for pair in rest.pairs.values())
    if accepted:
        held = accepted.held()
    if (quick := new.options.quick) and new.options.baseline == base.uid:
        compared, held = compared + quick.same, held + quick.same
        rest.not_compared = max(0, rest.not_compared - quick.same)

    judge, numbers = Judge(db, base, new, accepted), compare_numbers(db, base, new, accepted, limits)
    limited = _limited(db, base, new, accepted, limits, numbers)
    excesses = limited.excesses if limited else {}
    telling = ((case, [*numbers.telling(case), *excesses.get(case, ())]) for case in {*numbers.shifts, *excesses})
    shifts = {case: listed for case, listed in telling if listed}
    gaps = [*set_gaps(new), *rest.gaps.values(), *{**numbers.gaps, **(limited.gaps if limited else {})}.values()]
    due = skipped if accepted else {after.case for before, after in differing if _ran(before) and not _ran(after)}
    gaps += _not_tried(db, new, due)
    standing_gaps = accepted.standing(gaps) if accepted and gaps else set()
    open_gaps = {Case(gap.subject): gap for gap in gaps if gap.kind != "set" and gap not in standing_gaps}
    # A result that is the same as in the base may still break what is expected.
    wrong = [result.case for result in results.not_passing(db, new.id)] if accepted else []
    pairs: dict[Case, Pair] = {after.case: (before, after) for before, after in differing} | rest.pairs
    pairs |= _pairs_of(
        db,
        base,
        new,
        {*wrong, *skipped, *judge.standing, *open_gaps, *shifts} - pairs.keys(),
    )

    flips, unproven = [], [gap for gap in gaps if gap.kind == "set" and gap not in standing_gaps]
    waived, newly_waived, wanted = dict[Case, KnownIssue](), [], dict[Case, int]()
    for case, judgement in judge.judgements(pairs, rest.renamed, shifts, open_gaps):
        before, after = pairs[case]
        if flip := judgement.flip:
            since = flip.shift.since if flip.shift and not flip.shift.kernel else None
            flips.append(flip._replace(since=since) if since and since.uid != base.uid else flip)
        elif with_drift and before and after and drifted(before, after):
            flips.append(Flip(case, "drift", before, after, False))
        if judgement.state == "unproven":
            unproven.append(open_gaps[case])
        if judgement.waived_by:
            waived[case] = judgement.waived_by
        if judgement.newly_waived:
            newly_waived.append(case)
        if judgement.attempts_wanted:
            wanted[case] = judgement.attempts_wanted
    return Comparison(
        base,
        new,
        _in_order(_with_stored_results(db, flips)),
        compared,
        rest.not_compared,
        held,
        rest.failures,
        rest.added,
        rest.dropped,
        limits,
        limited and limited.kernels,
        other_inputs,
        sorted(unproven, key=lambda gap: (gap.kind != "set", sort_key(gap.subject))),
        [gap for gap in gaps if gap in standing_gaps],
        waived,
        sorted(newly_waived, key=sort_key),
        wanted,
        excesses,
        numbers,
    )


def _pairs_of(db: Db, base: Run, new: Run, cases: set[Case]) -> dict[Case, Pair]:
    before, after = ({result.case: result for result in results.of_cases(db, run.id, cases)} for run in (base, new))
    return {case: (before.get(case) or implied_pass(db, base, case), after.get(case)) for case in cases}


def _ran(result: Result | None) -> bool:
    return result is not None and result.outcome != "skip" and result.case.is_test


def _with_stored_results(db: Db, flips: list[Flip]) -> list[Flip]:
    """The log has only the outline of a result, so where its run is still stored, that is shown."""
    wanted: dict[int, list[Case]] = {}
    for flip in flips:
        for run in filter(None, (flip.since, flip.found_in)):
            wanted.setdefault(run.id, []).append(flip.case)
    stored = {
        (key, result.case): result for key, cases in wanted.items() for result in results.of_cases(db, key, cases)
    }

    def filled(flip: Flip) -> Flip:
        before, after = (run and stored.get((run.id, flip.case)) for run in (flip.since, flip.found_in))
        return flip._replace(before=before or flip.before, after=after or flip.after) if before or after else flip

    return list(map(filled, flips)) if wanted else flips


def first_flips(db: Db, base: Run, new: Run, most: int) -> list[Flip]:
    """Some of the flips, to look at while `compare` reads a great many."""
    pairs: dict[Case, Pair] = {b.case: (a, b) for a, b in results.differing_pairs(db, base.id, new.id, False, most)}
    judgements = Judge(db, base, new, _binding(db, base, new)).judgements(pairs)
    return _in_order(_with_stored_results(db, [each.flip for _, each in judgements if each.flip]))


def _in_order(flips: list[Flip]) -> list[Flip]:
    # In two passes, since one key with both would take twice the memory.
    flips.sort(key=lambda flip: sort_key(flip.case))
    return sorted(flips, key=_worst_first)


def _worst_first(flip: Flip) -> tuple[bool, int, float]:
    nearness = abs(flip.shift.percent) if flip.shift and not flip.shift.kernel else 0.0
    if flip.change == "drift" and flip.before and flip.after:
        now, then = flip.after.error_ratio or 0.0, flip.before.error_ratio or 0.0
        # Those that moved towards their tolerance come before those that moved away from it.
        nearness = now + (1.0 if now > then else 0.0)
    return not flip.blocking, CHANGES.index(flip.change), -nearness if nearness else 0.0


def baseline_for(db: Db, run: Run, of_any_set: bool = True) -> Run | None:
    """The last accepted run with its device model, variant and set, or else with some of its cases."""
    return Accepted.before(log.read(db), run).baseline(of_any_set) if runs.any_accepted(db) else None


def baseline_of_check(db: Db, run: Run) -> Run | None:
    """The one that the check was told to use, while that is stored; else the usual one."""
    given = run.options.baseline_given and runs.by_uid(db, run.options.baseline or "")
    # A run by hand of a few cases is meant to be compared with the one before it.
    return given or baseline_for(db, run, of_any_set=run.is_check or run.traits.imported)


def unsettled_cases(db: Db, base: Run, today: Run, limits: Limits) -> set[Case]:
    """Those that would fail a check if they ended as in the base, or as they did when they last ran."""
    judge = Judge(db, base, today, accepted := _binding(db, base, today))
    in_base = observing.observe(db, base.id, results.not_passing(db, base.id)).values()
    last_seen = [each.failures[-1] for each in judge.not_gone().values()]
    cases = judge.not_covered(in_base) | judge.not_covered(last_seen)
    # One that fails only after other cases is shown gone as a bad exit is, by running them all.
    if any(each.result.order_dependent and each.result.case in cases for each in (*in_base, *last_seen)):
        cases.add(Case(EXIT_CASE))
    if limited := _limited(db, base, base, accepted, limits, Numbers()):
        cases.update(limited.excesses)
    return cases.union(accepted.skipped_or_gone(base, judge.earlier) if accepted else ())


def default_base(db: Db, new: Run) -> Run:
    """Its baseline, else the most recent earlier run that shares cases, preferring the same device model."""
    if baseline := baseline_of_check(db, new):
        return baseline
    earlier = [run for run in reversed(runs.listed(db)) if run.order < new.order and run.purpose not in SIDE_PURPOSES]
    earlier.sort(key=lambda run: run.stack["device_name"] != new.stack["device_name"])
    for run in earlier:
        if results.share_a_test(db, run.id, new.id):
            return run
    # Two logs that name only their failures may share none, and the new ones still have to be named.
    for run in earlier:
        if run.traits.imported and new.traits.imported and new.bad_cases:
            return run
    raise NoVerdict(f"No earlier run shares a case with {new.title}, so there is nothing to compare it with.")


def failed_checks(db: Db, shown: Run, limits: Limits = NO_LIMITS) -> list[Run]:
    """The runs of the last check of its cases that failed and were not accepted, if `shown` came after them."""
    written = log.read(db)
    today = written.entry_for(shown)
    alike = (run for run in runs.listed(db) if run.purpose == "check" and run.setting[:2] == shown.setting[:2])
    checks = [run for run in alike if run.suite == shown.suite and written.same_set(written.entry_for(run), today)]
    if not checks or shown.order < checks[-1].order:
        return []
    # One command checks each variant in a run of its own.
    command = checks[-1].options.command
    last = [run for run in checks if run.options.command == command] if command else checks[-1:]
    pairs = ((baseline_of_check(db, run), run) for run in last if run.id != shown.id and not run.accepted)
    return [
        run for base, run in pairs if base and base.order < run.order and compare(db, base, run, limits=limits).blocking
    ]
