"""Accepting a run as the baseline."""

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


def current(db: Db) -> list[Run]:
    """The baseline of each device model, variant and set."""
    return list({run.baseline_key: run for run in runs.baselines(db)}.values())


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
