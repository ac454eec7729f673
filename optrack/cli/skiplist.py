from pathlib import Path

import click

from optrack import Database
from optrack.cli.out import db_option, emit_json, json_option, say, warn
from optrack.model.errors import InputError
from optrack.model.text import listing, plural
from optrack.present.documents import run_document
from optrack.present.skip_lists import FORMATS


@click.command()
@click.argument("run", default="latest")
@click.option("--format", "format_name", type=click.Choice(list(FORMATS)), default="triton", show_default=True)
@click.option("-o", "--output", metavar="FILE", help="Write the list here instead of standard output.")
@click.option("--flaky", is_flag=True, help="Also skip tests that passed only on a retry.")
@click.option("--removable", "only_removable", is_flag=True, help="Write no list; name the entries that can go.")
@click.option("--against", "lists", multiple=True, metavar="FILE", help="Look for them here, not in the known issues.")
@db_option
@json_option
def skiplist_command(
    run: str,
    format_name: str,
    output: str | None,
    flaky: bool,
    only_removable: bool,
    lists: tuple[str, ...],
    db: Database,
    as_json: bool,
) -> None:
    """Write a skip list of RUN's bad tests with their tickets, and name the entries that now pass and can go."""
    if only_removable and output:
        raise InputError("--removable writes no list, so it does not go with --output.")
    if output and Path(output).exists() and db.path.exists() and db.path.samefile(output):
        raise InputError(f"{output} is the database; choose another file for the list.")
    made = db.skip_list(run, format=format_name, flaky=flaky, against=lists)
    if reason := made.run.why_no_verdict():
        warn(f"{reason}, so the list may lack tests.")
    if made.left_out and not only_removable:
        count = plural(len(made.left_out), "test")
        warn(f"the {format_name} format has no way to name {count}: {listing(made.left_out)}")
    if output:
        Path(output).write_text(made.text, encoding="utf-8")
    if as_json:
        entries = [{"case": skip.test, "issue": skip.ticket} for skip in made.entries]
        found = {"entries": entries, "removable": [entry._asdict() for entry in made.removable]}
        emit_json({**vars(made), "run": run_document(made.run), "format": format_name, **found})
        return
    if output:
        say(f"Wrote {plural(len(made.entries), 'test')} to {output}.")
    elif not only_removable:
        click.echo(made.text, nl=False)
    if made.removable:
        err, count = not (only_removable or output), plural(len(made.removable), "entry", "entries")
        say(f"{count} can go, having passed in {made.run.title}:", bold=True, err=err)
        for entry in made.removable:
            say(f"{entry.where}  {entry.entry}  {entry.issue or ''}", indent=2, err=err)
    elif only_removable:
        say(f"No entry can go: none had all its tests pass in {made.run.title}.")
