"""Changes a run's label and note."""

from collections.abc import Callable

from optrack.model.errors import InputError
from optrack.model.progress import Progress
from optrack.model.runs import Run
from optrack.store import runs
from optrack.store.database import Db


def relabel(writing: Callable[[], Db], run: Run, label: str | None, note: str | None, progress: Progress) -> Run:
    """None keeps what the run has, and an empty text clears it."""
    if label is None and note is None:
        raise InputError("Give a label, a note, or both.")
    runs.check_label(label or None)
    if label == runs.BASELINE:
        # A label wins over the word, so `flips baseline latest` would compare with a run that nobody accepted.
        raise InputError(f"{label!r} names the accepted run; use `optrack baseline accept {run.id}`, or another label.")
    db = writing()
    run = runs.relabel(
        db, run, run.label if label is None else label or None, run.note if note is None else note or None
    )
    if label and run.purpose != "bisect" and (named := runs.resolve(db, label)).id != run.id:
        progress.warn(f"run {named.id} is newer and has the same label, so the label names that run.")
    return run
