from typing import Any

import click

from optrack import Database, KnownIssue, Options, Ticket
from optrack.cli.out import Messages, db_option, emit_json, heading, json_option, say, table, verdict_colour
from optrack.cli.run_options import number_type
from optrack.cli.run_text import Reporter
from optrack.model.results import SYMPTOMS
from optrack.model.shifts import SHIFT_KINDS
from optrack.model.text import listing, plural
from optrack.model.variant import parse_assignment
from optrack.present import known
from optrack.present.documents import known_document, ticket_document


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
    type=click.Choice([*SYMPTOMS, *SHIFT_KINDS, "any"]),
    help="Cover any failure of this kind. Default: only the failures that these cases have now.",
)
@click.option("--device", help="Cover this device type, or models with this in their name. Default: where it fails.")
@click.option(
    "--versions", metavar="FIELD=LOW..HIGH", help="Cover only this range of a stack field; an end may be open."
)
@click.option("--owner", metavar="NAME", help="Who is looking after the ticket.")
@click.option("--note", metavar="TEXT", help="A remark.")
@db_option
@json_option
def add(
    case_glob: str,
    issue: str,
    kinds: tuple[str, ...],
    device: str | None,
    versions: str | None,
    owner: str | None,
    note: str | None,
    db: Database,
    as_json: bool,
) -> None:
    """Record that the cases matching CASE_GLOB fail for a known reason."""
    entry = db.add_known_issue(
        case_glob, issue, kinds=kinds, device=device, versions=versions, owner=owner, note=note, progress=Messages()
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
    tickets = len({issue.issue for issue in made.issues})
    added = plural(made.added, "known issue")
    added = (
        f"{plural(made.added, 'pattern')} of {plural(tickets, 'known issue')}" if tickets < len(made.issues) else added
    )
    say(f"Added {added}" + (f"; {again:,} already known." if again else "."))
    for reason in dict.fromkeys(why for *_, why in made.left_out):
        say(f"Left out, {reason}: {listing([test for test, _, why in made.left_out if why == reason])}")


@known_command.command("list")
@db_option
@json_option
def list_issues(db: Database, as_json: bool) -> None:
    """List the known issues, one for each ticket and worst first, with their state on each device."""
    tickets = db.tickets()
    if as_json:
        emit_json(
            {"known": list(map(known_document, db.known_issues())), "tickets": list(map(ticket_document, tickets))}
        )
    elif tickets:
        table(known.TICKET_HEADER, list(map(known.row, tickets)))
    else:
        say("No known issues. Add one with `optrack known add CASE_GLOB --issue URL`.")


def _print_ticket(ticket: Ticket, most_cases: int) -> None:
    say(f"Known issue {ticket.id}: {ticket.issue}", bold=True)
    facts = known.facts(ticket, most_cases).items()
    table(["", ""], [("" if n else name, line) for name, lines in facts for n, line in enumerate(lines)], indent=2)


@known_command.command("show")
@click.argument("which", metavar="ID")
@db_option
@json_option
def show(which: str, db: Database, as_json: bool) -> None:
    """Show all that is known of the ticket with this id, pattern or URL."""
    ticket = db.ticket(which)
    if as_json:
        emit_json({"ticket": ticket_document(ticket)})
        return
    _print_ticket(ticket, max(len(ticket.cases), 4))
    say()
    table(known.PATTERN_HEADER, [known.pattern_row(ticket, pattern) for pattern in ticket.patterns])


@known_command.command("verify")
@click.argument("which", metavar="ID")
@click.option("--on", metavar="NAME", multiple=True, help="A named stack. Default: the one that a check would run on.")
@click.option("--python", metavar="PATH", help="The Python under test. Default: as in optrack.toml, or as it failed.")
@click.option("--tool", metavar="PATH", help="The ocloc or ptxas. Default: as in optrack.toml, or as it failed.")
@click.option("--device", help="Only its failures on this type of device, as xpu or xpu:1.")
@click.option("--env", metavar="K=V", multiple=True, help="Set a variable.")
@click.option("--repeat", type=number_type("repeat"), metavar="N", help="At least this many attempts for each case.")
@db_option
@json_option
def verify(which: str, env: tuple[str, ...], db: Database, as_json: bool, **flags: Any) -> int:
    """Run a ticket's cases on today's stack. Exits with 0 if it is fixed there, and with 1 if it still fails."""
    options = Options(env=dict(parse_assignment(text, "--env") for text in env), **flags)
    found = db.verify_ticket(which, options, progress=Reporter())
    if as_json:
        cases = [{**each._asdict(), "run": each.run and each.run.id} for each in found.cases]
        emit_json({"issue": found.ticket, "verdict": found.verdict, "cases": cases})
    else:
        table([""] * 4, [(*each[:3], each.run.title if each.run else "") for each in found.cases])
        heading(found.verdict, verdict_colour(found.exit_code))
    return found.exit_code


@known_command.command("edit")
@click.argument("which", metavar="ID")
@click.option("--issue", metavar="URL", help="The ticket's new address. If another has it, the two become one.")
@click.option("--owner", metavar="NAME", help="Who is looking after it. An empty text clears it.")
@click.option("--note", metavar="TEXT", help="Replaces its notes. An empty text clears them.")
@db_option
@json_option
def edit(which: str, issue: str | None, owner: str | None, note: str | None, db: Database, as_json: bool) -> None:
    """Change the ticket with this id, pattern or URL. This reopens nothing."""
    ticket = db.edit_ticket(which, issue=issue, owner=owner, note=note)
    if as_json:
        emit_json({"ticket": ticket_document(ticket)})
    else:
        _print_ticket(ticket, 4)


_all_option = click.option("--all", "whole", is_flag=True, help="Also the other patterns of the same ticket.")


def _print_done(verb: str, command: str, db: Database, issues: list[KnownIssue]) -> None:
    done = {issue.id for issue in issues}
    others = [issue for issue in db.known_issues() if issue.id not in done]
    for ticket in dict.fromkeys(issue.issue for issue in issues):
        own = [issue for issue in issues if issue.issue == ticket]
        say(f"{verb} known issue {own[0].id}: {listing([issue.pattern for issue in own])}")
        if rest := [issue for issue in others if issue.issue == ticket]:
            say(
                f"{ticket} has {plural(len(rest), 'other pattern')}: optrack known {command} {rest[0].id} --all",
                indent=2,
            )


@known_command.command("reopen")
@click.argument("which")
@_all_option
@db_option
@json_option
def reopen(which: str, whole: bool, db: Database, as_json: bool) -> None:
    """Let the patterns with this id, text or ticket cover their cases as they fail now."""
    issues = db.reopen_known_issues(which, whole_ticket=whole)
    if as_json:
        emit_json({"known": list(map(known_document, issues))})
    else:
        _print_done("Reopened", "reopen", db, issues)


@known_command.command("remove")
@click.argument("which")
@_all_option
@db_option
@json_option
def remove(which: str, whole: bool, db: Database, as_json: bool) -> None:
    """Remove the patterns with this id, text or ticket."""
    issues = db.remove_known_issues(which, whole_ticket=whole)
    if as_json:
        emit_json({"removed": [known_document(issue) for issue in issues]})
    else:
        _print_done("Removed", "remove", db, issues)
