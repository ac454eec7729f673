from typing import Any

import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import emit_json, say, warn
from optrack.cli.run_options import SuiteCommand, options_from, selection_options, target_options
from optrack.model.text import plural


@click.command(cls=SuiteCommand)
@selection_options
@target_options
@db_option
@json_option
def list_command(db: Database, as_json: bool, **flags: Any) -> None:
    """Show the cases that `optrack run` would run, one a line."""
    found = db.list_cases(options_from(flags))
    for missing in found.missing:
        warn(missing)
    if as_json:
        emit_json({"cases": found.cases, "missing": found.missing})
    else:
        say("\n".join(found.cases))
        say(plural(len(found.cases), "case"), err=True)
