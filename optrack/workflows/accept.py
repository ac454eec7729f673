"""Makes a run the baseline."""

from optrack.compare.comparison import baseline_for, compare
from optrack.model.errors import EXIT_BAD, InputError, NoVerdict, OptrackError
from optrack.model.results import PASSING
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.text import listing, plural
from optrack.store import runs
from optrack.store.database import Db


class UncoveredRegressions(OptrackError):
    exit_code = EXIT_BAD


def accept(db: Db, run: Run, force: bool = False) -> Run:
    if run.purpose in SIDE_PURPOSES:
        what = "a step of a bisection" if run.purpose == "bisect" else "a follow-up"
        raise InputError(f"{run.title} is {what} and cannot be a baseline.")
    if reason := run.why_no_verdict():
        raise NoVerdict(f"Not accepted: {reason}.")
    previous = baseline_for(db, run)
    if not previous and not force and not any(run.counts.get(outcome) for outcome in PASSING):
        raise NoVerdict(
            f"Not accepted: nothing passes in {run.title}, so no later check could fail against it. Mend the stack"
            f" (`optrack doctor` may say how), or use `optrack baseline accept {run.id} --force`."
        )
    if previous and not force and (blocking := compare(db, previous, run, gating=True).blocking):
        raise UncoveredRegressions(
            f"Not accepted: against {previous.title}, {run.title} has {plural(len(blocking), 'regression')} that no"
            f" known issue covers ({listing([flip.case for flip in blocking])}). Record them with `optrack known add`,"
            f" or use `optrack baseline accept {run.id} --force`."
        )
    runs.accept(db, run.id)
    return runs.get(db, run.id)
