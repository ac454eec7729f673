"""Runs a check's flips again, to tell a regression from chance and from the order of the cases."""

import uuid
from collections.abc import Sequence
from dataclasses import replace

from optrack.compare.clusters import cluster
from optrack.compare.comparison import compare
from optrack.compare.stages import first_diffs
from optrack.model.cases import EXIT_CASE
from optrack.model.flips import Flip
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.runner.executor import Batch
from optrack.runner.host import Cache
from optrack.runner.session import Session
from optrack.store import results, runs

#: A case that fails half of the time fails all five with a chance of 1 in 32.
DEFAULT_CONFIRMATIONS = 5
#: Of a cluster larger than this, SAMPLE_SIZE cases are confirmed.
LARGEST_CONFIRMED_CLUSTER = 20
SAMPLE_SIZE = 8
_RUNS_IN_ORDER = 2
_MOST_PREDECESSORS = 200


def _flips_to_confirm(session: Session, base: Run | None) -> list[Flip]:
    db, run = session.db, runs.get(session.db, session.run.id)
    if base is None:
        # A first baseline should know which of its failures are flaky.
        flips = [Flip(r.case, "appeared", None, r, True) for r in results.troubled(db, run.id)]
    else:
        flips = compare(db, base, run).flips
    # A worker's exit, or a launch that a quick check replayed, is nothing that a worker can be asked for.
    planned = {case.test for case in runs.plan(db, run.id)} - {EXIT_CASE}
    ran = (flip for flip in flips if flip.after and flip.change != "vanished" and flip.case.test in planned)
    ran = (flip for flip in ran if not flip.shift)
    return [flip for flip in ran if (flip.change != "appeared" or flip.alarming) and not flip.found_in]


def _runnable(flip: Flip) -> str:
    """Against an imported baseline a flip is a whole test, and what can run again is one of its samples."""
    samples = [side.sample for side in (flip.after, flip.before) if side and side.sample is not None]
    return flip.case.with_sample(samples[0] if samples else 0)


def executions(session: Session, cases: Sequence[str]) -> list[str]:
    """One execution of a script serves all the cases that it yields."""
    carrier = session.run.carrier
    return [carrier] if cases and carrier and carrier in runs.plan(session.db, session.run.id) else list(cases)


def _alone(cases: Sequence[str]) -> list[Batch]:
    return [Batch([case], Cache(uuid.uuid4().hex, brief=True), "confirm") for case in cases]


def _made(session: Session, case: str, role: str) -> int:
    return sum(made == role for made, _ in results.attempts(session.db, session.run.id, case))


def confirm(session: Session, base: Run | None, times: int) -> bool:
    """Whether it got through. Attempts that an interrupted check has made count."""
    db, run_id = session.db, session.run.id
    flips, chosen, sampled = _flips_to_confirm(session, base), list[str](), 0
    for group in cluster(db, flips, first_diffs(db, flips)):
        members = group.flips
        if len(members) > LARGEST_CONFIRMED_CLUSTER:
            members = [members[n * len(members) // SAMPLE_SIZE] for n in range(SAMPLE_SIZE)]
            sampled += 1
        chosen += map(_runnable, members)
    chosen = [result.case for result in results.of_cases(db, run_id, chosen)]
    if not chosen:
        return not base or _persist(session, base)
    made = {case: _made(session, case, "confirm") for case in executions(session, chosen)}
    batches = _alone([case for number in range(times) for case in made if number >= made[case]])
    if batches and not session.work(f"confirming {plural(len(chosen), 'case')}", batches):
        return False
    if not _run_in_order(session, chosen) or (base and not _persist(session, base)):
        return False
    sentence = (
        f"{len(chosen):,} of {plural(len(flips), 'flip' if base else 'failure')} ran {plural(times, 'more time')}"
        " alone, each in a fresh process with empty caches."
    )
    if sampled:
        sentence += (
            f" Of {plural(sampled, 'cluster')} with over {LARGEST_CONFIRMED_CLUSTER} cases,"
            f" a sample of {SAMPLE_SIZE} each was confirmed."
        )
    session.update(options=replace(session.run.options, confirmation=sentence))
    return True


def _persist(session: Session, base: Run) -> bool:
    """A case that was flaky runs on until its attempts disagree again, or luck no longer explains that they do not."""
    wanted = compare(session.db, base, runs.get(session.db, session.run.id)).attempts_wanted
    wanted = {case: wanted[case] for case in runs.plan(session.db, session.run.id) if case in wanted}
    while True:
        found = results.of_cases(session.db, session.run.id, wanted)
        left = {r.case: wanted[r.case] - r.attempts for r in found if not r.flaky and r.attempts < wanted[r.case]}
        if (runnable := executions(session, list(left))) != list(left):
            # A case that the script has stopped yielding would be waited for without end.
            (program,) = results.of_cases(session.db, session.run.id, runnable)
            count = min(max(left.values()), max(wanted[case] for case in left) - program.attempts)
            left = {program.case: count} if count > 0 else {}
        if not left:
            return True
        at_once = max(1, session.executor.width // len(left))
        batches = _alone([case for case, count in left.items() for _ in range(min(count, at_once))])
        if not session.work(f"repeating {plural(len(left), 'flaky case')}", batches):
            return False


def _run_in_order(session: Session, cases: list[str]) -> bool:
    """A case that failed in company and never alone runs again behind the same cases, to tell order from chance."""
    batches: list[Batch] = []
    for case in cases:
        attempts = results.attempts(session.db, session.run.id, case)
        if attempts[0][1].bad and not any(result.bad for role, result in attempts if role == "confirm"):
            before = session.predecessors(case)[-_MOST_PREDECESSORS:]
            for _ in range(_RUNS_IN_ORDER - _made(session, case, "replay") if before else 0):
                batches.append(Batch([*before, case], Cache(uuid.uuid4().hex), "replay", lead_in=len(before)))
    return not batches or session.work("repeating the order", batches)
