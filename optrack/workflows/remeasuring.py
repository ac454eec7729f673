"""Measures again the cases and launches whose times have moved, to tell a slower one from a noisy machine."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from optrack.compare.comparison import numbers_of
from optrack.compare.speed import time_changes
from optrack.kernels.launch_folder import Flaw
from optrack.model.cases import Case
from optrack.model.errors import NoVerdict, OptrackError
from optrack.model.kernel_limits import Limits
from optrack.model.launches import METADATA, TIMED, Launch, Recording
from optrack.model.measures import LAUNCH, SPEEDS
from optrack.model.progress import Progress
from optrack.model.results import Attempt
from optrack.model.runs import Run, describe_change
from optrack.model.shifts import Shift
from optrack.model.stack import LAYER_OF, Stack, stack_changes
from optrack.model.text import plural
from optrack.model.timings import TimeChange, Timing
from optrack.model.variant import Variant
from optrack.runner.detect.stack import Detected
from optrack.runner.executor import Batch
from optrack.runner.host import Cache, LocalHost
from optrack.runner.launch_details import details_of, setup_for
from optrack.runner.process import WorkerFault
from optrack.runner.replay.sources import stored_contents
from optrack.runner.session import Session
from optrack.runner.target import Target
from optrack.store import launches, results, runs
from optrack.store.database import Db
from optrack.workflows.confirmation import executions

#: A launch of a timed run, with its contents.
Kept = tuple[Launch, Mapping[str, bytes]]


def _details(launch: Launch, contents: Mapping[str, bytes]) -> dict[str, object]:
    return details_of(launch, {**contents, METADATA: contents[TIMED[METADATA]]}, contents[TIMED["binary"]])


class Stopwatch(LocalHost):
    """A host that times the binaries that timed runs have kept. It builds nothing."""

    def __init__(self, target: Target, found: Detected | None = None) -> None:
        """`found` saves looking at the stack again."""
        super().__init__(replace(target, stage="binary"), 1, found)
        self._setup = setup_for(self.found.device, "binary")

    def time(self, kept: Kept, rival: Kept | None, timeout: float) -> Attempt:
        """In turns with the rival, if today's driver loads that."""
        request = {"case": kept[0].case, "step": "compare", **_details(*kept)}
        request |= {"rival": _details(*rival)} if rival else {}
        return self.attempt(0, Cache("stopwatch"), request, timeout).attempt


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


def _in_two_processes(ours: Callable[[], Attempt], theirs: Callable[[], Attempt]) -> Attempt:
    """Takes turns, in an order that cancels a steady drift."""
    turns = [turn() for turn in (theirs, ours, ours, theirs)]
    if failed := next((turn for turn in turns if not turn.timing), None):
        return failed
    first, second, third, last = (turn.timing.samples for turn in turns if turn.timing)
    return replace(turns[1], timing=Timing([*second, *third], [*first, *last]))


def _time_again(
    today: Stopwatch, as_before: Stopwatch | None, kept: Kept, rival: Kept | None, timeout: float
) -> Attempt:
    """`as_before` has the base's toggles, if those were others: a driver reads its own only as it starts."""
    alone = partial(today.time, kept, None, timeout)
    if rival is None:
        return alone()
    if as_before:
        attempt = _in_two_processes(alone, partial(as_before.time, rival, None, timeout))
    else:
        attempt = today.time(kept, rival, timeout)
    # It may be the base's binary that today's driver cannot run.
    return attempt if attempt.timing else alone()


def _measure(db: Db, base: Run, new: Run, changes: Sequence[TimeChange], target: Target, progress: Progress) -> None:
    olds, news = launches.of_run(db, base.id), launches.of_run(db, new.id)
    # Part of a GPU's driver is in the system's kernel.
    other_driver = _runtime_changes(base.stack, new.stack) or "kernel" in stack_changes(base.stack, new.stack)
    toggles = {name.removeprefix("env."): old for name, (old, _) in base.variant.changes_to(new.variant).items()}
    with ExitStack() as hosts:
        today, as_before = hosts.enter_context(closing(Stopwatch(target))), None
        if problems := today.found.problems:
            raise NoVerdict(" ".join(problems))
        if since := _runtime_changes(new.stack, today.found.stack):
            raise NoVerdict(f"The stack has changed since {new.title} ({'; '.join(since)}).")
        if toggles:
            as_before = hosts.enter_context(closing(Stopwatch(target.under(Variant(toggles)), today.found)))
        for change in changes:
            kept, rival = _kept(db, news, change.case), _kept(db, olds, change.base_case)
            if kept is None:
                progress.warn(f"{change.case} was not timed again, since {new.title} no longer holds its binary.")
                continue
            attempt = _time_again(today, as_before, kept, rival, new.options.timeout)
            if (timing := attempt.timing) is None:
                progress.warn(f"{change.case} could not be timed again: {attempt.message}")
                continue
            # Turns on today's driver hide whatever that driver does to both binaries.
            if other_driver and change._replace(fresh=timing).speed not in ("slower", "faster"):
                timing = timing._replace(base_samples=())
            with db.transaction():
                launches.save_timing(db, new.id, change.case, timing, base.uid)


def measure_again(session: Session, base: Run, times: int, limits: Limits) -> bool:
    """Each case whose number has moved, until the median of its attempts has not, or it has had them all."""
    db, planned = session.db, set(runs.plan(session.db, session.run.id))

    def has_moved(shift: Shift) -> bool:
        allowed = limits.on(shift.measure)[1]
        # A launch is timed again in turns with the base's binary.
        is_past = shift.measure != LAUNCH and allowed is not None and shift.percent > allowed
        return shift.speed != "same" and (shift.measure in SPEEDS or is_past)

    for _ in range(times):
        run = runs.get(db, session.run.id)
        shifts = numbers_of(db, base, run, limits).shifts
        moved = results.of_cases(db, run.id, (case for case in shifts if any(map(has_moved, shifts[case]))))
        cases = [each.case for each in moved if each.attempts <= times and (run.carrier or each.case in planned)]
        if not cases:
            break
        # In one process, so that no measurement disturbs another, and a program that writes many rows runs once.
        batch = Batch(executions(session, cases), Cache(uuid.uuid4().hex, brief=True), "repeat")
        if not session.work(f"measuring {plural(len(cases), 'case')} again", [batch]):
            return False
    return True


def to_time_again(db: Db, base: Run, new: Run, limits: Limits) -> list[TimeChange]:
    """The launches that seem to differ from the base's, or from what is expected, and have no fresh measurement."""
    if not (changes := time_changes(db, base, new)):
        return []
    shifts = numbers_of(db, base, new, limits).shifts
    crept = {case for case in shifts if any(shift.speed.endswith("slower") for shift in shifts[case])}
    return [change for change in changes if change.unconfirmed or (change.case in crept and not change.fresh)]


def remeasure(
    base: Run,
    new: Run,
    changes: Sequence[TimeChange],
    writing: Callable[[], Db],
    target: Callable[[], Target],
    progress: Progress,
) -> None:
    """Stores a fresh measurement of each change. Where none can be made, it warns.

    `target` gives that of the new run. Neither it nor `writing` is called unless there is something to measure.
    """
    if not changes:
        return
    progress.note(f"Timing {plural(len(changes), 'launch', 'launches')} again")
    try:
        _measure(writing(), base, new, changes, target(), progress)
    except WorkerFault:
        raise
    except OptrackError as error:
        progress.warn(f"The launches could not be timed again. {error}")
