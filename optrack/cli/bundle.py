from pathlib import Path

import click

from optrack import Database, InputError
from optrack.cli.common import db_option, json_option
from optrack.cli.out import Messages, emit_json, say
from optrack.model.text import plural


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="[RUN] CASE")
@click.option("-o", "--output", "folder", required=True, metavar="DIR", type=Path, help="A new or empty folder.")
@click.option("--good", metavar="RUN", help="The good side. Default: the last run in which the case passed.")
@db_option
@json_option
def bundle_command(names: tuple[str, ...], folder: Path, good: str | None, db: Database, as_json: bool) -> None:
    """Write a ticket, the IR of both sides and a reproducer for a CASE that failed in RUN, or in the last check."""
    *runs, case = names
    if runs[1:]:
        raise InputError("Name a case, or one run and a case. The good run goes after --good.")
    made = db.bundle(runs[0] if runs else db.last_check(case), case, folder, good=good, progress=Messages())
    if as_json:
        emit_json({**vars(made), "folder": str(folder), "good": made.good and made.good.id})
    else:
        say(f"Wrote {plural(len(made.files), 'file')} to {folder}; start with ticket.md.", bold=True)
        say(made.sentence, None if made.reproduced else "yellow")
