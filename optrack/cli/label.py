import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import Messages, emit_json, say
from optrack.present.documents import run_document


@click.command()
@click.argument("run")
@click.argument("text", required=False)
@click.option("--note", metavar="TEXT", help="A remark on the run, which comparisons and reports repeat.")
@db_option
@json_option
def label_command(run: str, text: str | None, note: str | None, db: Database, as_json: bool) -> None:
    """Give RUN the label TEXT, a note, or both. An empty text removes one."""
    labelled = db.label(run, text, note=note, progress=Messages())
    if as_json:
        emit_json({"runs": [run_document(labelled)]})
    else:
        label = f"the label {labelled.label}" if labelled.label else "no label"
        say(f"Run {labelled.id} has {label}" + (f", and the note: {labelled.note}" if labelled.note else "."))
