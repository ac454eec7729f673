from dataclasses import replace
from pathlib import Path

import click

from optrack.cli.common import db_option, json_option, reading
from optrack.cli.out import emit_json, say, warn
from optrack.compare.skips import now_passing, tests_to_skip
from optrack.importers.skip_entries import as_issue
from optrack.importers.skip_lists import read_skip_list
from optrack.model.errors import InputError, NoVerdict
from optrack.model.runs import Run
from optrack.model.text import listing, plural
from optrack.present.documents import Document, run_document
from optrack.present.skip_lists import FORMATS, write_skip_list
from optrack.store import known, runs
from optrack.store.database import Db


def _removable(db: Db, run: Run, lists: tuple[str, ...]) -> list[Document]:
    """Of these files' entries, or with no file of the known issues."""
    sources = [(path, entry) for path in lists for entry in read_skip_list(path) if not entry.void]
    issues = [replace(as_issue(entry, ""), id=index) for index, (_, entry) in enumerate(sources)]
    documents = []
    passing = now_passing(db, run, issues if lists else known.listed(db))
    for issue in sorted(passing, key=lambda issue: issue.id):
        where, text = f"known issue {issue.id}", issue.pattern
        if lists:
            path, entry = sources[issue.id]
            where, text = f"{path}:{entry.line}" if entry.line else path, entry.text
        documents.append({"entry": text, "where": where, "issue": issue.issue or None, "cases": passing[issue]})
    return documents


def _print_removable(run: Run, removable: list[Document], err: bool) -> None:
    say(f"{plural(len(removable), 'entry', 'entries')} can go, having passed in {run.title}:", bold=True, err=err)
    for entry in removable:
        say(f"{entry['where']}  {entry['entry']}  {entry['issue'] or ''}", indent=2, err=err)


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
    db: str | None,
    as_json: bool,
) -> None:
    """Write a skip list of RUN's bad tests with their tickets, and name the entries that now pass and can go."""
    if only_removable and output:
        raise InputError("--removable writes no list, so it does not go with --output.")
    database = reading(db)
    chosen = runs.resolve(database, run)
    if output and Path(output).exists() and database.path.exists() and database.path.samefile(output):
        raise InputError(f"{output} is the database; choose another file for the list.")
    removable = _removable(database, chosen, lists)
    skips = tests_to_skip(database, chosen, flaky)
    text, left_out = write_skip_list(skips, format_name, chosen.stack["device"])
    if reason := chosen.why_no_verdict():
        if not (skips or removable):
            raise NoVerdict(f"Nothing to list: {reason}.")
        warn(f"{reason}, so the list may lack tests.")
    if left_out and not only_removable:
        names = listing([skip.test for skip in left_out])
        warn(f"the {format_name} format has no way to name {plural(len(left_out), 'test')}: {names}")
    if output:
        Path(output).write_text(text, encoding="utf-8")
    if as_json:
        unnamed = set(left_out)
        entries = [{"case": skip.test, "issue": skip.ticket} for skip in skips if skip not in unnamed]
        lists_of = {"entries": entries, "left_out": [skip.test for skip in left_out], "removable": removable}
        emit_json({"run": run_document(chosen), "format": format_name, "text": text, **lists_of})
        return
    if output:
        say(f"Wrote {plural(len(skips) - len(left_out), 'test')} to {output}.")
    elif not only_removable:
        click.echo(text, nl=False)
    if removable:
        _print_removable(chosen, removable, err=not (only_removable or output))
    elif only_removable:
        say(f"No entry can go: none had all its tests pass in {chosen.title}.")
