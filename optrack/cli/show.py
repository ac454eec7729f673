"""`show` and `history`: what is stored of a run, or of a case."""

import click

from optrack import Database
from optrack.cli.out import (
    COLOURS,
    db_option,
    emit_json,
    heading,
    json_option,
    print_elements,
    print_repro,
    print_stack,
    say,
    table,
)
from optrack.model.repro import repro_commands
from optrack.model.results import Result
from optrack.model.runs import Run, describe_change, run_changes
from optrack.model.stack import describe_stack
from optrack.model.text import hex_digest, listing
from optrack.present import plots
from optrack.present.documents import details_document, run_document
from optrack.present.results import finding_documents, finding_lines, measure_facts, outcome_word, speed_of
from optrack.present.runs import pass_rates, percent, subject_of

#: A run of more cases than this lists only those that did not pass.
_SHORT_RUN = 50


def _print_run(db: Database, run: Run, listed: list[Result], everything: bool) -> None:
    say(f"{run.title}: {run.status}, {run.describe_counts()}", bold=True)
    say(f"{run.started}, {run.engine} engine, {run.variant.describe()}")
    for note in filter(None, [run.note, run.stopped, *run.warnings, run.options.coverage]):
        say(f"note: {note}", "yellow")
    print_stack(run.stack)
    say()
    by_suite = db.views.rates_by_suite(run)
    rates = [*by_suite.items(), *([("all", pass_rates(run.counts))] if len(by_suite) != 1 else [])]
    rows = [(suite, rate.passed, rate.total, *map(percent, rate[2:])) for suite, rate in rates]
    table(("suite", "passed", "total", "pass rate", "without xfail"), rows)
    shown = listed
    if not everything and len(listed) > _SHORT_RUN:
        shown = [result for result in listed if result.bad or result.flaky or result.outcome == "xpass"]
    if shown:
        say()
        pairs = zip(shown, db.views.rows(shown), strict=True)
        cells = [(row.case, row.outcome, f"{r.ms / 1000:.2f}", speed_of(r), row.summary) for r, row in pairs]
        table(("case", "outcome", "seconds", "speed", "detail"), cells)
    if len(shown) < len(listed):
        say(f"+{len(listed) - len(shown):,} that passed, were skipped or failed as expected (--all lists them)")
    if bad := next((result for result in listed if result.bad), None):
        say()
        print_repro(repro_commands(run, bad))


def _print_case(db: Database, run: Run, result: Result) -> None:
    say(f"{result.case} in {run.title}: {outcome_word(result)}", COLOURS.get(result.outcome), bold=True)
    detail = db.details(run, result)
    given, attempts = detail.inputs, detail.attempts
    facts = {
        "ran for": f"{result.ms / 1000:.2f} s",
        "attempts": len(attempts) > 1 and ", ".join(f"{role} {attempt.symptom}" for role, attempt in attempts),
        "inputs": given and given.description,
        "inputs hash": given and hex_digest(given.hash),
        "output hash": hex_digest(result.output_hash),
        "error": result.error_ratio is not None and f"{result.error_ratio:.3g} of the tolerance",
    }
    table(["", ""], [pair for pair in (*facts.items(), *measure_facts(result).items()) if pair[1]], indent=2)
    for title, text in (("Message", detail.message), ("Log", detail.log)):
        if text:
            heading(title)
            say(text.rstrip(), indent=2)
    if detail.elements:
        print_elements(detail.elements)
    say()
    print_repro(repro_commands(run, result))


@click.command()
@click.argument("run", default="latest")
@click.argument("case", required=False)
@click.option("--all", "everything", is_flag=True, help="List the passing cases of a long run too.")
@db_option
@json_option
def show_command(run: str, case: str | None, everything: bool, db: Database, as_json: bool) -> None:
    """Show RUN's stack, pass rates and results, or all that was recorded of one CASE."""
    shown = db.get_run(run)
    listed = db.results(shown, case)
    single = listed[0] if case and len(listed) == 1 else None
    if as_json:
        documents = db.views.result_documents(listed)
        if single:
            documents[0].update(details_document(shown, single, db.details(shown, single)))
        emit_json({"run": db.views.run_document(shown), "results": documents})
    elif single:
        _print_case(db, shown, single)
    else:
        _print_run(db, shown, listed, everything)


@click.command()
@click.argument("case")
@click.option("--bisect-steps", is_flag=True, help="Include the runs that bisections made.")
@db_option
@json_option
def history_command(case: str, bisect_steps: bool, db: Database, as_json: bool) -> None:
    """Show CASE in every run that has it, oldest first, with what changed from each run to the next."""
    case, entries = db.views.case_named(case), db.history(case, bisect_steps=bisect_steps)
    found = db.findings(case)
    if as_json:
        documents = db.views.result_documents([result for _, result in entries])
        pairs = zip(entries, documents, strict=True)
        history = [{"run": run_document(run), "result": r} for (run, _), r in pairs]
        emit_json({"case": case, "history": history, "findings": finding_documents(found)})
        return
    rows, said = [], db.views.rows([result for _, result in entries])
    measures = [measure_facts(result) for _, result in entries]
    titles = list(dict.fromkeys(title for each in measures for title in each))
    for n, (run, result) in enumerate(entries):
        if n:
            changes = run_changes(entries[n - 1][0], run)
            context = listing([describe_change(name, *values) for name, values in changes.items()], 3)
        else:
            context = f"{describe_stack(run.stack)}; {run.variant.describe()}"
        error = None if result.error_ratio is None else f"{result.error_ratio:.3g}"
        figures = map(measures[n].get, titles)
        rows.append((run.id, run.label, run.started[:10], said[n].outcome, error, *figures, said[n].summary, context))
    say(case, bold=True)
    table(("run", "label", "date", "outcome", "error/tol", *titles, "detail", "what changed"), rows)
    for past in db.views.pasts(case):
        heading(f"{plots.span_of(past)}, {subject_of(past.runs[-1])}")
        table(["", ""], plots.case_plots(past, past.of_case(case)), indent=2)
    for saved, line in zip(found, finding_lines(found), strict=True):
        say(f"{saved.created[:10]}, {saved.symptom} on {describe_stack(saved.stacks[0])}. {line}")
