from pathlib import Path

import click

from optrack.cli.common import db_option, json_option, reading
from optrack.cli.flips import drift_option, review_between
from optrack.cli.out import emit_json, say
from optrack.present.documents import review_document
from optrack.present.reports.write import FORMATS, format_for, render, write_report


@click.command()
@click.argument("base", required=False)
@click.argument("new", default="latest")
@click.option("--format", type=click.Choice(list(FORMATS)), help="Default: by the suffix of FILE, else md.")
@click.option("-o", "--output", metavar="FILE", type=click.Path(path_type=Path), help="Default: standard output.")
@drift_option
@db_option
@json_option
def report_command(
    base: str | None, new: str, format: str | None, output: Path | None, drift: bool, db: str | None, as_json: bool
) -> None:
    """Write the comparison of the runs BASE and NEW, which are chosen as for `optrack flips`."""
    file = None if output == Path("-") else output
    chosen = format or (format_for(file) if file else "md")
    review = review_between(reading(db), base, new, drift, as_json)
    if file:
        write_report([review], chosen, file)
        say(f"Wrote {file}. {review.verdict}", err=True)
    if as_json:
        text = None if file else render([review], chosen)
        emit_json({**review_document(review), "format": chosen, "file": file and str(file), "report": text})
    elif not file:
        click.echo(render([review], chosen).encode(), nl=False)
