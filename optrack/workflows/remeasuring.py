"""Measures again the launches whose times differ between two runs, to tell a slower kernel from a noisy machine."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing

from optrack.kernels.launch_folder import Flaw
from optrack.model.cases import Case
from optrack.model.errors import NoVerdict, OptrackError
from optrack.model.launches import TIMED, Recording
from optrack.model.progress import Progress
from optrack.model.runs import Run, describe_change
from optrack.model.stack import LAYER_OF, Stack, stack_changes
from optrack.model.text import plural
from optrack.model.timings import TimeChange
from optrack.runner.process import WorkerFault
from optrack.runner.replay.sources import stored_contents
from optrack.runner.replay.stopwatch import Kept, Stopwatch
from optrack.runner.target import Target
from optrack.store import launches, timings
from optrack.store.database import Db


def _runtime_changes(old: Stack, new: Stack) -> list[str]:
    """Those that can change how long one and the same binary takes."""
    return [
        describe_change(name, *values)
        for name, values in stack_changes(old, new).items()
        if name == "device_name" or LAYER_OF.get(name) == "driver"
    ]


def _kept(db: Db, recordings: Mapping[Case, Recording], case: Case) -> Kept | None:
    """None once it has been pruned."""
    if case not in recordings:
        return None
    launch = recordings[case].launches[0]
    try:
        return launch, stored_contents(db, launch)
    except Flaw:
        return None


def _measure(db: Db, base: Run, new: Run, changes: Sequence[TimeChange], target: Target, progress: Progress) -> None:
    olds, news = launches.of_run(db, base.id), launches.of_run(db, new.id)
    other_runtime = bool(_runtime_changes(base.stack, new.stack))
    with closing(Stopwatch(target)) as stopwatch:
        if problems := stopwatch.found.problems:
            raise NoVerdict(" ".join(problems))
        if since := _runtime_changes(new.stack, stopwatch.found.stack):
            raise NoVerdict(f"The stack has changed since {new.title} ({'; '.join(since)}).")
        for change in changes:
            kept, rival = _kept(db, news, change.case), _kept(db, olds, change.base_case)
            if kept is None:
                progress.warn(f"{change.case} was not timed again, since {new.title} no longer holds its binary.")
                continue
            # Against itself on today's driver, a binary would hide what that driver has done to it.
            if rival and other_runtime and rival[1][TIMED["binary"]] == kept[1][TIMED["binary"]]:
                rival = None
            attempt = stopwatch.time(kept, rival, new.options.timeout)
            if attempt.timing:
                with db.transaction():
                    timings.save(db, new.id, change.case, attempt.timing, base.uid)
            else:
                progress.warn(f"{change.case} could not be timed again: {attempt.message}")


def remeasure(
    base: Run,
    new: Run,
    changes: Sequence[TimeChange],
    writing: Callable[[], Db],
    target: Callable[[], Target],
    progress: Progress,
) -> None:
    """Stores a fresh measurement of each change that lacks one. Where none can be made, it warns.

    `target` gives that of the new run. Neither it nor `writing` is called unless there is something to measure.
    """
    if not (doubtful := [change for change in changes if change.unconfirmed]):
        return
    progress.note(f"Timing {plural(len(doubtful), 'launch', 'launches')} again")
    try:
        _measure(writing(), base, new, doubtful, target(), progress)
    except WorkerFault:
        raise
    except OptrackError as error:
        progress.warn(f"The launches could not be timed again. {error}")
