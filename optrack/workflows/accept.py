"""Makes a run the baseline, or takes that back."""

from itertools import takewhile
from typing import NamedTuple

from optrack.compare import baselines
from optrack.compare.comparison import baseline_for, compare
from optrack.compare.precedents import results_in
from optrack.model.cases import Case
from optrack.model.errors import EXIT_BAD, InputError, NoVerdict, OptrackError
from optrack.model.flips import Flip
from optrack.model.kernel_limits import Limits
from optrack.model.results import PASSING
from optrack.model.runs import SIDE_PURPOSES, Run, baseline_among
from optrack.model.text import listing, plural
from optrack.store import interned, results, runs
from optrack.store.database import Db


class UncoveredRegressions(OptrackError):
    """A run was not accepted, because it is worse than the baseline."""

    exit_code = EXIT_BAD


def accept(db: Db, run: Run, force: bool, limits: Limits) -> Run:
    if run.purpose in SIDE_PURPOSES:
        what = "a step of a bisection" if run.purpose == "bisect" else "a follow-up"
        raise InputError(f"{run.title} is {what} and cannot be a baseline.")
    if run.options.quick:
        raise InputError(f"{run.title} is a quick check and cannot be a baseline. Run the check without --quick.")
    if reason := run.why_no_verdict():
        raise NoVerdict(f"Not accepted: {reason}.")
    previous = baseline_for(db, run)
    if not previous and not force:
        _refuse_doubtful_first(db, run, limits)
    if previous and not force and (blocking := compare(db, previous, run, gating=True, limits=limits).blocking):
        _refuse_past_limits(previous, run, blocking)
        raise UncoveredRegressions(
            f"Not accepted: against {previous.title}, {run.title} has {plural(len(blocking), 'regression')} that no"
            f" known issue covers ({listing([flip.case for flip in blocking])}). Record them with `optrack known add`,"
            f" or use `optrack baseline accept {run.id} --force`."
        )
    runs.accept(db, run.id)
    return runs.get(db, run.id)


class Revoked(NamedTuple):
    """A run that is no longer accepted, and what checks compare with now."""

    run: Run
    baseline: Run | None
    #: Failures of that baseline, which fail no check, though they passed in the revoked run or came in with it.
    tolerated: list[Case]


def check_revocable(run: Run) -> None:
    if not run.accepted:
        raise InputError(f"{run.title} is not accepted, so there is nothing to revoke; see `optrack baseline list`.")


def revoke(db: Db, run: Run) -> Revoked:
    before = baseline_among(list(takewhile(lambda other: other.id != run.id, runs.baselines(db))), run)
    runs.revoke(db, run)
    baseline = baseline_for(db, run)
    failing = {result.case for result in results.troubled(db, baseline.id)} if baseline else set()
    if not run.is_baseline:
        # The weekly job has accepted the mistake again since.
        failing &= {result.case for result in results.troubled(db, run.id)}
    better = run if run.is_baseline else before
    tolerated = [result.case for result in results_in(db, better, failing) if result.clean_pass] if better else []
    return Revoked(runs.get(db, run.id), baseline, tolerated)


def _refuse_past_limits(base: Run, run: Run, flips: list[Flip]) -> None:
    if cases := [flip.case for flip in flips if flip.worse and flip.worse.name == "past a limit"]:
        raise UncoveredRegressions(
            f"Not accepted: against {base.title}, {run.title} has kernels past the limits in optrack.toml, in"
            f" {plural(len(cases), 'case')} ({listing(cases)}). See `optrack flips {base.id} {run.id}`, then raise the"
            f" limits or use `optrack baseline accept {run.id} --force`."
        )


def _refuse_doubtful_first(db: Db, run: Run, limits: Limits) -> None:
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
    # Other cases or arguments make another set, which must not be a way round a check that failed.
    unsettled = {result.case for result in failures}
    holding = {other.id for other in baselines.current(db)}
    for other in reversed(runs.baselines(db)):
        if other.id != run.id and run.shares_setting(other):
            held = {result.case for result in results.of_cases(db, other.id, unsettled)}
            flips = compare(db, other, run, limits=limits).blocking if held or (limits and other.id in holding) else []
            if other.id in holding:
                _refuse_past_limits(other, run, flips)
            if worse := [flip.case for flip in flips if flip.case in held]:
                raise UncoveredRegressions(
                    f"Not accepted: {listing(worse)} got worse since {other.title}, the baseline of another set."
                    f" Record that with `optrack known add`, {advice}"
                )
            unsettled -= held


def _compiled_nothing(db: Db, run: Run) -> bool:
    """Of a suite that records no kernels, this cannot be told."""
    passing = [result.kernels_id for result in results.of_run(db, run.id) if result.outcome in PASSING]
    stages = {artifact.stage for _, kernels in interned.kernel_sets(db, passing).values() for artifact in kernels}
    return run.engine in ("builtin", "pytorch") and None not in passing and stages <= {"source"}
