from pathlib import Path

import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.flips import drift_option, review_between
from optrack.cli.out import emit_json, say
from optrack.present.documents import review_document
from optrack.present.reports.write import FORMATS, format_for


@click.command()
@click.argument("base", required=False)
@click.argument("new", default="latest")
@click.option("--format", type=click.Choice(list(FORMATS)), help="Default: by the suffix of FILE, else md.")
@click.option("-o", "--output", metavar="FILE", type=click.Path(path_type=Path), help="Default: standard output.")
@drift_option
@db_option
@json_option
def report_command(
    base: str | None, new: str, format: str | None, output: Path | None, drift: bool, db: Database, as_json: bool
) -> None:
    """Write the comparison of the runs BASE and NEW, which are chosen as for `optrack flips`."""
    file = None if output == Path("-") else output
    chosen = format or (format_for(file) if file else "md")
    review = review_between(db, base, new, drift, as_json)
    text = db.report(review, file, format=chosen)
    if file:
        say(f"Wrote {file}. {review.verdict}", err=True)
    if as_json:
        written = {"file": str(file), "report": None} if file else {"file": None, "report": text}
        emit_json({**review_document(review), "format": chosen, **written})
    elif not file:
        click.echo(text.encode(), nl=False)
