"""What every command shares."""

import click

from optrack import Database

json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
#: The command gets the open database.
db_option = click.option(
    "--db",
    metavar="PATH",
    callback=lambda context, _, path: context.with_resource(Database(path)),
    help="The database. Default: $OPTRACK_DB, optrack.toml, then the user's data folder.",
)
