"""Options that every command shares."""

import click

from optrack.config.settings import database_path
from optrack.store.database import Db, open_for_reading, open_for_writing

db_option = click.option(
    "--db", metavar="PATH", help="The database. Default: $OPTRACK_DB, optrack.toml, then the user's data folder."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def reading(flag: str | None) -> Db:
    return click.get_current_context().with_resource(open_for_reading(database_path(flag)))


def writing(flag: str | None) -> Db:
    """Creates the database, so check the input first."""
    return click.get_current_context().with_resource(open_for_writing(database_path(flag)))
