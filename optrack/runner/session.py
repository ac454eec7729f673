"""A run from its plan to its last result."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from optrack.backends.vendors import COMPILERS
from optrack.model.cases import EXIT_CASE
from optrack.model.errors import InputError
from optrack.model.progress import Progress
from optrack.model.results import BAD, Attempt
from optrack.model.run_options import RunOptions
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.stack import describe_stack
from optrack.model.text import listing, plural
from optrack.model.traits import engine_named
from optrack.runner import schedule
from optrack.runner.detect.imports import mixed_imports
from optrack.runner.detect.stack import Detected
from optrack.runner.discovery import Discovery
from optrack.runner.executor import Batch, Executor, Rules
from optrack.runner.host import FIRST_CACHE, Cache, Host, WorkerHost, imported_on
from optrack.runner.op_samples import settle_unexpected_passes
from optrack.runner.opening import claim, open_hosts, refuse_lost_gpu
from optrack.runner.request import Request
from optrack.store import results, runs
from optrack.store.database import Db, check_writable, open_for_reading, open_for_writing

#: A run of at most this many cases keeps the kernel texts of all of them.
SMALL_RUN = 500


def _round(request: Request, number: int, cases: int = SMALL_RUN) -> Cache:
    first = number == 0
    name = FIRST_CACHE if first else f"round{number}"
    return Cache(name, bool(request.reuse) and first, cases <= 2, bool(request.record) and first)


def _expected_size(request: Request) -> int:
    """Enough to tell whether starting every worker is worth it."""
    selectors = request.selection.selectors
    if selectors and all(s.samples and len(s.dtypes) == 1 and "*" not in s.op for s in selectors):
        return sum(high - low + 1 for selector in selectors for low, high in selector.samples)
    return len(request.selection.patterns) or SMALL_RUN


class Session:
    """A stored run with its hosts still open, so that more attempts can be added to it."""

    def __init__(self, db: Db, run: Run, request: Request, hosts: Sequence[Host], progress: Progress) -> None:
        self.db, self.run, self._request = db, run, request
        self.target, self.progress = request.target, progress
        everything = request.keep == "all" or (
            request.keep == "auto"
            and (run.purpose != "run" or run.planned <= SMALL_RUN or run.traits.subject == "kernel")
        )

        def keeps(attempt: Attempt, stage: str) -> bool:
            # What the vendor's compiler reads is all that a recompile needs.
            to_recompile = request.keep == "auto" and stage in COMPILERS
            return everything or to_recompile or (request.keep != "none" and attempt.outcome in BAD)

        self._hosts = hosts
        self._done_before = set(results.attempt_counts(db, run.id))
        rules = Rules(request.timeout, keeps, journal=run.traits.subject != "kernel")
        self.executor = Executor(db, run.id, hosts, rules, progress.advance)
        machines = {host.found.stack["host"] or host.name: host.found.hardware for host in hosts}
        # The results that a resumed run already has came from the machine as it was then.
        self.update(options=replace(run.options, machines={**machines, **run.options.machines}))

    def update(self, **changes: object) -> None:
        if isinstance(options := changes.get("options"), RunOptions):
            # The executor stores these as they arrive, so the caller's copy may be behind.
            changes["options"] = replace(options, imported=runs.get(self.db, self.run.id).options.imported)
        self.run = runs.update(self.db, self.run.id, **changes)

    def work(self, title: str, batches: Sequence[Batch], deadline: float | None = None) -> bool:
        """Whether it got through them. If not, the run says why."""
        self.progress.begin(title, sum(len(batch.cases) - batch.lead_in for batch in batches))
        try:
            finished = self.executor.execute(batches, deadline)
        except KeyboardInterrupt:
            self.update(stopped="interrupted")
            return False
        finally:
            self.progress.end()
        self.run, losses = runs.get(self.db, self.run.id), list(self.executor.losses)
        new = [f"Part of the workers were lost: {loss}" for loss in losses if finished]
        new += [warning for host in self._hosts for warning in host.warnings()] if finished and not losses else []
        if mixed := mixed_imports(self.run):
            new.append(f"Its workers imported more than one version of {listing(mixed)}.")
        for warning in (new := [warning for warning in dict.fromkeys(new) if warning not in self.run.warnings]):
            self.progress.warn(warning)
        self.update(stopped=None if finished else losses[-1], warnings=(*self.run.warnings, *new))
        return finished

    def predecessors(self, case: str) -> list[str]:
        """The cases that ran before it in its process. A resumed run no longer knows, and goes by its plan."""
        if case not in self._done_before:
            return self.executor.predecessors(case)
        return list(takewhile(case.__ne__, runs.plan(self.db, self.run.id)))

    def run_plan(self) -> bool:
        """Runs whatever of the plan has no result yet. The caller marks the run complete."""
        request, run = self._request, self.run
        plan, made = runs.plan(self.db, run.id), results.attempt_counts(self.db, run.id)
        past = schedule.recall(self.db, plan, run.stack["device"], run.id)
        batches: list[Batch] = []
        for number in range(request.repeat):
            cases = [case for case in plan if made.get(case, 0) <= number]
            cache = _round(request, number, _expected_size(request))
            portions = (
                [[case] for case in schedule.by_coverage(cases, past)]
                if request.budget
                else schedule.portions(cases, past, self.executor.width)
            )
            batches += [Batch(portion, cache, "repeat" if number else "first") for portion in portions]
        if not self.work(run.title, batches, time.monotonic() + request.budget if request.budget else None):
            return False
        if request.budget and not run.options.coverage:
            reached = [case for case in results.attempt_counts(self.db, run.id) if case != EXIT_CASE]
            runs.set_plan(self.db, run.id, reached, runs.found(self.db, run.id))
            self.update(options=replace(run.options, coverage=schedule.coverage(self.db, run.id, plan)))
        settle_unexpected_passes(self.db, self.run)
        return True


def _settled(request: Request, here: Detected) -> Request:
    reuse = here.device.kind != "cpu" if request.reuse is None else request.reuse
    usual = (request.purpose == "check" or request.target.traits.always_records) and bool(here.device.backend.compiler)
    record = usual if request.record is None else request.record
    return replace(
        request, reuse=reuse and request.target.traits.opinfo, record=record and request.target.traits.launches_kernels
    )


def list_cases(request: Request) -> Discovery:
    with open_hosts(request) as hosts:
        found = find_cases(hosts[0], request, Cache("list"))
    return replace(found, cases=schedule.in_shard(found.cases, request.shard))


def require_storable(db_path: Path, request: Request) -> None:
    runs.check_label(request.label)
    check_writable(db_path)


def announce(db_path: Path, request: Request, here: Detected, progress: Progress) -> None:
    """Says what the run is on, unless a GPU has been lost."""
    automatic = request.target.device == "auto" and request.target.traits.subject != "kernel"
    if automatic:
        with open_for_reading(db_path) as history:
            refuse_lost_gpu(history, here)
    chosen = f"--device auto chose {here.device.kind}: " if automatic else ""
    progress.note(f"{chosen}{describe_stack(here.stack)}; {here.variant.describe()}")


def _first_cache(request: Request, host: Host) -> Cache:
    return _round(_settled(request, host.found), 0, _expected_size(request))


def find_cases(host: Host, request: Request, cache: Cache | None = None) -> Discovery:
    found = engine_named(request.target.engine).find_cases(
        host, cache or _first_cache(request, host), request.selection
    )
    if request.strict and found.missing:
        raise InputError("\n".join(found.missing))
    return found


def draft_run(request: Request, here: Detected, found: Discovery) -> Run:
    """The run as it will be stored."""
    selection, target = found.selection, request.target
    if target.args:
        # Other arguments make another set, with a baseline of its own.
        selection = replace(selection, patterns=(*selection.patterns, " ".join(["--", *target.masked_args])))
    of_suite = target.traits.variables
    ambient = [name for name in of_suite if name in here.variant.env and name not in target.given.env]
    gaps = {**request.stored.gaps, **found.gaps}
    return Run(
        here.stack,
        target.engine,
        here.variant,
        selection,
        label=request.label,
        purpose=request.purpose,
        options=replace(_settled(request, here).options(), root=found.root, ambient=tuple(ambient), gaps=gaps),
        warnings=(*here.warnings, *found.missing),
    )


@contextmanager
def session_on(
    hosts: Sequence[Host],
    db_path: Path,
    request: Request,
    progress: Progress,
    planned: tuple[Discovery, Sequence[str]] | None = None,
) -> Iterator[Session]:
    """`planned` holds the cases that are there and those of them to run, where the caller has found them."""
    here = hosts[0].found
    if isinstance(hosts[0], WorkerHost):
        hosts[0].start(len(planned[1]) if planned else _expected_size(request), _first_cache(request, hosts[0]))
    found = planned[0] if planned else find_cases(hosts[0], request)
    plan = planned[1] if planned else schedule.in_shard(found.cases, request.shard)
    run = draft_run(request, here, found)
    for warning in run.warnings:
        progress.warn(warning)
    with open_for_writing(db_path) as db:
        run = runs.create(db, run, plan, [*found.cases, *found.excluded])
        runs.set_deselected(db, run.id, found.excluded)
        with claim(run):
            yield Session(db, run, _settled(request, here), hosts, progress)


@contextmanager
def new_session(db_path: Path, request: Request, progress: Progress) -> Iterator[Session]:
    """Nothing is written until the request has proved good."""
    require_storable(db_path, request)
    with open_hosts(request, None, _expected_size(request)) as hosts:
        announce(db_path, request, hosts[0].found, progress)
        with session_on(hosts, db_path, request, progress) as session:
            yield session


@contextmanager
def resumed_session(db: Db, run: Run, request: Request, progress: Progress) -> Iterator[Session]:
    with claim(run), open_hosts(request, run) as hosts:
        today = replace(run, stack=hosts[0].found.stack, variant=hosts[0].found.variant)
        for host in hosts:
            there = today.with_options(imported=imported_on(host, run.options.imported))
            if changes := [describe_change(name, *values) for name, values in run_changes(run, there).items()]:
                raise InputError(
                    f"Cannot resume {run.title}: the stack has changed ({'; '.join(changes)}). Start a new run."
                )
        progress.note(f"Resuming {run.title}: {run.finished_cases:,} of {plural(run.planned, 'case')} are done")
        yield Session(db, run, request, hosts, progress)
