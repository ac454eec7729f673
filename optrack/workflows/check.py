"""The check: run, compare with the baseline, confirm what flipped, and accept the run if asked to."""

import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optrack.compare import baselines
from optrack.compare.comparison import baseline_of_check, compare
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK, NoVerdict, OptrackError
from optrack.model.runs import Run
from optrack.present.review import Review
from optrack.runner.request import Progress, Request
from optrack.runner.session import Session, each_request, new_session
from optrack.store import runs
from optrack.store.database import Db
from optrack.workflows.confirmation import DEFAULT_CONFIRMATIONS, confirm


@dataclass(frozen=True)
class Check:
    run: Run
    #: None when there is no baseline.
    review: Review | None
    exit_code: int
    #: What became of a request to accept the run.
    acceptance: str | None = None


def finish(session: Session) -> None:
    """Runs what is left of a check. It is complete only once its flips are confirmed."""
    db, options = session.db, session.run.options
    if options.get("baseline_given") and not runs.by_uid(db, options["baseline"]):
        raise NoVerdict(f"The baseline of {session.run.title} has been pruned.")
    if base := baseline_of_check(db, session.run):
        # Written down, so that `prune` spares it.
        session.update(options={**options, "baseline": base.uid})
    session.update(
        complete=session.run_plan() and confirm(session, base, options.get("confirm", DEFAULT_CONFIRMATIONS))
    )


def run_checks(
    db_path: Path,
    requests: Sequence[Request],
    baseline: Run | None,
    confirmations: int,
    accept: bool,
    force: bool,
    progress: Progress,
) -> Iterator[Run | str]:
    """Each run as it ends, or why it could not start."""
    options = {"command": uuid.uuid4().hex, "confirm": confirmations, "accept": accept, "force": force}
    options |= {"baseline": baseline.uid, "baseline_given": True} if baseline else {}

    def check(request: Request) -> Run:
        with new_session(db_path, replace(request, purpose="check", extras=options), progress) as session:
            finish(session)
            return session.run

    return each_request(requests, check, progress)


def conclude(db: Db, run: Run) -> Check:
    """The verdict on a check that has run, after accepting it where that was asked for and is allowed."""
    given = run.options.get("baseline") and runs.by_uid(db, run.options["baseline"])
    base = given or baseline_of_check(db, run)
    comparison = base and compare(db, base, run)
    code, acceptance = comparison.exit_code if comparison else EXIT_NO_VERDICT, None
    force = run.options.get("force", False)
    if run.options.get("accept") and not run.why_no_verdict():
        try:
            if comparison and code != EXIT_OK and not force:
                acceptance = f"Not accepted. To accept it all the same: optrack baseline accept {run.id} --force"
            else:
                run = baselines.accept(db, run, force)
                which = "new baseline" if base else "first baseline for this device model, variant and set"
                code, acceptance = code if base else EXIT_OK, f"Accepted {run.title} as the {which}."
        except OptrackError as refusal:
            code, acceptance = refusal.exit_code, str(refusal)
    return Check(run, Review(db, replace(comparison, new=run), of_check=True) if comparison else None, code, acceptance)
