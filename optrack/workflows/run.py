"""Makes the runs that were asked for, or finishes one that was cut short."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from optrack.config.settings import Settings
from optrack.model.errors import (
    EXIT_BAD,
    EXIT_FAULT,
    EXIT_NO_VERDICT,
    EXIT_OK,
    InputError,
    OptrackError,
    worst_exit_code,
)
from optrack.model.options import Options
from optrack.model.progress import Progress
from optrack.model.runs import Run
from optrack.model.secrets import mask_values
from optrack.model.variant import Variant
from optrack.runner.request import Request, request_of
from optrack.runner.session import Session, new_session, resumed_session
from optrack.store.database import open_for_writing
from optrack.workflows.quick import resume_quick


@dataclass(frozen=True)
class RunSummary:
    """The runs that one call of `run` made."""

    #: One for each stack and variant.
    runs: tuple[Run, ...]
    #: Why each of the others could not be made.
    missing: tuple[str, ...] = ()

    @property
    def exit_code(self) -> int:
        codes = [
            EXIT_BAD if run.bad_cases else EXIT_NO_VERDICT if run.why_no_verdict() or run.options.gaps else EXIT_OK
            for run in self.runs
        ]
        return worst_exit_code([*codes, *[EXIT_NO_VERDICT] * len(self.missing)])


def run_plan(session: Session) -> None:
    session.update(complete=session.run_plan())


def perform(db_path: Path, request: Request, progress: Progress, work: Callable[[Session], None] = run_plan) -> Run:
    with new_session(db_path, request, progress) as session:
        work(session)
        return session.run


def perform_each(
    requests: Sequence[Request], progress: Progress, perform_one: Callable[[Request], Run]
) -> Iterator[Run | str]:
    """Each run, or why it could not be made.

    Only the first may be refused, since after it something is written. Another set may still run when it cannot.
    """
    refusals: list[OptrackError] = []
    several_sets = len({request.stored.set_name for request in requests}) > 1
    for number, request in enumerate(requests):
        try:
            run = perform_one(request)
        except OptrackError as error:
            refusals.append(error)
            if error.exit_code == EXIT_FAULT or not (number or several_sets) or len(refusals) == len(requests):
                raise
            toggles, target = Variant(mask_values(request.target.given.env)).describe(), request.target
            name = " ".join(filter(None, [target.stack.name, target.architecture, toggles]))
            of_set = f" of the set {request.stored.set_name}" * several_sets
            progress.warn(reason := f"The run{of_set} with {name} did not finish: {error}")
            yield reason
            continue
        yield run
        if run.stopped == "interrupted":
            return


def run_each(db_path: Path, requests: Sequence[Request], progress: Progress) -> RunSummary:
    ends = list(perform_each(requests, progress, lambda request: perform(db_path, request, progress)))
    return RunSummary(tuple(e for e in ends if isinstance(e, Run)), tuple(e for e in ends if isinstance(e, str)))


def resume(
    db_path: Path, run: Run, changes: Options, settings: Settings, progress: Progress, work: Callable[[Session], None]
) -> Run:
    pace = Options(jobs=changes.jobs, timeout=changes.timeout, scheduler=changes.scheduler, args=changes.args)
    if changes != pace:
        raise InputError("--resume goes on as the run began; only -j, --timeout and --scheduler can change.")
    if run.complete:
        progress.note(f"{run.title} is already complete.")
        # Its check has been concluded, and must not be accepted a second time.
        return run.with_options(accept=False)
    request = request_of(run, settings)
    scheduler = request.scheduler if changes.scheduler is None else changes.scheduler
    request = replace(
        request, jobs=changes.jobs or request.jobs, timeout=changes.timeout or request.timeout, scheduler=scheduler
    )
    if changes.args:
        request = request.aimed_at(replace(request.target, args=tuple(changes.args)))
        if request.target.masked_args != run.options.args:
            raise InputError(f"After --, --resume takes only the arguments that {run.title} had, with their secrets.")
    with open_for_writing(db_path) as db, resumed_session(db, run, request, progress) as session:
        if run.options.quick:
            resume_quick(session, request, work)
        else:
            work(session)
        return session.run
