from pathlib import Path

import click

from optrack.cli.common import db_option, json_option, reading
from optrack.cli.out import emit_json, say
from optrack.compare.evidence import gather
from optrack.compare.history import stored_case
from optrack.config import settings
from optrack.model.text import plural
from optrack.present.ticket import reproducer_sentence
from optrack.store import runs
from optrack.workflows.bundle import check_folder, write_bundle


@click.command()
@click.argument("run")
@click.argument("case")
@click.option("-o", "--output", "folder", required=True, metavar="DIR", type=Path, help="A new or empty folder.")
@click.option("--good", metavar="RUN", help="The good side. Default: the most similar run in which the case passed.")
@db_option
@json_option
def bundle_command(run: str, case: str, folder: Path, good: str | None, db: str | None, as_json: bool) -> None:
    """Write a ticket, the IR of both sides and a stand-alone reproducer for a CASE that failed in RUN."""
    database = reading(db)
    bad_run, good_run = runs.resolve(database, run), runs.resolve(database, good) if good else None
    evidence = gather(database, bad_run, stored_case(database, case), good_run)
    check_folder(folder)
    say(f"Running {evidence.result.case} again, then its reproducer.", err=True)
    made = write_bundle(database, evidence, settings.load(), folder)
    files = sorted(str(file.relative_to(folder)) for file in folder.rglob("*") if file.is_file())
    sentence = reproducer_sentence(made, bad_run)
    reproduced, mode = (None, None) if isinstance(made, str) else (made.reproduced, made.mode)
    if as_json:
        document = {"folder": str(folder), "files": files, "good": evidence.good and evidence.good.id}
        emit_json({**document, "reproduced": reproduced, "mode": mode, "sentence": sentence})
    else:
        say(f"Wrote {plural(len(files), 'file')} to {folder}; start with ticket.md.", bold=True)
        say(sentence, None if reproduced else "yellow")
