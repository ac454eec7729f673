"""The check: run, compare with the baseline, confirm what flipped, and accept the run if asked to."""

import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optrack.compare.baselines import near_matches
from optrack.compare.comparison import baseline_of_check, compare
from optrack.compare.standing import Standing, standing_failures
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK, NoVerdict, OptrackError, worst_exit_code
from optrack.model.progress import Progress
from optrack.model.run_options import RunOptions
from optrack.model.runs import Run
from optrack.present.review import Review, advice_on
from optrack.runner.request import Request
from optrack.runner.session import Session
from optrack.store import runs
from optrack.store.database import Db
from optrack.workflows.accept import accept
from optrack.workflows.confirmation import DEFAULT_CONFIRMATIONS, confirm
from optrack.workflows.run import perform_each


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
    #: One for each stack and variant.
    checks: tuple[Check, ...]
    #: Why each of the others could not be made.
    missing: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        return worst_exit_code([*(check.exit_code for check in self.checks), *[EXIT_NO_VERDICT] * len(self.missing)])

    @property
    def without_review(self) -> list[str]:
        """What keeps a report from being green, beyond its reviews."""
        runs = [check.run for check in self.checks if check.exit_code != EXIT_OK and not check.review]
        reasons = (run.why_no_verdict() or f"{run.title} ({run.variant.describe()}) has no baseline" for run in runs)
        return [*reasons, *self.missing]


def check_each(
    db_path: Path,
    requests: Sequence[Request],
    asked: RunOptions,
    progress: Progress,
    concluded: Callable[[Run], Check],
) -> CheckSummary:
    """`asked` holds what the check adds to a run's options. It is stored, so that a resumed check ends the same way."""
    asked = replace(asked, command=uuid.uuid4().hex)
    requests = [replace(request, purpose="check", stored=asked) for request in requests]
    ends = [
        concluded(end) if isinstance(end, Run) else end for end in perform_each(db_path, requests, progress, finish)
    ]
    return CheckSummary(tuple(e for e in ends if isinstance(e, Check)), tuple(e for e in ends if isinstance(e, str)))


def finish(session: Session) -> None:
    """Runs what is left of a check. It is complete only once its flips are confirmed."""
    db, options = session.db, session.run.options
    if options.baseline_given and not runs.by_uid(db, options.baseline or ""):
        raise NoVerdict(f"The baseline of {session.run.title} has been pruned.")
    if base := baseline_of_check(db, session.run):
        # Written down, so that `prune` spares it.
        session.update(options=replace(options, baseline=base.uid))
    session.update(complete=session.run_plan() and confirm(session, base, options.confirm or DEFAULT_CONFIRMATIONS))


def conclude(db: Db, run: Run) -> Check:
    """The verdict on a check that has run, after accepting it where that was asked for and is allowed."""
    base = runs.by_uid(db, run.options.baseline or "") or baseline_of_check(db, run)
    comparison = base and compare(db, base, run)
    code = comparison.exit_code if comparison else EXIT_NO_VERDICT
    sequel = None if run.complete else f"Finish it with `optrack run --resume {run.id}`."
    if run.options.accept and not run.why_no_verdict():
        try:
            if comparison and code != EXIT_OK and not run.options.force:
                sequel = f"Not accepted. To accept it all the same: optrack baseline accept {run.id} --force"
            else:
                run = accept(db, run, run.options.force)
                which = "new baseline" if base else "first baseline for this device model, variant and set"
                code, sequel = code if base else EXIT_OK, f"Accepted {run.title} as the {which}."
        except OptrackError as refusal:
            code, sequel = refusal.exit_code, str(refusal) if base else f"NO VERDICT. {refusal}"
    if comparison:
        review = Review(db, replace(comparison, new=run), of_check=True)
        return Check(run, code, review.verdict, review, review.standing, sequel)
    verdict = (advice_on(db, run) or sequel) or (
        "NO VERDICT: no baseline has this device model, variant and set."
        f" Make this run the first with `optrack baseline accept {run.id}`, or choose one with --baseline."
    )
    near = () if run.accepted else near_matches(db, run)
    return Check(run, code, verdict, None, standing_failures(db, run, set()), near_matches=near)
