from pathlib import Path

import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import Messages, emit_json, say
from optrack.model.text import plural


@click.command()
@click.argument("run")
@click.argument("case")
@click.option("-o", "--output", "folder", required=True, metavar="DIR", type=Path, help="A new or empty folder.")
@click.option("--good", metavar="RUN", help="The good side. Default: the most similar run in which the case passed.")
@db_option
@json_option
def bundle_command(run: str, case: str, folder: Path, good: str | None, db: Database, as_json: bool) -> None:
    """Write a ticket, the IR of both sides and a stand-alone reproducer for a CASE that failed in RUN."""
    made = db.bundle(run, case, folder, good=good, progress=Messages())
    if as_json:
        emit_json({**vars(made), "folder": str(folder), "good": made.good and made.good.id})
    else:
        say(f"Wrote {plural(len(made.files), 'file')} to {folder}; start with ticket.md.", bold=True)
        say(made.sentence, None if made.reproduced else "yellow")
