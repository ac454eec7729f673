"""A run from its plan to its last result."""

import socket
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from optrack.backends.vendors import COMPILERS
from optrack.model.cases import EXIT_CASE
from optrack.model.errors import InputError
from optrack.model.kernels import TRITON_INPUT
from optrack.model.progress import Progress
from optrack.model.results import BAD, Attempt
from optrack.model.run_options import RunOptions
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.text import listing, plural
from optrack.runner import schedule
from optrack.runner.detect.imports import mixed_imports
from optrack.runner.discovery import Discovery
from optrack.runner.executor import Batch, Executor, Rules
from optrack.runner.host import Host, WorkerHost, imported_on
from optrack.runner.op_samples import settle_unexpected_passes
from optrack.runner.planning import (
    SMALL_RUN,
    announce,
    expected_size,
    find_cases,
    first_cache,
    open_hosts,
    planned_run,
    require_storable,
    round_cache,
    settled,
)
from optrack.runner.request import Request
from optrack.store import results, runs
from optrack.store.database import Db, open_for_writing


@contextmanager
def claim(run: Run) -> Iterator[None]:
    """Keeps two processes from working on one run. The kernel frees an abstract socket's name when its owner dies."""
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind(f"\0optrack-{run.uid}")
        except OSError as error:
            raise InputError(f"{run.title} is still going in another process.") from error
        yield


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
            # What Triton and the vendor's compiler read is all that a recompile needs.
            to_recompile = request.keep == "auto" and stage in (*COMPILERS, TRITON_INPUT)
            return everything or to_recompile or (request.keep != "none" and attempt.outcome in BAD)

        self._hosts, self.found = hosts, hosts[0].found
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
            cache = round_cache(request, number, expected_size(request))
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
        hosts[0].start(len(planned[1]) if planned else expected_size(request), first_cache(request, hosts[0]))
    found = planned[0] if planned else find_cases(hosts[0], request)
    plan = planned[1] if planned else schedule.in_shard(found.cases, request.shard)
    run = planned_run(request, here, found)
    for warning in run.warnings:
        progress.warn(warning)
    with open_for_writing(db_path) as db:
        run = runs.create(db, run, plan, [*found.cases, *found.excluded])
        runs.set_deselected(db, run.id, found.excluded)
        with claim(run):
            yield Session(db, run, settled(request, here), hosts, progress)


@contextmanager
def new_session(db_path: Path, request: Request, progress: Progress) -> Iterator[Session]:
    """Nothing is written until the request has proved good."""
    require_storable(db_path, request)
    with open_hosts(request, None, expected_size(request)) as hosts:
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
