from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from optrack.analysis.matrix import differing_cases
from optrack.analysis.stages import unsteady_kernels
from optrack.cli.common import db_option, json_option, reading
from optrack.cli.out import emit_json, say
from optrack.cli.progress import Reporter
from optrack.cli.requests import requests_from
from optrack.cli.run_options import SuiteCommand, run_options
from optrack.cli.run_text import advice_on, exit_code_of, print_matrix, print_run, run_exit_code
from optrack.config import settings
from optrack.formats.documents import run_document
from optrack.model.errors import InputError
from optrack.model.runs import Run
from optrack.runner.request import request_of
from optrack.runner.session import perform, resumed_session
from optrack.store import runs
from optrack.store.database import open_for_reading, open_for_writing

_CHANGEABLE_ON_RESUME = ("jobs", "timeout", "scheduler")


def _resume(path: Path, name: str, options: dict[str, Any]) -> Run:
    given = {key: value for key, value in options.items() if value not in (None, (), False)}
    if given.keys() - set(_CHANGEABLE_ON_RESUME):
        raise InputError("--resume goes on as the run began; only -j, --timeout and --scheduler can change.")
    with open_for_reading(path) as stored:
        run = runs.resolve(stored, name)
    if run.complete:
        say(f"{run.title} is already complete.", err=True)
        return run
    request = replace(request_of(run, settings.load()), **given)
    with open_for_writing(path) as db, resumed_session(db, run, request, Reporter()) as session:
        session.update(complete=session.run_plan())
        return session.run


@click.command(cls=SuiteCommand)
@run_options
@click.option("--resume", metavar="RUN", help="Finish a run that was cut short.")
@db_option
@json_option
def run_command(resume: str | None, db: str | None, as_json: bool, **options: Any) -> int:
    """Run CASES and store their results.

    A case is op, op:dtype or op:dtype:sample, a PyTorch test's name, or a whole repro line. With none,
    it runs the default set of optrack.toml, else the smoke set.
    """
    path, made = settings.database_path(db), list[Run]()
    for request in [] if resume else requests_from(options, settings.load()):
        made.append(perform(path, request, Reporter()))
        if made[-1].stopped == "interrupted":
            break
    made += [_resume(path, resume, options)] if resume else []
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
    return exit_code_of([run_exit_code(run) for run in made])
