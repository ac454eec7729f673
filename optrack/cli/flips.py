"""`flips`, `report` and `tui`: three ways to look at a pair of runs."""

import sys
from pathlib import Path

import click

from optrack import Database
from optrack.cli.out import db_option, emit_json, json_option, say
from optrack.cli.review_text import print_review
from optrack.model.errors import InputError, NoVerdict, OptrackError
from optrack.present.documents import empty_comparison, review_document
from optrack.present.reports import FORMATS, format_for
from optrack.present.review import Review

all_flips_option = click.option("--all-flips", is_flag=True, help="List every case instead of folding long lists.")
drift_option = click.option("--drift", is_flag=True, help="Count passing cases whose output bits changed as flips.")


def review_between(db: Database, base: str | None, new: str, drift: bool, as_json: bool) -> Review:
    """With nothing to compare, --json still gets its one document."""
    new_run = None
    try:
        new_run = db.get_run(new)
        return db.compare(base, new_run, drift=drift)
    except NoVerdict:
        if as_json:
            emit_json(empty_comparison(new_run))
        raise


@click.command()
@click.argument("base", required=False)
@click.argument("new", default="latest")
@drift_option
@all_flips_option
@db_option
@json_option
def flips_command(base: str | None, new: str, drift: bool, all_flips: bool, db: Database, as_json: bool) -> int:
    """Show what changed between the runs BASE and NEW: ids, labels, baseline, latest or latest~N.

    With no arguments, the latest run is compared with its accepted baseline, else with the most recent
    earlier run that shares cases with it.
    """
    review = review_between(db, base, new, drift, as_json)
    if as_json:
        emit_json(review_document(review))
    else:
        print_review(review, all_flips)
    return review.exit_code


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


@click.command()
@click.argument("base", required=False)
@click.argument("new", default="latest")
@click.option("--theme", type=click.Choice(["dark", "light"]), default="dark", envvar="OPTRACK_THEME", show_envvar=True)
@db_option
def tui_command(base: str | None, new: str, theme: str, db: Database) -> int:
    """Browse runs, flips and cases, and act on them. In it, ? lists the keys.

    It opens on the runs BASE and NEW, chosen as by `optrack flips`.
    """
    if not (sys.stdin.isatty() and sys.stderr.isatty()):
        raise InputError("The TUI needs a terminal; over ssh, use `ssh -t`. `optrack flips` prints the same verdict.")
    from optrack.tui.app import OptrackApp, show
    from optrack.tui.workspace import Workspace

    app = OptrackApp(Workspace(db.path.absolute(), base, new), light=theme == "light")
    show(app)
    if app.return_code:
        raise OptrackError("The TUI stopped with the error above.") from app.fault
    return 0
