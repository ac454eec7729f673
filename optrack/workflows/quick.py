"""A quick check: replays the baseline's launches, and runs in full only the cases whose bits moved."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from optrack.backends.variables import is_read_below_inductor, is_read_below_triton
from optrack.compare.comparison import baseline_of_check, compare
from optrack.model.cases import EXIT_CASE, Case
from optrack.model.errors import InputError, NoVerdict
from optrack.model.launches import Launch, Quick
from optrack.model.progress import Progress
from optrack.model.results import WRONG_VALUES, Result
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.selection import Selection
from optrack.model.stack import LAYER_OF
from optrack.model.variant import Variant
from optrack.runner.detect.stack import Detected
from optrack.runner.discovery import Discovery
from optrack.runner.host import Host
from optrack.runner.opening import open_hosts
from optrack.runner.replay.host import ReplayHost
from optrack.runner.request import Request
from optrack.runner.schedule import in_shard
from optrack.runner.session import Session, announce, draft_run, find_cases, require_storable, session_on
from optrack.store import interned, launches, results, runs
from optrack.store.database import Db, open_for_reading
from optrack.workflows.replayer import as_replay

#: The layers that every replay goes through, and those that one from the vendor compiler's input does too.
_RUNNING_LAYERS, _BUILDING_LAYERS = ("driver", "os"), ("igc", "ptxas")
#: Read below Inductor, and not by a replay: it keeps the recorded kernel and its options, and calls the driver itself.
_BYPASSED_TOGGLES = re.compile(r"OPTRACK_AUTOTUNE|TRITON_DEFAULT_FP_FUSION|CCC_OVERRIDE_OPTIONS|(SYCL|UR)(_\w+)?")
#: Of the cases that failed the last check, this many run again although their bits stayed. One would fail this check.
_MOST_SUSPECTS = 8
_FULL = "Run the check without --quick."


def _refuse_unfit(request: Request) -> None:
    flags = {"--accept": request.stored.accept, "--budget": request.budget, "--scheduler": request.scheduler}
    if given := [flag for flag, value in flags.items() if value]:
        why = ": a quick check never becomes a baseline" if given[0] == "--accept" else ""
        raise InputError(f"--quick cannot go with {given[0]}{why}.")
    if not request.target.launches_kernels:
        raise InputError(f"--quick replays a baseline's launches, and --{request.target.engine} records none.")


def _same_cases(one: Selection, other: Selection) -> bool:
    """A set keeps its name when it is edited."""
    return replace(one, name=None).key == replace(other, name=None).key


def _baseline(db: Db, request: Request, host: Host, progress: Progress) -> tuple[Run, Discovery]:
    """With the cases of this check. Listing OpInfo's samples would take longer than the replay."""
    if request.target.opinfo:
        base = baseline_of_check(db, draft_run(request, host.found, Discovery(request.selection)))
        if base and _same_cases(base.selection, request.selection) and not base.options.coverage:
            return base, Discovery(request.selection, list(runs.found(db, base.id)))
    found = find_cases(host, request)
    if base := baseline_of_check(db, draft_run(request, host.found, found)):
        return base, found
    raise NoVerdict("No baseline has this device model, variant and set. Make one with `optrack check --accept`.")


def _is_replayed(change: str, stage: str | None) -> bool:
    scope, _, toggle = change.partition(".")
    if stage == "binary":
        return LAYER_OF.get(change) in _RUNNING_LAYERS
    if scope == "env":
        is_read = is_read_below_inductor if stage == "ttir" else is_read_below_triton
        return is_read(toggle) and not _BYPASSED_TOGGLES.fullmatch(toggle)
    return LAYER_OF.get(change) in (*_RUNNING_LAYERS, *_BUILDING_LAYERS, *(["triton"] if stage == "ttir" else []))


def _refuse_unseen_changes(base: Run, today: Run, stage: str | None) -> None:
    changes = run_changes(base, today)
    if base.options.args != today.options.args:
        changes["arguments"] = (" ".join(base.options.args) or "none", " ".join(today.options.args) or "none")
    if unseen := [name for name in changes if not _is_replayed(name, stage)]:
        listed = "; ".join(describe_change(name, *changes[name]) for name in unseen)
        ways = {None: "Leave out --from binary.", "ttir": "Add --from ttir."}
        advice = next((way for other, way in ways.items() if all(_is_replayed(n, other) for n in unseen)), _FULL)
        raise NoVerdict(f"A replay cannot see what has changed since {base.title} ({listed}). {advice}")


def _replay(db_path: Path, request: Request, base: Run, here: Detected, progress: Progress) -> Run:
    on_gpu = here.device.backend.is_gpu
    # Inductor's config is the baseline's, and has left its mark on the recording.
    target = replace(as_replay(request.target, on_gpu), path=base.uid, given=Variant(request.target.given.env))
    asked = Request(target, Selection(), purpose="follow-up", keep="bad")
    asked = replace(asked, jobs=request.jobs, timeout=request.timeout, repeat=request.repeat)
    with (
        closing(ReplayHost(target, request.jobs, here if on_gpu else None)) as host,
        session_on([host], db_path, asked, progress) as session,
    ):
        session.update(complete=session.run_plan())
    if not session.run.complete:
        raise NoVerdict(f"The replay did not finish: {session.run.why_no_verdict()}")
    return session.run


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


def _suspects(db: Db, base: Run, today: Run) -> set[str]:
    """The cases that failed the last check against this baseline, perhaps in a part that no replay sees."""
    checks = [run for run in runs.listed(db) if run.purpose == "check" and run.options.baseline == base.uid]
    last = [run for run in checks if run.complete and run.baseline_key == today.baseline_key][-1:]
    return {flip.case for run in last for flip in compare(db, base, run).blocking}


def _sort_out(
    db: Db, base: Run, replay: Run, cases: Sequence[str], suspects: Collection[str]
) -> tuple[list[str], Quick]:
    """The cases to run in full, and what the replay says of the others."""
    replayed = {result.case: result for result in results.of_run(db, replay.id)}
    recorded, in_base = launches.of_run(db, base.id), {result.case: result for result in results.of_run(db, base.id)}
    # No launch can be blamed for how its worker ended, so then none is trusted.
    ended_badly = EXIT_CASE in replayed and EXIT_CASE not in in_base
    to_run, seen, same, partly, troubled = [], set[Result](), 0, 0, 0
    retries = _MOST_SUSPECTS
    for case in map(Case, cases):
        recording, before = recorded.get(case), in_base.get(case)
        made = [(launch, replayed[launch.case]) for launch in recording.launches] if recording else []
        seen.update(result for _, result in made)
        if before is None or (made and ended_badly) or any(_moved(db, *each) for each in made):
            to_run.append(str(case))
            continue
        if retries and case in suspects:
            to_run.append(str(case))
            retries -= 1
            continue
        troubled += before.bad or before.flaky
        if recording and made:
            same += 1
            # Such a case never came to the rest of its launches.
            cut_short = before.bad and before.kind not in WRONG_VALUES
            partly += bool(recording.left_out) or cut_short
    unseen, failed = len(cases) - len(to_run) - same, sum(result.bad for result in seen)
    return to_run, Quick(len(seen), same, partly, unseen, troubled, failed)


def perform_quick(db_path: Path, request: Request, progress: Progress, work: Callable[[Session], None]) -> Run:
    _refuse_unfit(request)
    require_storable(db_path, request)
    with open_hosts(request) as hosts:
        here = hosts[0].found
        announce(db_path, request, here, progress)
        with open_for_reading(db_path) as db:
            base, found = _baseline(db, request, hosts[0], progress)
            _refuse_unseen_changes(base, today := draft_run(request, here, found), request.target.stage)
            if not launches.totals(db, base.id)[0]:
                raise NoVerdict(f"The baseline, {base.title}, holds no recorded launch. {_FULL}")
        replay = _replay(db_path, request, base, here, progress)
        with open_for_reading(db_path) as db:
            plan, quick = _sort_out(db, base, replay, in_shard(found.cases, request.shard), _suspects(db, base, today))
        stored = replace(request.stored, quick=quick, baseline=base.uid, baseline_given=True)
        with session_on(hosts, db_path, replace(request, stored=stored), progress, (found, plan)) as session:
            work(session)
            return session.run
