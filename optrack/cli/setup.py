"""`init` and `doctor`, which get a machine ready for its first run."""

import json
from importlib.resources import files
from pathlib import Path
from typing import Any

import click

from optrack import Database
from optrack.cli.out import db_option, emit_json, heading, json_option, print_stack, say
from optrack.cli.run_options import SuiteCommand, number_type, options_from, target_options
from optrack.config.settings import FILE_NAME
from optrack.model.errors import EXIT_OK, EXIT_USAGE, InputError
from optrack.model.text import printable


@click.command()
@click.option("--db", metavar="PATH", help="The database to name in it.")
def init_command(db: str | None) -> None:
    """Write a commented optrack.toml into this folder."""
    template = files("optrack.config").joinpath("template.toml").read_text(encoding="utf-8")
    if db:
        if printable(db) != db:
            raise InputError(f"{db!r} cannot be written into {FILE_NAME}: it is not plain text.")
        # A JSON string is a TOML string too.
        template = template.replace('db = "optrack.db"', f"db = {json.dumps(db, ensure_ascii=False)}")
    try:
        with Path(FILE_NAME).open("x", encoding="utf-8") as file:
            file.write(template)
    except FileExistsError:
        raise InputError(f"{FILE_NAME} exists already, and was left as it is.") from None
    say(f"Wrote {FILE_NAME}. Edit its set of cases, then make the first baseline with `optrack check --accept`.")


@click.command(cls=SuiteCommand)
@target_options
@click.option("-j", "--jobs", type=number_type("jobs"), metavar="N", help="Workers, as for `run`.")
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
