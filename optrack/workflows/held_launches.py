"""Holds the kernels of a full check to what its baseline's launches gave.

That is the only verdict that a hand-written kernel can get, since it has no eager twin. Inductor's kernels are judged
with their graph, and are tried here only to say which of them made it wrong.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial

from optrack.model.cases import Case
from optrack.model.errors import InputError, NoVerdict
from optrack.model.launches import FAULTING, LAUNCH_PREFIX, UNREPLAYABLE, Launch, Recording, counterpart
from optrack.model.results import BAD, WRONG_VALUES, Attempt
from optrack.model.runs import Run
from optrack.model.text import first_line, plural
from optrack.model.variant import Variant
from optrack.runner.host import Cache
from optrack.runner.replay.host import ReplayHost
from optrack.runner.replay.route import as_replay
from optrack.runner.replay.sources import LaunchToReplay, stored_contents
from optrack.runner.session import Session
from optrack.store import launches, recording, results
from optrack.store.database import Db


def fails(launch: Launch, outcome: str, kind: str | None) -> bool:
    """A race explains other values, and nothing else."""
    return outcome in BAD and not (launch.races and kind in WRONG_VALUES)


def is_explained(db: Db, base: Run, today: Run, kind: str | None, makers: Collection[Case]) -> bool:
    """Whether the verdict on one of the cases that made a launch accounts for a failure of this kind."""
    then = {each.case: each for each in results.of_cases(db, base.id, makers)}
    for after in results.of_cases(db, today.id, then):
        before = then[after.case]
        if before.clean_pass and after.bad and (kind in WRONG_VALUES or after.kind not in WRONG_VALUES):
            return True
        # It was recorded wrong, and has been fixed.
        if kind in WRONG_VALUES and before.kind in WRONG_VALUES and after.clean_pass:
            return True
    return False


def _in_doubt(then: Recording, now: Recording, with_generated: bool) -> Iterator[Launch]:
    """The baseline's launches with today's code, but for those that today's recording shows to give the same bits."""
    for good in then.launches:
        if (good.is_generated and not with_generated) or all(each.kernel != good.kernel for each in now.launches):
            continue
        if (today := counterpart(good, then.launches, now.launches)) is None:
            # Its own code still goes through today's compiler and driver.
            yield good
        elif (today.args, today.inputs, today.outputs) != (good.args, good.inputs, good.outputs):
            yield today.with_memory_of(good)


def _lost(then: Recording, now: Recording) -> dict[str, str]:
    """A kernel that is so wrong that it faults, or writes outside its buffers, is missing from today's recording."""
    more = (why for why in (FAULTING, UNREPLAYABLE) if now.left_out.get(why, 0) > then.left_out.get(why, 0))
    if (why := next(more, None)) is None:
        return {}
    lost = (good for good in then.launches if not (good.is_generated or counterpart(good, then.launches, now.launches)))
    return {good.case: f"it was not recorded today, when there are more launches {why}" for good in lost}


def _unheld(then: Recording, now: Recording) -> dict[str, str]:
    """The hand-written kernels that have other code today, none of which fits the arguments of a good launch."""
    written = [good for good in then.launches if not good.is_generated]
    held = {good.kernel for good in written if counterpart(good, then.launches, now.launches)}
    known = {good.code for good in written}
    changed = {today.kernel for today in now.launches if today.code not in known} - held
    why = "its kernel has other code today, and no launch of that has the same grid or arguments"
    return {good.case: why for good in written if good.kernel in changed}


def _replayed(session: Session, wanted: Sequence[Launch]) -> Iterator[Attempt]:
    if session.run.options.scheduler:
        raise NoVerdict("a launch cannot be replayed through --scheduler")
    device, timeout, cache = session.found.device, session.run.options.timeout, Cache("held")
    target = as_replay(session.target, device.backend.is_gpu)
    target = replace(target, path=session.run.uid, given=Variant(target.given.env))
    with closing(ReplayHost(target, found=session.found if device.backend.compiler else None)) as host:
        host.sources = {
            each.case: LaunchToReplay(each, each.case, partial(stored_contents, session.db, each)) for each in wanted
        }
        host.foresee(list(host.sources), cache, timeout)
        for launch in wanted:
            yield host.attempt(0, cache, {"case": launch.case}, timeout).attempt


def _hold(session: Session, base: Run, makers: Mapping[Case, Sequence[Case]], wanted: Sequence[Launch]) -> None:
    db, run, wrong_kernels = session.db, session.run, list[str]()
    gaps = {launch.case: "its replay did not end" for launch in wanted if not launch.is_generated}
    try:
        for launch, attempt in zip(wanted, _replayed(session, wanted), strict=True):
            gaps.pop(launch.case, None)
            failed = fails(launch, attempt.outcome, attempt.kind)
            if launch.is_generated:
                wrong_kernels += [launch.kernel] * failed
            elif attempt.outcome == "skip":
                gaps[launch.case] = first_line(attempt.message)
            elif failed and not is_explained(db, base, run, attempt.kind, makers[launch.case]):
                # With the launch, which is in no other recording.
                recording.record(db, run.id, replace(attempt, recording=Recording([launch], {})), keep_texts=True)
    except (InputError, NoVerdict) as error:
        gaps = dict.fromkeys(gaps, first_line(str(error)))
    others = {name: why for name, why in run.options.gaps.items() if not name.startswith(LAUNCH_PREFIX)}
    session.update(options=replace(run.options, gaps=others | gaps, wrong_kernels=tuple(dict.fromkeys(wrong_kernels))))


def hold_launches(session: Session, base: Run) -> bool:
    """Whether it got through. A hand-written kernel's launch that fails becomes a result of the check."""
    db, run = session.db, session.run
    # A quick check has replayed them all, and OpInfo's kernels are Inductor's.
    if (
        not run.options.record
        or run.options.quick
        or run.traits.opinfo
        or base.baseline_key[:2] != run.baseline_key[:2]
    ):
        return True
    then, now = launches.of_run(db, base.id), launches.of_run(db, run.id)
    wrong_graph = any(each.case.is_graph and each.kind in WRONG_VALUES for each in results.troubled(db, run.id))
    wanted, makers = dict[Case, Launch](), dict[Case, list[Case]]()
    lost: dict[str, str] = {}
    for case in (case for case in then if case in now and not case.startswith(LAUNCH_PREFIX)):
        lost |= _unheld(then[case], now[case]) | _lost(then[case], now[case])
        for launch in _in_doubt(then[case], now[case], wrong_graph):
            wanted[launch.case] = launch
            makers.setdefault(launch.case, []).append(case)
    if wanted:
        session.progress.note(f"Replaying {plural(len(wanted), 'launch', 'launches')} of {base.title}")
        try:
            _hold(session, base, makers, list(wanted.values()))
        except KeyboardInterrupt:
            session.update(stopped="interrupted")
            return False
    session.update(options=replace(session.run.options, gaps={**session.run.options.gaps, **lost}))
    return True
