"""Makes a run the baseline, or takes that back."""

from collections.abc import Sequence
from typing import NamedTuple

from optrack.compare.accepted import Accepted
from optrack.compare.comparison import Comparison, compare, describe_gaps, set_gaps
from optrack.compare.judging import Judge
from optrack.compare.unmatched import Pair
from optrack.model.cases import Case
from optrack.model.errors import EXIT_BAD, InputError, NoVerdict, OptrackError
from optrack.model.expectations import Acceptance
from optrack.model.flips import Flip
from optrack.model.kernel_limits import Limits
from optrack.model.observations import LoggedRun
from optrack.model.results import PASSING
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.text import listing, plural
from optrack.model.verdict import Gap
from optrack.store import acceptances, interned, log, results, runs
from optrack.store.database import Db


class UncoveredRegressions(OptrackError):
    """A run was not accepted, because it is worse than the baseline."""

    exit_code = EXIT_BAD


def accept(db: Db, run: Run, force: bool, limits: Limits) -> Run:
    if run.purpose in SIDE_PURPOSES:
        what = "a step of a bisection" if run.purpose == "bisect" else f"a {run.purpose}"
        raise InputError(f"{run.title} is {what} and cannot be a baseline.")
    if run.options.quick:
        raise InputError(f"{run.title} is a quick check and cannot be a baseline. Run the check without --quick.")
    if reason := run.why_no_verdict():
        raise NoVerdict(f"Not accepted: {reason}.")
    with db.transaction():
        accepted = Accepted(log.read(db), run)
        if previous := accepted.baseline():
            _accept_next(db, accepted, compare(db, previous, run, limits=limits, accepted=accepted), force)
        else:
            _accept_first(db, accepted, run, force)
        acceptances.settle(db)
    return runs.get(db, run.id)


def _accept_next(db: Db, accepted: Accepted, comparison: Comparison, force: bool) -> None:
    base, run, blocking = comparison.base, comparison.new, comparison.blocking
    if blocking and not force:
        _refuse_past_limits(base, run, blocking)
        raise UncoveredRegressions(
            f"Not accepted: against {base.title}, {run.title} has {plural(len(blocking), 'regression')} that no"
            f" known issue covers ({listing([flip.case for flip in blocking])}). Record them with `optrack known add`,"
            f" or use `optrack baseline accept {run.id} --force`."
        )
    _refuse_gaps(run, comparison.unproven, force)
    gaps = [*comparison.unproven, *comparison.standing_gaps]
    gone = {flip.case for flip in blocking if flip.change == "vanished"} | {g.subject for g in gaps if g.kind == "case"}
    # A case that has another name now takes its expectation along.
    moved = accepted.renamed.keys() - comparison.waived.keys()
    act = Acceptance(
        accepted.today,
        force,
        loosened=frozenset({flip.case for flip in blocking} | moved),
        raised=frozenset(comparison.past_limits) & {flip.case for flip in blocking},
        waived=frozenset(comparison.waived),
        retired=frozenset(gone.union(accepted.renamed.values())),
        gaps=frozenset(gap.key for gap in gaps if gap.kind != "case"),
    )
    acceptances.accept(db, act, accepted.builds)


def _accept_first(db: Db, accepted: Accepted, run: Run, force: bool) -> None:
    judge = Judge(db, None, run, accepted)
    failing: dict[Case, Pair] = {result.case: (None, result) for result in results.troubled(db, run.id)}
    waived = frozenset(case for case, judgement in judge.judgements(failing) if judgement.waived_by)
    if not force:
        _refuse_doubtful_first(db, run)
        _refuse_failed_before(accepted, run, judge.earlier, failing.keys() - waived)
    _refuse_gaps(run, gaps := set_gaps(run), force)
    act = Acceptance(accepted.today, force, True, waived=waived, gaps=frozenset(gap.key for gap in gaps))
    acceptances.accept(db, act, {})


def _refuse_failed_before(accepted: Accepted, run: Run, earlier: Sequence[LoggedRun], failing: set[Case]) -> None:
    """Another selection must be no way round a check that failed."""
    since = accepted.acts[0].at if accepted.acts else 0
    checks = [e for e in earlier if e.run.purpose == "check" and e.logged > since and e.cases & accepted.cases]
    if broken := sorted(failing & {seen.result.case for seen in accepted.log.gone_wrong(checks)}):
        raise UncoveredRegressions(
            f"Not accepted: {listing(broken)} failed an earlier check. Record that with `optrack known add`, or use"
            f" `optrack baseline accept {run.id} --force`."
        )


def _refuse_gaps(run: Run, gaps: Sequence[Gap], force: bool) -> None:
    if gaps and not force:
        raise NoVerdict(
            f"Not accepted: {describe_gaps(gaps)}. To let that stand, use `optrack baseline accept {run.id} --force`."
        )


class Revoked(NamedTuple):
    """A run that is no longer accepted, and what checks compare with now."""

    run: Run
    baseline: Run | None
    #: Failures of that baseline, which fail no check, though they passed in the revoked run.
    tolerated: list[Case]


def check_revocable(run: Run) -> None:
    if not run.accepted:
        raise InputError(f"{run.title} is not accepted, so there is nothing to revoke; see `optrack baseline list`.")


def revoke(db: Db, run: Run) -> Revoked:
    with db.transaction():
        acceptances.revoke(db, run)
        accepted = Accepted(log.read(db), run)
    baseline = accepted.baseline()
    failing = [result.case for result in results.troubled(db, baseline.id)] if baseline else []
    let_stand = [case for case, expected in accepted.expectations(failing).items() if expected and expected.failures]
    tolerated = [result.case for result in results.of_cases(db, run.id, let_stand) if result.clean_pass]
    return Revoked(runs.get(db, run.id), baseline, tolerated)


def _refuse_past_limits(base: Run, run: Run, flips: list[Flip]) -> None:
    if cases := [flip.case for flip in flips if flip.shift and flip.shift.kernel]:
        raise UncoveredRegressions(
            f"Not accepted: against {base.title}, {run.title} has kernels past the limits in optrack.toml, in"
            f" {plural(len(cases), 'case')} ({listing(cases)}). See `optrack flips {base.id} {run.id}`, then raise the"
            f" limits or use `optrack baseline accept {run.id} --force`."
        )


def _refuse_doubtful_first(db: Db, run: Run) -> None:
    """A first baseline is compared with nothing, so whatever is broken in it would pass ever after."""
    advice = f"or use `optrack baseline accept {run.id} --force`."
    failures = results.troubled(db, run.id)
    if not any(run.counts.get(outcome) for outcome in PASSING):
        raise NoVerdict(
            f"Not accepted: nothing passes in {run.title}, so no later check could fail against it. Fix the stack"
            f" (`optrack doctor` may say how), {advice}"
        )
    if any(result.kind == "compile_error" for result in failures) and _compiled_nothing(db, run):
        raise NoVerdict(
            f"Not accepted: {run.title} has compile errors, and only cases that need no kernel pass. Fix the compiler"
            f" (`optrack doctor` may say how), {advice}"
        )


def _compiled_nothing(db: Db, run: Run) -> bool:
    """Of a suite that records no kernels, this cannot be told."""
    passing = [result.kernels_id for result in results.of_run(db, run.id) if result.outcome in PASSING]
    stages = {artifact.stage for _, kernels in interned.kernel_sets(db, passing).values() for artifact in kernels}
    return run.traits.opinfo and None not in passing and stages <= {"source"}
