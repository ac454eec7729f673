"""`import` and `merge`, which take in results from elsewhere."""

from pathlib import Path
from typing import get_args

import click

from optrack import Database
from optrack.cli.out import Messages, db_option, emit_json, json_option, say, warn
from optrack.cli.runs import print_runs
from optrack.model.runs import Run
from optrack.model.selection import Covers
from optrack.model.stack import describe_stack, parse_overrides
from optrack.model.text import plural
from optrack.model.variant import parse_assignment
from optrack.present.documents import run_document


def _print_run(run: Run, is_new: bool) -> None:
    if not is_new:
        say(f"Already imported as {run.title}; nothing was added.")
        return
    say(f"Imported {run.title}: {run.describe_counts()}", bold=True)
    say(f"{run.started}, {describe_stack(run.stack)}, {run.variant.describe()}")
    if run.stopped:
        say(f"It is incomplete: {run.stopped}.", "red")
    elif coverage := run.options.coverage:
        say(coverage)


@click.command()
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--label", help="A name for the run.")
@click.option("--stack", "fields", multiple=True, metavar="FIELD=V", help="What was tested; outranks a .env file.")
@click.option("--env", "toggles", multiple=True, metavar="K=V", help="A toggle that the tests ran under.")
@click.option(
    "--date", metavar="DATE", help="When they ran, as 2026-01-31 or 2026-01-31T23:59Z. Default: from the files."
)
@click.option(
    "--covers",
    type=click.Choice(get_args(Covers)),
    help="What the job selected: only the listed tests (a shard), every test of the files that it names, or all tests."
    " By default, a test that is missing from a file that the import has, has vanished; a whole file that is missing,"
    " or a test that a partial log does not name, is unproven (exit 3).",
)
@click.option("--skip-bad", is_flag=True, help="Leave out files that are broken or hold no results.")
@db_option
@json_option
def import_command(
    paths: tuple[str, ...],
    label: str | None,
    fields: tuple[str, ...],
    toggles: tuple[str, ...],
    date: str | None,
    covers: Covers | None,
    skip_bad: bool,
    db: Database,
    as_json: bool,
) -> None:
    """Store JUnit files, CSV files and logs as one run. A PATH is a file, a folder, an archive, or - for stdin."""
    env, stack = dict(parse_assignment(toggle, "--env") for toggle in toggles), parse_overrides(fields)
    imported = db.import_results(
        paths, label=label, stack=stack, env=env, date=date, covers=covers, skip_bad=skip_bad, progress=Messages()
    )
    run, is_new = imported.run, imported.added
    if as_json:
        emit_json({"runs": [db.views.run_document(run)], "added": is_new})
    else:
        _print_run(run, is_new)


@click.command()
@click.argument("sources", metavar="[DB]...", nargs=-1, type=click.Path(path_type=Path))
@db_option
@json_option
def merge_command(sources: tuple[Path, ...], db: Database, as_json: bool) -> None:
    """Take the runs, baselines and known issues of each DB into this database, and fold shards into one run.

    The sources are left as they are, and merging them again changes nothing. With no DB, the finished shards in
    this database are folded.
    """
    merged = db.merge(sources)
    for warning in merged.warnings:
        warn(warning)
    if as_json:
        emit_json({**vars(merged), "runs": list(map(run_document, merged.runs))})
        return
    if changed := [run for run in merged.runs if run.id in (*merged.added, *merged.updated)]:
        print_runs(changed)
    counts = [
        f"{plural(len(merged.added), 'run')} added",
        f"{len(merged.updated):,} updated",
        f"{len(merged.runs) - len(changed):,} already here",
        *([f"{merged.pruned:,} left out because they were pruned here"] if merged.pruned else []),
    ]
    carried = f"{plural(merged.baselines, 'baseline')} and {plural(merged.known_issues, 'known issue')} carried"
    say(f"{', '.join(counts)}; {carried}.")
    for run_id in merged.revoked:
        say(f"Run {run_id} is no longer accepted: it was revoked in another database.")
    for run in merged.runs:
        if run.options.shards and not run.complete:
            warn(f"{run.why_no_verdict()}.")
