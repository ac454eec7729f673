from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from optrack.cli.check_text import show_check
from optrack.cli.common import db_option, json_option, reading, writing
from optrack.cli.out import emit_json, say
from optrack.cli.progress import Reporter
from optrack.cli.run_options import SuiteCommand, run_options
from optrack.cli.run_text import advice_on, exit_code_of, print_matrix, print_run, run_exit_code
from optrack.compare.matrix import differing_cases
from optrack.compare.stages import unsteady_kernels
from optrack.config import settings
from optrack.model.errors import EXIT_NO_VERDICT, InputError
from optrack.model.runs import Run
from optrack.present.documents import run_document
from optrack.runner.request import request_of
from optrack.runner.session import each_request, perform, resumed_session
from optrack.store import runs
from optrack.store.database import open_for_reading, open_for_writing
from optrack.workflows.check import conclude, finish
from optrack.workflows.requests import requests_from

_CHANGEABLE_ON_RESUME = ("jobs", "timeout", "scheduler")


def _resume(path: Path, name: str, options: dict[str, Any]) -> Run:
    given = {key: value for key, value in options.items() if value not in (None, (), False)}
    arguments = given.pop("suite_args", None)
    if given.keys() - set(_CHANGEABLE_ON_RESUME):
        raise InputError("--resume goes on as the run began; only -j, --timeout and --scheduler can change.")
    with open_for_reading(path) as stored:
        run = runs.resolve(stored, name)
    if run.complete:
        say(f"{run.title} is already complete.", err=True)
        # Its check has been concluded, and must not be accepted a second time.
        return replace(run, options={**run.options, "accept": False})
    request = replace(request_of(run, settings.load()), **given)
    if arguments:
        request = request.aimed_at(replace(request.target, args=arguments))
        if request.target.masked_args != run.options.get("args"):
            raise InputError(f"After --, --resume takes only the arguments that {run.title} had, with their secrets.")
    with open_for_writing(path) as db, resumed_session(db, run, request, Reporter()) as session:
        finish(session) if run.purpose == "check" else session.update(complete=session.run_plan())
        return session.run


@click.command(cls=SuiteCommand)
@run_options
@click.option("--resume", metavar="RUN", help="Finish a run that was cut short.")
@click.option("--follow-up", is_flag=True, help="A rerun that settles a question: never `latest` or a baseline.")
@db_option
@json_option
def run_command(resume: str | None, db: str | None, as_json: bool, **options: Any) -> int:
    """Run CASES and store their results.

    A case is op, op:dtype or op:dtype:sample, a PyTorch test's name, or a whole repro line. With none,
    it runs the default set of optrack.toml, else the smoke set.
    """
    path, reporter = settings.database_path(db), Reporter()
    if resume:
        ends: list[Run | str] = [_resume(path, resume, options)]
    else:
        ends = list(
            each_request(requests_from(options, settings.load()), lambda r: perform(path, r, reporter), reporter)
        )
    made = [end for end in ends if isinstance(end, Run)]
    if made[0].purpose == "check":
        database = writing(db) if made[0].options.get("accept") else reading(db)
        check = conclude(database, made[0])
        document = show_check(database, check, False, as_json)
        if as_json:
            resumed = {**run_document(check.run), "unsteady_kernels": unsteady_kernels(database, check.run)}
            emit_json({"runs": [resumed], **document})
        return check.exit_code
    database = reading(db)
    if as_json:
        documents = [{**run_document(run), "unsteady_kernels": unsteady_kernels(database, run)} for run in made]
        matrix = {case: [r and r.outcome for r in row] for case, row in differing_cases(database, made).items()}
        emit_json({"runs": documents, **({"matrix": matrix} if len(made) > 1 else {})})
        for advice in filter(None, (advice_on(database, run) for run in made)):
            say(advice, err=True)
    else:
        for run in made:
            print_run(database, run)
        if len(made) > 1:
            print_matrix(database, made)
    return exit_code_of([run_exit_code(end) if isinstance(end, Run) else EXIT_NO_VERDICT for end in ends])
