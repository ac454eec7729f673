import json
from importlib.resources import files
from pathlib import Path

import click

from optrack.cli.out import say
from optrack.config.settings import FILE_NAME
from optrack.model.errors import InputError
from optrack.model.text import printable


@click.command()
@click.option("--db", metavar="PATH", help="The database to name in it.")
def init_command(db: str | None) -> None:
    """Write a commented optrack.toml into this folder."""
    template = files("optrack.config").joinpath("template.toml").read_text(encoding="utf-8")
    if db:
        if printable(db) != db:
            raise InputError(f"{db!r} cannot be written into {FILE_NAME}: it is not plain text.")
        # A JSON string is a TOML string too.
        template = template.replace('db = "optrack.db"', f"db = {json.dumps(db, ensure_ascii=False)}")
    try:
        with Path(FILE_NAME).open("x", encoding="utf-8") as file:
            file.write(template)
    except FileExistsError:
        raise InputError(f"{FILE_NAME} exists already, and was left as it is.") from None
    say(f"Wrote {FILE_NAME}. Edit its set of cases, then make the first baseline with `optrack check --accept`.")
