from typing import Any

import click

from optrack.cli.common import db_option, json_option, reading
from optrack.cli.out import COLOURS, emit_json, heading, say, table
from optrack.cli.review_text import print_repro
from optrack.compare.history import stored_cases
from optrack.compare.rates import pass_rates, percent
from optrack.model.errors import InputError
from optrack.model.repro import repro_commands
from optrack.model.results import Result
from optrack.model.runs import Run
from optrack.model.stack import Stack
from optrack.model.text import hex_digest
from optrack.present import elements
from optrack.present.documents import rated_run_document, result_documents
from optrack.present.review import outcome_word, summarise
from optrack.store import interned, results, runs
from optrack.store.database import Db

#: A run of more cases than this lists only those that did not pass.
_SHORT_RUN = 50


def print_stack(stack: Stack) -> None:
    table(["", ""], [(name, value) for name, value in stack.items() if value], indent=2)


def print_elements(record: elements.Elements) -> None:
    heading("; ".join(elements.describe(record)))
    say("\n".join([*elements.examples(record), "", *elements.draw(record)]), indent=2)
    if blame := elements.blame(record):
        say(blame, indent=2)


def _print_run(db: Db, run: Run, listed: list[Result], everything: bool) -> None:
    say(f"{run.title}: {run.status}, {run.describe_counts()}", bold=True)
    say(f"{run.started}, {run.engine} engine, {run.variant.describe()}")
    for note in filter(None, [run.stopped, *run.warnings, run.options.get("coverage")]):
        say(f"note: {note}", "yellow")
    print_stack(run.stack)
    say()
    by_suite = runs.counts_by_suite(db, run.id)
    suites = [*by_suite.items(), *([("all", run.counts)] if len(by_suite) != 1 else [])]
    rates = [(suite, pass_rates(counts)) for suite, counts in suites]
    rows = [(suite, rate.passed, rate.total, *map(percent, rate[2:])) for suite, rate in rates]
    table(("suite", "passed", "total", "pass rate", "without xfail"), rows)
    shown = listed
    if not everything and len(listed) > _SHORT_RUN:
        shown = [result for result in listed if result.bad or result.flaky or result.outcome == "xpass"]
    if shown:
        say()
        cells = [(r.case, outcome_word(r), f"{r.ms / 1000:.2f}", summarise(db, r)) for r in shown]
        table(("case", "outcome", "seconds", "detail"), cells)
    if len(shown) < len(listed):
        say(f"+{len(listed) - len(shown):,} that passed, were skipped or failed as expected (--all lists them)")
    if bad := next((result for result in listed if result.bad), None):
        say()
        print_repro(run, bad.case, bad.sample, indent=0)


def _print_case(db: Db, run: Run, result: Result) -> None:
    say(f"{result.case} in {run.title}: {outcome_word(result)}", COLOURS.get(result.outcome), bold=True)
    detail, given = interned.detail(db, result), interned.inputs(db, [result.inputs_id]).get(result.inputs_id)
    attempts = results.attempts(db, run.id, result.case)
    facts = {
        "time": f"{result.ms / 1000:.2f} s",
        "attempts": len(attempts) > 1 and ", ".join(f"{role} {attempt.symptom}" for role, attempt in attempts),
        "inputs": given and given.description,
        "inputs hash": given and hex_digest(given.hash),
        "output hash": hex_digest(result.output_hash),
        "error": result.error_ratio is not None and f"{result.error_ratio:.3g} of the tolerance",
    }
    table(["", ""], [(name, value) for name, value in facts.items() if value], indent=2)
    for title, text in (("Message", detail.message), ("Log", interned.log(db, result))):
        if text:
            heading(title)
            say(text.rstrip(), indent=2)
    if detail.elements:
        print_elements(detail.elements)
    say()
    print_repro(run, result.case, result.sample, indent=0)


def _evidence(db: Db, run: Run, result: Result) -> dict[str, Any]:
    _, artifacts = interned.kernel_sets(db, [result.kernels_id]).get(result.kernels_id, (0, []))
    return {
        "log": interned.log(db, result),
        "elements": interned.detail(db, result).elements,
        "kernels": [{"kernel": a.kernel, "stage": a.stage, "hash": hex_digest(a.hash)} for a in artifacts],
        "repro": repro_commands(run, result),
    }


@click.command()
@click.argument("run", default="latest")
@click.argument("case", required=False)
@click.option("--all", "everything", is_flag=True, help="List the passing cases of a long run too.")
@db_option
@json_option
def show_command(run: str, case: str | None, everything: bool, db: str | None, as_json: bool) -> None:
    """Show RUN's stack, pass rates and results, or all that was recorded of one CASE."""
    database = reading(db)
    shown = runs.resolve(database, run)
    if case is None:
        listed = results.of_run(database, shown.id)
    elif not (listed := results.of_cases(database, shown.id, stored_cases(database, case))):
        raise InputError(f"{case} has no result in {shown.title}; `optrack history` lists the runs that have it.")
    single = listed[0] if case and len(listed) == 1 else None
    if as_json:
        documents = result_documents(database, listed)
        if single:
            documents[0].update(_evidence(database, shown, single))
        emit_json({"run": rated_run_document(database, shown), "results": documents})
    elif single:
        _print_case(database, shown, single)
    else:
        _print_run(database, shown, listed, everything)
