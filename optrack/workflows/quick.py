"""A quick check: replays the baseline's launches, and runs in full each case that the replay cannot vouch for."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from optrack.compare import stages
from optrack.compare.comparison import baseline_of_check, unsettled_cases
from optrack.config import settings
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.errors import InputError, NoVerdict
from optrack.model.kernel_changes import Difference, difference
from optrack.model.launches import LAUNCH_PREFIX, SOURCE, Launch, Quick, Recording
from optrack.model.progress import Progress
from optrack.model.results import WRONG_VALUES, Attempt, Result
from optrack.model.runs import Run, run_changes
from optrack.model.selection import Selection
from optrack.model.stack import LAYER_OF
from optrack.model.variant import Variant
from optrack.runner.detect.imports import imported_now
from optrack.runner.detect.stack import Detected
from optrack.runner.discovery import Discovery
from optrack.runner.host import Host
from optrack.runner.planning import announce, find_cases, open_hosts, planned_run, require_storable
from optrack.runner.replay.host import ReplayHost
from optrack.runner.replay.route import as_replay
from optrack.runner.request import Request
from optrack.runner.schedule import in_shard
from optrack.runner.session import Session, session_on
from optrack.store import interned, launches, recording, results, runs
from optrack.store.database import Db, open_for_reading
from optrack.store.kernels import of_run as kernels_of
from optrack.workflows.held_launches import fails, is_explained
from optrack.workflows.replay_sight import BUILDING_LAYERS, RUN_IN_FULL, Sight, refuse_unseen_changes

Work = Callable[[Session], None]


def _refuse_unfit(request: Request) -> None:
    flags = {"--accept": request.stored.accept, "--budget": request.budget, "--scheduler": request.scheduler}
    if given := [flag for flag, value in flags.items() if value]:
        why = ": a quick check never becomes a baseline" if given[0] == "--accept" else ""
        raise InputError(f"--quick cannot go with {given[0]}{why}.")
    if not request.target.traits.launches_kernels:
        raise InputError(f"--quick replays a baseline's launches, and --{request.target.engine} records none.")


def _same_cases(one: Selection, other: Selection) -> bool:
    """A set keeps its name when it is edited."""
    return replace(one, name=None).key == replace(other, name=None).key


def _baseline(db: Db, request: Request, host: Host) -> tuple[Run, Discovery]:
    """With the cases of this check. Listing OpInfo's samples would take longer than the replay."""
    if request.target.traits.opinfo:
        base = baseline_of_check(db, planned_run(request, host.found, Discovery(request.selection)))
        if base and _same_cases(base.selection, request.selection) and not base.options.coverage:
            return base, Discovery(request.selection, list(runs.found(db, base.id)))
    found = find_cases(host, request)
    if base := baseline_of_check(db, planned_run(request, host.found, found)):
        return base, found
    raise NoVerdict("No baseline has this device model, variant and set. Make one with `optrack check --accept`.")


def _sight(db: Db, base: Run, request: Request, here: Detected) -> Sight:
    made = [launch for each in launches.of_run(db, base.id).values() for launch in each.launches]
    if not made:
        raise NoVerdict(f"The baseline, {base.title}, holds no recorded launch. {RUN_IN_FULL}")
    kernel_sets = interned.kernels(db, [result.kernels_id for result in results.of_run(db, base.id)])
    native = {kernel.build.native for kernels in kernel_sets.values() for kernel in kernels} == {True}
    through_ocloc = (native and here.device.backend.is_gpu) or request.target.is_simulated
    return Sight(request.target.stage, all(SOURCE in launch.contents for launch in made), through_ocloc)


def _replay_request(request: Request, base: Run, here: Detected, sight: Sight) -> Request:
    # Inductor's config is the baseline's, and has left its mark on the recording.
    target = as_replay(request.target, here.device.backend.is_gpu)
    target = replace(target, path=base.uid, given=Variant(request.target.given.env))
    # A simulation calls its own.
    if sight.through_ocloc and sight.stage in (None, "spv") and not target.is_simulated:
        target = replace(target, tool="ocloc")
    asked = Request(target, Selection(), purpose="follow-up", keep="bad")
    return replace(asked, jobs=request.jobs, timeout=request.timeout, repeat=request.repeat)


def _has_atomics(db: Db, launch: Launch) -> bool:
    return "ttir" in launch.contents and b"tt.atomic_" in (interned.text(db, launch.contents["ttir"]) or b"")


def _moved(db: Db, launch: Launch, result: Result) -> bool:
    """A skip counts, since this device made the launch before."""
    if result.outcome != "pass" or result.flaky:
        return True
    # Atomics move bits with no help from the driver. Any other kernel that varies may have been given a race.
    if result.output_varies:
        return not _has_atomics(db, launch)
    return result.output_hash != result.reference_hash


def _kept_statistics(db: Db, before: Result, replayed: Sequence[Result]) -> bool:
    """Whether each kernel of a case has been built again, with the statistics that it had."""
    kernels = interned.kernels(db, [result.kernels_id for result in (before, *replayed)])
    rebuilt = {kernel.case: kernel for result in replayed for kernel in kernels.get(result.kernels_id, ())}

    def same(found: Difference | None) -> bool:
        return found is not None and found.change == "same" and not found.spills_not_compared

    had = kernels.get(before.kernels_id, ())
    return bool(had) and all(old.case in rebuilt and same(difference(old, rebuilt[old.case], False)) for old in had)


def _no_longer_built(db: Db, base: Run, today: Run, replay: Run, host: ReplayHost, timeout: float) -> set[Case]:
    """A case also builds kernels that it never launches, such as autotuning's losers, and fails if one is refused."""
    if not any(LAYER_OF.get(name) in BUILDING_LAYERS for name in run_changes(base, today)):
        return set()
    replayed = kernels_of(db, replay.id)
    others = {use.kernel: use.cases for key, use in kernels_of(db, base.id).items() if key not in replayed}
    modules = {kernel: interned.text(db, kernel.input_hash) for kernel in others}
    return {case for kernel in host.unbuilt(modules, timeout) for case in others[kernel]}


def _sort_out(
    db: Db, base: Run, replay: Run, cases: Sequence[Case], must_run: Collection[str], with_limits: bool
) -> tuple[list[Case], Quick, dict[Result, list[Case]]]:
    """The cases to run in full, what the replay says of the others, and each failed launch with its cases."""
    replayed = {result.case: result for result in results.of_run(db, replay.id)}
    recorded, in_base = launches.of_run(db, base.id), {result.case: result for result in results.of_run(db, base.id)}
    # No launch can be blamed for how its worker ended, so then none is trusted.
    ended_badly = EXIT_CASE in replayed and EXIT_CASE not in in_base
    to_run, seen, failed, same, troubled = [], set[Result](), dict[Result, list[Case]](), 0, 0
    for case in cases:
        before, of_case = in_base.get(case), recorded.get(case, Recording([], {}))
        made = [(launch, replayed[launch.case]) for launch in of_case.launches]
        seen.update(result for _, result in made)
        for launch, result in made:
            if fails(launch, result.outcome, result.kind):
                failed.setdefault(result, []).append(case)
        if (
            before is None
            or not of_case.whole
            # Such a case never came to the rest of its launches.
            or (before.bad and before.kind not in WRONG_VALUES)
            or case in must_run
            # Any case may be the one that spoils an exit.
            or EXIT_CASE in must_run
            or (made and ended_badly)
            or any(_moved(db, *each) for each in made)
            or (made and with_limits and not _kept_statistics(db, before, [result for _, result in made]))
        ):
            to_run.append(case)
        else:
            same, troubled = same + bool(made), troubled + (before.bad or before.flaky)
    unseen, bad = len(cases) - len(to_run) - same, sum(result.bad for result in seen)
    return to_run, Quick(len(seen), same, 0, unseen, troubled, bad, with_limits), failed


def _store_unexplained(session: Session, base: Run, failed: Mapping[Result, Sequence[Case]]) -> None:
    """A failed launch becomes a result of the check, unless the verdict on a case that made it accounts for that."""
    db = session.db
    for result in (
        each for each, makers in failed.items() if not is_explained(db, base, session.run, each.kind, makers)
    ):
        detail = interned.detail(db, result)
        attempt = Attempt(
            result.case,
            result.outcome,
            result.kind,
            detail.message,
            interned.log(db, result),
            result.ms / 1000,
            result.case.suite,
            error_ratio=result.error_ratio,
            mismatch=detail.mismatch,
            elements=detail.elements,
            artifacts=tuple(stages.artifacts_of(db, result)),
        )
        recording.record(db, session.run.id, attempt)


def _note_failed(session: Session, failed: Collection[Result]) -> None:
    others = {name: why for name, why in session.run.options.gaps.items() if not name.startswith(LAUNCH_PREFIX)}
    gaps = others | {result.case: "it failed in the replay" for result in failed}
    session.update(options=replace(session.run.options, gaps=gaps))


def _replay_and_run(
    session: Session, base: Run, host: ReplayHost, asked: Request, shard: str | None, work: Work
) -> None:
    """The check's run is stored by now, so whatever stops this leaves a run that can be resumed."""
    db, run = session.db, session.run
    try:
        with closing(host), session_on([host], Path(db.path), asked, session.progress) as replay:
            replay.update(complete=replay.run_plan())
            if replay.run.complete:
                unbuilt = _no_longer_built(db, base, run, replay.run, host, asked.timeout)
    except KeyboardInterrupt:
        session.update(stopped="interrupted")
        return
    if not replay.run.complete:
        session.update(stopped=replay.run.stopped)
        return
    found, deselected = runs.found(db, run.id), set(runs.deselected(db, run.id))
    cases = list(map(Case, in_shard([case for case in found if case not in deselected], shard)))
    # A check that is resumed may have found the script's graphs by now.
    cases = [run.carrier] if run.carrier and run.carrier in cases else cases
    limits = settings.load().kernels
    # What failed before may have done so in a part that no replay sees.
    must_run = {*unsettled_cases(db, base, run, limits), *results.attempt_counts(db, run.id), *unbuilt}
    if run.carrier and any(Case(case).is_graph for case in must_run):
        must_run.add(run.carrier)
    plan, quick, failed = _sort_out(db, base, replay.run, cases, must_run, bool(limits))
    if run.carrier in cases and run.carrier not in plan:
        # To vouch for a script is to vouch for its graphs, as far as they launch Triton's kernels.
        graphs = [result for result in results.of_run(db, base.id) if result.case.is_graph]
        kernels = interned.kernels(db, [result.kernels_id for result in graphs])
        seen = sum(bool(kernels.get(result.kernels_id)) for result in graphs)
        found = list(dict.fromkeys([*found, *(result.case for result in graphs)]))
        quick = replace(quick, same=quick.same + seen, unseen=quick.unseen + len(graphs) - seen)
    with db.transaction():
        runs.set_plan(db, run.id, plan, found)
        session.update(stopped=None, options=replace(run.options, quick=quick))
        # Until their results are stored, or a check that was killed just before that would be complete and green.
        _note_failed(session, failed)
    work(session)
    if session.run.complete:
        with db.transaction():
            _store_unexplained(session, base, failed)
            _note_failed(session, ())


def _replay_host(asked: Request, here: Detected) -> ReplayHost:
    return ReplayHost(asked.target, asked.jobs, here if here.device.backend.compiler else None)


def _checked_request(db: Db, base: Run, today: Run, request: Request, here: Detected) -> Request:
    """That of the replay, unless something has changed that it would not go through."""
    sight = _sight(db, base, request, here)
    refuse_unseen_changes(base, today.with_options(imported=imported_now(base.options.imported, here)), sight)
    return _replay_request(request, base, here, sight)


def perform_quick(db_path: Path, request: Request, progress: Progress, work: Work) -> Run:
    _refuse_unfit(request)
    require_storable(db_path, request)
    with open_hosts(request) as hosts:
        here = hosts[0].found
        announce(db_path, request, here, progress)
        with open_for_reading(db_path) as db:
            base, found = _baseline(db, request, hosts[0])
            asked = _checked_request(db, base, planned_run(request, here, found), request, here)
            if not launches.notes_the_unseen(db, base.id):
                progress.warn(
                    f"An older optrack recorded {base.title} and did not note what it missed, so every case runs in"
                    " full. Accept a full check to record it anew."
                )
        stored = replace(request.stored, quick=Quick(), baseline=base.uid, baseline_given=True)
        with (
            closing(_replay_host(asked, here)) as host,
            session_on(hosts, db_path, replace(request, stored=stored), progress, (found, [])) as session,
        ):
            _replay_and_run(session, base, host, asked, request.shard, work)
            return session.run


def resume_quick(session: Session, request: Request, work: Work) -> None:
    """It replays again, which takes seconds, and keeps the results of the cases that have run."""
    if (base := runs.by_uid(session.db, session.run.options.baseline or "")) is None:
        raise NoVerdict(f"The baseline of {session.run.title} has been pruned.")
    with open_hosts(request) as hosts:
        here = hosts[0].found
    asked = _checked_request(session.db, base, session.run, request, here)
    _replay_and_run(session, base, _replay_host(asked, here), asked, request.shard, work)
