"""The check: run, compare with the baseline, and confirm what flipped."""

from dataclasses import replace
from pathlib import Path

from optrack.analysis.clusters import cluster
from optrack.analysis.compare import baseline_for, compare
from optrack.model.cases import parse_case
from optrack.model.flips import Flip
from optrack.model.runs import Run
from optrack.model.text import plural
from optrack.runner.executor import Job
from optrack.runner.host import Cache
from optrack.runner.request import Request, Watcher
from optrack.runner.session import Session, new_session
from optrack.store import results

#: With the first attempt, a coin toss passes for steady once in 32 times.
DEFAULT_CONFIRMATIONS = 5
#: Of a cluster larger than this, SAMPLE_SIZE cases are confirmed.
LARGEST_CONFIRMED_CLUSTER = 20
SAMPLE_SIZE = 8
_REPLAYS = 2
_LONGEST_REPLAY = 200


def _flips_to_confirm(session: Session, base: Run | None) -> list[Flip]:
    if base is None:
        # A first baseline should know which of its failures are flaky.
        return [Flip(r.case, "appeared", None, r, True) for r in results.troubled(session.db, session.run.id)]
    flips = compare(session.db, base, session.run).flips
    return [f for f in flips if f.after and f.change != "vanished" and (f.change != "appeared" or f.alarming)]


def _runnable(flip: Flip) -> str:
    """Against an imported baseline a flip is a whole test, and what can run again is one of its samples."""
    parsed = parse_case(flip.case)
    if parsed is None or parsed.sample is not None:
        return flip.case
    samples = [side.sample for side in (flip.after, flip.before) if side and side.sample is not None]
    return f"{flip.case}:{samples[0] if samples else 0}"


def _confirm(session: Session, base: Run | None, times: int) -> bool:
    db, run_id = session.db, session.run.id
    flips, chosen, sampled = _flips_to_confirm(session, base), list[str](), 0
    for group in cluster(db, flips):
        members = group.flips
        if len(members) > LARGEST_CONFIRMED_CLUSTER:
            members = [members[n * len(members) // SAMPLE_SIZE] for n in range(SAMPLE_SIZE)]
            sampled += 1
        chosen += map(_runnable, members)
    chosen = [result.case for result in results.of_cases(db, run_id, chosen)]
    if not chosen:
        return True
    alone = [case for _ in range(times) for case in chosen]
    jobs = [Job([case], Cache(f"alone{n}", brief=True), "confirm") for n, case in enumerate(alone)]
    if not session.work(f"confirming {plural(len(chosen), 'case')}", jobs) or not _replay(session, chosen):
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
    session.update(options={**session.run.options, "confirmation": sentence})
    return True


def _replay(session: Session, cases: list[str]) -> bool:
    """A case that failed in company and never alone runs again behind the same cases, to tell order from chance."""
    jobs: list[Job] = []
    for case in cases:
        attempts = results.attempts(session.db, session.run.id, case)
        before = session.executor.predecessors(case)[-_LONGEST_REPLAY:]
        if before and attempts[0][1].bad and not any(result.bad for role, result in attempts if role == "confirm"):
            for _ in range(_REPLAYS):
                jobs.append(Job([*before, case], Cache(f"replay{len(jobs)}"), "replay", lead_in=len(before)))
    return not jobs or session.work("replaying the order", jobs)


def check(
    db_path: Path, request: Request, baseline: Run | None, confirmations: int, watcher: Watcher
) -> tuple[Run | None, Run]:
    """The baseline, if there is one, and the new run. It is complete only once its flips are confirmed."""
    with new_session(db_path, replace(request, purpose="check"), watcher) as session:
        base = baseline or baseline_for(session.db, session.run)
        session.update(complete=session.run_plan() and _confirm(session, base, confirmations))
        return base, session.run
