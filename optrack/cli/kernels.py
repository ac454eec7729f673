import click

from optrack import Database
from optrack.cli.out import db_option, emit_json, heading, json_option, say, table, warn
from optrack.cli.run_text import Reporter
from optrack.compare.statistics import KernelComparison, KernelListing
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK, InputError, NoVerdict
from optrack.model.launches import XPU_SIM
from optrack.model.runs import describe_change, run_changes
from optrack.model.text import plural
from optrack.present import statistics
from optrack.present.documents import kernel_comparison_document, kernel_listing_document, run_document

MOST_KERNELS = 40


@click.command()
@click.argument("first", metavar="[RUN | BASE NEW]", default="latest")
@click.argument("second", metavar="", required=False)
@click.option("--all", "everything", is_flag=True, help="List every kernel that differs instead of folding the list.")
@click.option("--measure/--no-measure", help="Run the two runs' binaries again, to confirm a change in time [off].")
@db_option
@json_option
def kernels_command(
    first: str, second: str | None, everything: bool, measure: bool, db: Database, as_json: bool
) -> int:
    """List the kernels of RUN with their statistics, or show which were hurt and helped between BASE and NEW."""
    if measure and not second:
        raise InputError("--measure confirms a change between two runs. Name both, as in `optrack kernels BASE NEW`.")
    last = db.get_run(second or first)
    runs = {"base": db.get_run(first, beside=last), "new": last} if second else {"run": last}
    document = {name: run_document(run) for name, run in runs.items()}
    try:
        if measure:
            db.measure_kernels(runs["base"], runs["new"], progress=Reporter())
        found = db.compare_kernels(runs["base"], runs["new"]) if second else db.kernels(runs["run"])
    except NoVerdict:
        if as_json:
            emit_json({**document, **({"same": 0} if second else {}), "kernels": []})
        raise
    if isinstance(found, KernelListing):
        emit_json(document | kernel_listing_document(found)) if as_json else _print_listing(found)
    else:
        emit_json(document | kernel_comparison_document(found)) if as_json else _print_comparison(found, everything)
    if not as_json and last.stack["device"] == XPU_SIM:
        say(f"They were built for a {last.stack['device_name']}, and their machine code never ran.")
    reasons = list(filter(None, (run.why_no_verdict() for run in runs.values())))
    for reason in reasons:
        warn(reason)
    return EXIT_NO_VERDICT if reasons and second else EXIT_OK


def _print_listing(found: KernelListing) -> None:
    table(statistics.listing_header(found), statistics.listing_rows(found))
    heading(statistics.listing_summary(found))


def _print_comparison(found: KernelComparison, everything: bool) -> None:
    say(f"{found.base.title} → {found.new.title}", bold=True)
    for name, values in run_changes(found.base, found.new).items():
        say(describe_change(name, *values), indent=2)
    shown = found.kernels if everything else statistics.foremost(found.kernels, MOST_KERNELS)
    if shown:
        say()
        table([title.lower() for title in statistics.KERNEL_HEADER], [statistics.row(pair) for pair in shown])
    if hidden := len(found.kernels) - len(shown):
        say(f"+{plural(hidden, 'more kernel')} (--all lists them)")
    heading(statistics.headline(found))
    for line in statistics.totals(found):
        say(line, indent=2)
