"""The check: run, compare with the baseline, confirm what flipped, and accept the run if asked to."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optrack.compare.comparison import baseline_of_check, compare
from optrack.compare.standing import Standing, standing_failures
from optrack.config import settings
from optrack.model.errors import (
    EXIT_BAD,
    EXIT_NO_VERDICT,
    EXIT_OK,
    NoVerdict,
    OptrackError,
    verdict_on,
    worst_exit_code,
)
from optrack.model.findings import Diagnosis
from optrack.model.kernel_limits import Limits
from optrack.model.progress import Progress
from optrack.model.run_options import RunOptions
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.text import plural
from optrack.present.reports import format_for
from optrack.present.reports.write import write_report
from optrack.present.review import Review
from optrack.present.runs import advice_on
from optrack.runner.request import Request
from optrack.runner.session import Session
from optrack.store import runs
from optrack.store.database import Db
from optrack.workflows.accept import accept
from optrack.workflows.confirmation import DEFAULT_CONFIRMATIONS, confirm
from optrack.workflows.held_launches import hold_launches
from optrack.workflows.quick import perform_quick
from optrack.workflows.remeasuring import measure_again, remeasure, to_time_again
from optrack.workflows.run import perform, perform_each


@dataclass(frozen=True)
class Check:
    """The verdict on one run."""

    run: Run
    exit_code: int
    verdict: str
    #: None when there is no baseline.
    review: Review | None
    standing: Sequence[Standing]
    #: What became of a request to accept the run, or how to finish it.
    sequel: str | None = None
    #: Without a baseline: the runs that might serve as one, each with the reason why it was not taken.
    near_matches: Sequence[str] = ()


@dataclass(frozen=True)
class CheckSummary:
    """The verdicts of one call of `check`."""

    #: One for each stack and variant.
    checks: tuple[Check, ...]
    #: Why each of the others could not be made.
    missing: tuple[str, ...] = ()
    #: With `diagnose`: one for each cluster of new failures.
    diagnoses: tuple[Diagnosis, ...] = ()

    @property
    def _codes(self) -> list[int]:
        return [*(check.exit_code for check in self.checks), *[EXIT_NO_VERDICT] * len(self.missing)]

    @property
    def exit_code(self) -> int:
        return worst_exit_code(self._codes)

    @property
    def verdict(self) -> str:
        """One for them all."""
        return verdict_on(self._codes) if self._codes[1:] else self.checks[0].verdict

    @property
    def without_review(self) -> list[str]:
        """What keeps a report from being green, beyond its reviews."""
        reasons = [
            check.sequel or check.verdict
            if check.review
            else check.run.why_no_verdict() or f"{_named(check.run)} has no baseline"
            for check in self.checks
            if check.exit_code != (check.review.exit_code if check.review else EXIT_OK)
        ]
        return [*reasons, *self.missing]

    def write_reports(self, files: Sequence[str], progress: Progress) -> None:
        reviews = [check.review for check in self.checks if check.review]
        for file in map(Path, files):
            if reviews or self.without_review:
                write_report(reviews, format_for(file), file, self.without_review, self.diagnoses)
            else:
                progress.warn(f"A first baseline has nothing to be compared with, so there is no {file}.")


def _named(run: Run) -> str:
    return f"{run.title} ({run.describe_setting()})"


def check_each(
    db_path: Path,
    requests: Sequence[Request],
    asked: RunOptions,
    progress: Progress,
    concluded: Callable[[Run], Check],
    quick: bool = False,
    trial: bool = False,
) -> CheckSummary:
    """`asked` holds what the check adds to a run's options. It is stored, so that a resumed check ends the same way."""
    asked = replace(asked, command=uuid.uuid4().hex, command_runs=len(requests))

    def perform_one(request: Request) -> Run:
        stored = replace(asked, gaps=request.stored.gaps, set_name=request.stored.set_name)
        # Among a lab's sets, one that launches no kernels has nothing to replay, and is checked in full.
        can_replay = request.target.traits.launches_kernels and not request.target.results
        replays = quick and (can_replay or not stored.set_name)
        request = replace(request, purpose="trial" if trial else "check", stored=stored)
        return (perform_quick if replays else perform)(db_path, request, progress, finish)

    made = perform_each(requests, progress, perform_one)
    ends = [concluded(end) if isinstance(end, Run) else end for end in made]
    return CheckSummary(tuple(e for e in ends if isinstance(e, Check)), tuple(e for e in ends if isinstance(e, str)))


def whole_command(db: Db, resumed: Check, limits: Limits) -> CheckSummary:
    """A check that was resumed, with the others of the command that began it."""
    options = resumed.run.options
    made = [run for run in runs.listed(db) if options.command and run.options.command == options.command]
    checks = [conclude(db, run.with_options(accept=False), limits) for run in made if run.id != resumed.run.id]
    # A first baseline that was accepted has no verdict of its own to give.
    checks = [check for check in checks if check.review or not check.run.accepted]
    lacking = options.command_runs - max(len(made), 1)
    missing = [f"{plural(lacking, 'more run')} of the same check never started"] if lacking > 0 else []
    return CheckSummary((resumed, *checks), tuple(missing))


def finish(session: Session) -> None:
    """Runs what is left of a check. It is complete only once its flips are confirmed."""
    db, options = session.db, session.run.options
    if options.baseline_given and not runs.by_uid(db, options.baseline or ""):
        raise NoVerdict(f"The baseline of {session.run.title} has been pruned.")
    if base := baseline_of_check(db, session.run):
        # Written down, so that `prune` spares it.
        session.update(options=replace(options, baseline=base.uid))
    times, limits = options.confirm or DEFAULT_CONFIRMATIONS, settings.load().kernels
    finished = session.run_plan() and confirm(session, base, times)
    finished = finished and (not base or measure_again(session, base, times, limits))
    finished = finished and (not base or hold_launches(session, base))
    if finished and base and not options.scheduler:
        changes = to_time_again(db, base, session.run, limits)
        try:
            remeasure(base, session.run, changes, lambda: db, lambda: session.target, session.progress)
        except KeyboardInterrupt:
            finished = False
            session.update(stopped="interrupted")
    session.update(complete=finished)


def near_matches(db: Db, run: Run, most: int = 5) -> list[str]:
    """Runs that might serve as the missing baseline, each with the reason why it was not taken."""
    described = []
    for other in runs.listed(db):
        if other.id == run.id or other.purpose in SIDE_PURPOSES or other.why_no_verdict():
            continue
        mine, theirs = run.baseline_key, other.baseline_key
        reasons = [
            *([f"on {other.stack['device_name'] or other.stack['device']}"] if mine[:2] != theirs[:2] else []),
            *([f"under {other.variant.describe()}"] if mine[2] != theirs[2] else []),
            *([f"of {other.selection.describe() or 'other cases'}"] if mine[3:5] != theirs[3:5] else []),
            *([] if other.accepted else ["not accepted"]),
        ]
        described.append((len(reasons), -other.id, f"{other.title}: {', '.join(reasons)}"))
    return [line for *_, line in sorted(described)[:most]]


def conclude(db: Db, run: Run, limits: Limits) -> Check:
    """The verdict on a check that has run, after accepting it where that was asked for and is allowed."""
    recorded = runs.by_uid(db, run.options.baseline or "")
    # It may have been revoked since the check began.
    base = recorded if recorded and recorded.accepted else baseline_of_check(db, run)
    comparison = base and compare(db, base, run, limits=limits)
    code = comparison.exit_code if comparison else EXIT_NO_VERDICT
    sequel = None if run.complete else f"Finish it with `optrack run --resume {run.id}`."
    if run.options.accept and not run.why_no_verdict():
        try:
            if comparison and code != EXIT_OK and not run.options.force:
                sequel = f"Not accepted. To accept it all the same: optrack baseline accept {run.id} --force"
            else:
                run = accept(db, run, run.options.force, limits)
                which = "new baseline" if base else "first baseline for this device model, variant and set"
                code, sequel = code if base else EXIT_OK, f"Accepted {run.title} as the {which}."
        except OptrackError as refusal:
            code, sequel = refusal.exit_code, f"{'FAIL' if refusal.exit_code == EXIT_BAD else 'NO VERDICT'}. {refusal}"
    if comparison:
        review = Review(db, replace(comparison, new=run), of_check=True)
        return Check(run, code, review.verdict, review, review.standing, sequel)
    first = f"Make this run the first with `optrack baseline accept {run.id}`"
    if run.purpose == "trial":
        first = "Make the first with `optrack check --accept` on a stack that you trust"
    verdict = (advice_on(db, run) or sequel) or (
        f"NO VERDICT: no baseline has this device model, variant and set. {first}, or choose one with --baseline."
    )
    near = () if run.accepted else near_matches(db, run)
    return Check(run, code, verdict, None, standing_failures(db, run, set()), near_matches=near)
