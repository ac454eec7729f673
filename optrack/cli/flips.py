import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import emit_json
from optrack.cli.review_text import print_review
from optrack.model.errors import NoVerdict
from optrack.present.documents import empty_comparison, review_document
from optrack.present.review import Review

all_flips_option = click.option("--all-flips", is_flag=True, help="List every case instead of folding long lists.")
drift_option = click.option("--drift", is_flag=True, help="Also list passing cases whose output bits changed.")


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
