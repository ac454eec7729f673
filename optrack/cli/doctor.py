from typing import Any

import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import emit_json, heading, say
from optrack.cli.run_options import SuiteCommand, options_from, target_options
from optrack.cli.show import print_stack
from optrack.model.errors import EXIT_OK, EXIT_USAGE


@click.command(cls=SuiteCommand)
@target_options
@click.option("-j", "--jobs", type=click.IntRange(1, 1024), metavar="N", help="Workers, as for `run`.")
@db_option
@json_option
def doctor_command(db: Database, as_json: bool, **flags: Any) -> int:
    """Show the stack that a run would test, and what would stop it."""
    found, path = db.doctor(options_from(flags)), db.path
    if as_json:
        document = {"stack": found.stack, "env": found.variant.env, "config": found.variant.config, "jobs": found.jobs}
        emit_json({**document, "db": str(path), "problems": found.problems, "warnings": found.warnings})
    else:
        own = {
            "toggles": found.variant.describe(),
            "workers": found.jobs,
            "database": path,
            "settings": db.settings.path,
        }
        print_stack({**found.stack, **{name: str(value) for name, value in own.items() if value}})
        for warning in found.warnings:
            say(f"warning: {warning}", "yellow")
        heading("\n".join(found.problems) or "Ready to run.", "red" if found.problems else "green")
    return EXIT_USAGE if found.problems else EXIT_OK
