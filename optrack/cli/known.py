import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import Messages, emit_json, say, table
from optrack.model.results import SYMPTOMS
from optrack.model.text import listing, plural
from optrack.present.documents import known_document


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
    help="Cover only this kind of failure. Default: the kinds that these cases last had.",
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
    db: Database,
    as_json: bool,
) -> None:
    """Record that the cases matching CASE_GLOB fail for a known reason."""
    entry = db.add_known_issue(
        case_glob, issue, kinds=kinds, device=device, versions=versions, note=note, progress=Messages()
    )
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
def import_lists(paths: tuple[str, ...], issue: str | None, device: str | None, db: Database, as_json: bool) -> None:
    """Take known issues from the skip lists of Intel's Triton, torch-xpu-ops or PyTorch. - is standard input."""
    made = db.import_skip_lists(paths, ticket=issue, device=device, progress=Messages())
    if as_json:
        left_out = [{"entry": text, "why": why} for _, text, why in made.left_out]
        emit_json({"known": list(map(known_document, made.issues)), "added": made.added, "left_out": left_out})
        return
    again = len(made.issues) - made.added
    say(f"Added {plural(made.added, 'known issue')}" + (f"; {again:,} already known." if again else "."))
    for reason in dict.fromkeys(why for *_, why in made.left_out):
        say(f"Left out, {reason}: {listing([test for test, _, why in made.left_out if why == reason])}")


@known_command.command("list")
@db_option
@json_option
def list_issues(db: Database, as_json: bool) -> None:
    """List the known issues."""
    issues = db.known_issues()
    if as_json:
        emit_json({"known": [known_document(issue) for issue in issues]})
    elif issues:
        rows = [(i.id, i.pattern, i.issue, i.describe_limits(), i.note) for i in issues]
        table(("id", "cases", "issue", "limited to", "note"), rows)
    else:
        say("No known issues. Add one with `optrack known add CASE_GLOB --issue URL`.")


@known_command.command("reopen")
@click.argument("which")
@db_option
@json_option
def reopen(which: str, db: Database, as_json: bool) -> None:
    """Let the known issues with this id, pattern or ticket cover their cases as they fail now."""
    issues = db.reopen_known_issues(which)
    if as_json:
        emit_json({"known": list(map(known_document, issues))})
    else:
        say("\n".join(f"Reopened known issue {issue.id}: {issue.pattern}" for issue in issues))


@known_command.command("remove")
@click.argument("which")
@db_option
@json_option
def remove(which: str, db: Database, as_json: bool) -> None:
    """Remove the known issues with this id, pattern or ticket."""
    issues = db.remove_known_issues(which)
    if as_json:
        emit_json({"removed": [known_document(issue) for issue in issues]})
    else:
        say("\n".join(f"Removed known issue {issue.id}: {issue.pattern}" for issue in issues))
