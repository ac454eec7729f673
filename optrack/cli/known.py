from dataclasses import replace
from pathlib import Path

import click

from optrack.cli.common import db_option, json_option, reading, writing
from optrack.cli.out import emit_json, say, table, warn
from optrack.importers.skip_entries import as_issue
from optrack.importers.skip_lists import read_skip_list
from optrack.model.errors import InputError
from optrack.model.known import KnownIssue
from optrack.model.results import SYMPTOMS
from optrack.model.text import listing, plural
from optrack.present.documents import known_document
from optrack.store import known
from optrack.workflows.known_issues import new_issue, symptoms_seen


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
    type=click.Choice([*SYMPTOMS, "any"]),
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
    seen = symptoms_seen(database, entry)
    entry = known.add(database, replace(entry, symptoms=() if "any" in kinds else kinds or seen))
    known.reopen(database, entry.id)
    if not seen:
        warn(f"no recent run has a failure that matches {entry.pattern}.")
    if as_json:
        emit_json({"known": [known_document(entry)]})
    else:
        say(f"Known issue {entry.id}: {entry.pattern} ({entry.describe_limits() or 'any failure'}) is {entry.issue}")


@known_command.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True)
@click.option("--issue", metavar="URL", help="The ticket of entries that name none. Default: the file's name.")
@click.option("--device", help="Cover only this device type, or models with this in their name.")
@db_option
@json_option
def import_lists(paths: tuple[str, ...], issue: str | None, device: str | None, db: str | None, as_json: bool) -> None:
    """Take known issues from the skip lists of Intel's Triton, torch-xpu-ops or PyTorch. - is standard input."""
    lists = {path: read_skip_list(path) for path in paths}
    if empty := [path for path, entries in lists.items() if not entries]:
        if len(empty) == len(lists):
            raise InputError(f"There is no skip list entry in {listing(empty)}.")
        warn(f"there is no entry in {listing(empty)}.")
    listed = [(path, entry) for path, entries in lists.items() for entry in entries]
    void = [entry for _, entry in listed if entry.void]
    issues = [
        as_issue(entry._replace(device=device or entry.device), (issue or "").strip() or f"skip list {Path(path).name}")
        for path, entry in listed
        if not entry.void
    ]
    database = writing(db)
    with database.transaction():
        before = {known_issue.id for known_issue in known.listed(database)}
        stored = {added.id: added for added in (known.add(database, each) for each in issues)}
    new = len(stored.keys() - before)
    if not issue and (bare := sum(not entry.ticket and not entry.void for _, entry in listed)):
        warn(f"no ticket link for {plural(bare, 'entry', 'entries')}; --issue URL gives one.")
    if as_json:
        left_out = [{"entry": entry.text, "why": entry.void} for entry in void]
        emit_json({"known": [known_document(each) for each in stored.values()], "added": new, "left_out": left_out})
        return
    say(
        f"Added {plural(new, 'known issue')}"
        + (f"; {len(stored) - new:,} already known." if len(stored) > new else ".")
    )
    for why in dict.fromkeys(entry.void for entry in void):
        say(f"Left out, {why}: {listing([entry.test for entry in void if entry.void == why])}")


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


def _named_issues(db: str | None, which: str) -> list[KnownIssue]:
    issues = [issue for issue in known.listed(reading(db)) if which in (str(issue.id), issue.pattern, issue.issue)]
    if not issues:
        raise InputError(f"No known issue has the id, pattern or ticket {which!r}; `optrack known list` shows them.")
    return issues


@known_command.command("reopen")
@click.argument("which")
@db_option
@json_option
def reopen(which: str, db: str | None, as_json: bool) -> None:
    """Let the known issues with this id, pattern or ticket cover their cases as they fail now."""
    issues, database = _named_issues(db, which), writing(db)
    for issue in issues:
        known.reopen(database, issue.id)
    if as_json:
        ids = {issue.id for issue in issues}
        emit_json({"known": [known_document(issue) for issue in known.listed(database) if issue.id in ids]})
    else:
        say("\n".join(f"Reopened known issue {issue.id}: {issue.pattern}" for issue in issues))


@known_command.command("remove")
@click.argument("which")
@db_option
@json_option
def remove(which: str, db: str | None, as_json: bool) -> None:
    """Remove the known issues with this id, pattern or ticket."""
    issues, database = _named_issues(db, which), writing(db)
    for issue in issues:
        known.remove(database, issue.id)
    if as_json:
        emit_json({"removed": [known_document(issue) for issue in issues]})
    else:
        say("\n".join(f"Removed known issue {issue.id}: {issue.pattern}" for issue in issues))
