from typing import Any

import click

from optrack.cli.common import db_option, json_option
from optrack.cli.out import emit_json, say, warn
from optrack.cli.run_options import SuiteCommand, selection_options, target_options
from optrack.config import settings
from optrack.model.text import plural
from optrack.runner.session import list_cases
from optrack.workflows.requests import requests_from


@click.command(cls=SuiteCommand)
@selection_options
@target_options
@db_option
@json_option
def list_command(db: str | None, as_json: bool, **options: Any) -> None:
    """Show the cases that `optrack run` would run, one a line."""
    found = list_cases(requests_from(options, settings.load())[0])
    for missing in found.missing:
        warn(missing)
    if as_json:
        emit_json({"cases": found.cases, "missing": found.missing})
    else:
        say("\n".join(found.cases))
        say(plural(len(found.cases), "case"), err=True)
