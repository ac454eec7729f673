from pathlib import Path

import click

from optrack.cli.common import db_option, json_option, writing
from optrack.cli.out import emit_json, say, warn
from optrack.cli.runs import print_runs
from optrack.config.settings import database_path
from optrack.model.errors import InputError
from optrack.model.text import plural
from optrack.present.documents import run_document
from optrack.store import runs
from optrack.store.database import check_writable, open_source
from optrack.workflows.merging import merge


@click.command()
@click.argument("sources", metavar="[DB]...", nargs=-1, type=click.Path(path_type=Path))
@db_option
@json_option
def merge_command(sources: tuple[Path, ...], db: str | None, as_json: bool) -> None:
    """Take the runs, baselines and known issues of each DB into this database, and fold shards into one run.

    The sources are left as they are, and merging them again changes nothing. With no DB, the finished shards in
    this database are folded.
    """
    target = database_path(db)
    check_writable(target)
    others = [path for path in sources if not (path.exists() and target.exists() and path.samefile(target))]
    if not others and not target.exists():
        raise InputError(f"There is no database {target} yet; name the databases to merge into it.")
    copies = [click.get_current_context().with_resource(open_source(path)) for path in dict.fromkeys(others)]
    database = writing(db)
    merged = merge(database, copies)
    involved = [run for run in runs.listed(database, with_bisect_steps=True) if run.id in merged.present]
    for warning in merged.warnings:
        warn(warning)
    unchanged = len(merged.present - merged.added - merged.updated)
    if as_json:
        document = {
            "runs": [run_document(run) for run in involved],
            "added": sorted(merged.added),
            "updated": sorted(merged.updated),
            "pruned": len(merged.pruned),
            "baselines": merged.baselines,
            "known_issues": merged.known_issues,
            "warnings": merged.warnings,
        }
        emit_json(document)
        return
    if changed := [run for run in involved if run.id in merged.added | merged.updated]:
        print_runs(changed)
    counts = [
        f"{plural(len(merged.added), 'run')} added",
        f"{len(merged.updated):,} updated",
        f"{unchanged:,} already here",
        *([f"{len(merged.pruned):,} left out because they were pruned here"] if merged.pruned else []),
    ]
    carried = f"{plural(merged.baselines, 'baseline')} and {plural(merged.known_issues, 'known issue')} carried"
    say(f"{', '.join(counts)}; {carried}.")
    for run in involved:
        if "shards" in run.options and not run.complete:
            warn(f"{run.why_no_verdict()}.")
