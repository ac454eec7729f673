from pathlib import Path

import click

from optrack import Database
from optrack.cli.common import db_option, json_option
from optrack.cli.out import emit_json, say, warn
from optrack.cli.runs import print_runs
from optrack.model.text import plural
from optrack.present.documents import run_document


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
