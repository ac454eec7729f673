from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from optrack import Database, Diagnosis
from optrack.cli.common import db_option, json_option
from optrack.cli.out import Messages, emit_json, heading, say
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK
from optrack.present.findings import finding_documents, finding_lines

tickets_option = click.option("--tickets", metavar="DIR", type=Path, help="Where tickets go [optrack-tickets].")


def diagnosis_document(diagnosis: Diagnosis) -> dict[str, Any]:
    ticket = diagnosis.ticket and str(diagnosis.ticket)
    return {**vars(diagnosis), "findings": finding_documents(diagnosis.findings), "ticket": ticket}


def print_diagnoses(diagnoses: Sequence[Diagnosis]) -> None:
    for diagnosis in diagnoses:
        heading(f"Diagnosis of {diagnosis.case}")
        for line in finding_lines(diagnosis.findings):
            say(line)
        for line in diagnosis.unanswered:
            say(line, "yellow")
        if diagnosis.ticket:
            say(f"Ticket: {diagnosis.ticket}", bold=True)


@click.command()
@click.argument("cases", nargs=-1)
@click.option("--base", metavar="RUN", help="Default: the run's baseline.")
@click.option("--run", metavar="RUN", default="latest", help="The run that fails [latest].")
@click.option("--budget", metavar="30m", help="The time for all of them together [30m].")
@tickets_option
@db_option
@json_option
def diagnose_command(
    cases: tuple[str, ...],
    base: str | None,
    run: str,
    budget: str | None,
    tickets: Path | None,
    db: Database,
    as_json: bool,
) -> int:
    """Find the launch, the side and the pass, and write a ticket, for CASES or for each cluster of new failures."""
    diagnoses = db.diagnose([db.compare(base, run)], cases, tickets=tickets, budget=budget, progress=Messages())
    if as_json:
        emit_json({"diagnoses": list(map(diagnosis_document, diagnoses))})
    else:
        print_diagnoses(diagnoses)
    if not diagnoses:
        say("There is no new failure to diagnose.", err=as_json)
    return EXIT_OK if diagnoses else EXIT_NO_VERDICT
