from dataclasses import replace

import click

from optrack.analysis.known_issues import new_issue, ways_seen
from optrack.cli.common import db_option, json_option, reading, writing
from optrack.cli.out import emit_json, say, table, warn
from optrack.formats.documents import known_document
from optrack.model.errors import InputError
from optrack.model.results import WAYS
from optrack.store import known


@click.group()
def known_command() -> None:
    """Tie failing cases to tickets. They still run, and are shown apart."""


@known_command.command("add")
@click.argument("case_glob")
@click.option("--issue", required=True, metavar="URL", help="The ticket.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice([*WAYS, "any"]),
    help="Cover only this kind of failure. Default: the ways in which these cases failed last.",
)
@click.option("--device", help="Cover only this device type, or models with this in their name.")
@click.option(
    "--versions", metavar="FIELD=LOW..HIGH", help="Cover only this range of a stack field; an end may be open."
)
@click.option("--note")
@db_option
@json_option
def add(
    case_glob: str,
    issue: str,
    kinds: tuple[str, ...],
    device: str | None,
    versions: str | None,
    note: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Record that the cases matching CASE_GLOB fail for a known reason."""
    entry = new_issue(reading(db), case_glob, issue, device, versions, note)
    database = writing(db)
    seen = ways_seen(database, entry)
    entry = known.add(database, replace(entry, ways=() if "any" in kinds else kinds or seen))
    if not seen:
        warn(f"no recent run has a failure that matches {entry.pattern}.")
    if as_json:
        emit_json({"known": [known_document(entry)]})
    else:
        say(f"Known issue {entry.id}: {entry.pattern} ({entry.describe_limits() or 'any failure'}) is {entry.issue}")


@known_command.command("list")
@db_option
@json_option
def list_issues(db: str | None, as_json: bool) -> None:
    """List the known issues."""
    issues = known.listed(reading(db))
    if as_json:
        emit_json({"known": [known_document(issue) for issue in issues]})
    elif issues:
        rows = [(i.id, i.pattern, i.issue, i.describe_limits(), i.note) for i in issues]
        table(("id", "cases", "issue", "limited to", "note"), rows)
    else:
        say("No known issues. Add one with `optrack known add CASE_GLOB --issue URL`.")


@known_command.command("remove")
@click.argument("which")
@db_option
@json_option
def remove(which: str, db: str | None, as_json: bool) -> None:
    """Remove the known issues with this id, pattern or ticket."""
    issues = [issue for issue in known.listed(reading(db)) if which in (str(issue.id), issue.pattern, issue.issue)]
    if not issues:
        raise InputError(f"No known issue has the id, pattern or ticket {which!r}; `optrack known list` shows them.")
    database = writing(db)
    for issue in issues:
        known.remove(database, issue.id)
    if as_json:
        emit_json({"removed": [known_document(issue) for issue in issues]})
    else:
        say("\n".join(f"Removed known issue {issue.id}: {issue.pattern}" for issue in issues))
