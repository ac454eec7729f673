"""The baselines that hold, and the runs that might stand in for a missing one."""

from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.store import runs
from optrack.store.database import Db


def current(db: Db) -> list[Run]:
    """The baseline of each device model, variant and set."""
    return [run for run in runs.baselines(db) if run.is_baseline]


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
