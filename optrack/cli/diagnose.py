"""`diagnose`, `bundle` and `reduce`, which take a failure to something that can be sent on."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from optrack import Database, Diagnosis, InputError
from optrack.cli.out import Messages, db_option, emit_json, heading, json_option, say
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK
from optrack.model.text import plural
from optrack.present.results import finding_documents, finding_lines

tickets_option = click.option("--tickets", metavar="DIR", type=Path, help="Where tickets go [optrack-tickets].")
_measure_option = click.option("--measure", metavar="NAME", help="For a case that passes: which number, or bits.")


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
@_measure_option
@tickets_option
@db_option
@json_option
def diagnose_command(
    cases: tuple[str, ...],
    base: str | None,
    run: str,
    budget: str | None,
    measure: str | None,
    tickets: Path | None,
    db: Database,
    as_json: bool,
) -> int:
    """Find the launch, the side and the pass, and write a ticket, for CASES or for each cluster of new failures.

    A case may also be slower or bigger, or have drifted. If nothing fails, it takes the worst of each of those.
    """
    reviews = [db.compare(base, run)]
    diagnoses = db.diagnose(reviews, cases, tickets=tickets, budget=budget, measure=measure, progress=Messages())
    if as_json:
        emit_json({"diagnoses": list(map(diagnosis_document, diagnoses))})
    else:
        print_diagnoses(diagnoses)
    if not diagnoses:
        say(
            "There is no new failure to diagnose, and nothing without a ticket is slower, bigger or drifted.",
            err=as_json,
        )
    return EXIT_OK if diagnoses else EXIT_NO_VERDICT


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="[RUN] CASE")
@click.option("-o", "--output", "folder", required=True, metavar="DIR", type=Path, help="A new or empty folder.")
@click.option("--good", metavar="RUN", help="The good side. Default: the last run in which the case passed.")
@_measure_option
@db_option
@json_option
def bundle_command(
    names: tuple[str, ...], folder: Path, good: str | None, measure: str | None, db: Database, as_json: bool
) -> None:
    """Write a ticket, the IR of both sides and a reproducer for a CASE that fails or is worse in RUN.

    RUN is by default the last check.
    """
    *runs, case = names
    if runs[1:]:
        raise InputError("Name a case, or one run and a case. The good run goes after --good.")
    made = db.bundle(
        runs[0] if runs else db.last_check(case), case, folder, good=good, measure=measure, progress=Messages()
    )
    if as_json:
        emit_json({**vars(made), "folder": str(folder), "good": made.good and made.good.id})
    else:
        say(f"Wrote {plural(len(made.files), 'file')} to {folder}; start with ticket.md.", bold=True)
        say(made.sentence, None if made.reproduced else "yellow")


@click.command()
@click.argument("run")
@click.argument("case")
@click.option("-o", "--output", "folder", required=True, metavar="DIR", type=Path, help="A new or empty folder.")
@click.option("--budget", metavar="10m", default="10m", help="Stop after this time, with the best result so far.")
@click.option("--good", metavar="RUN", help="The good side. Default: the nearest run in which the case passed.")
@click.option("--good-tool", metavar="PATH", help="An ocloc or ptxas with which the result must still work.")
@click.option("--good-device", metavar="DEVICE", help="For wrong values: a device on which the result must pass.")
@click.option("--tool", metavar="PATH", help="The ocloc or ptxas that fails. Default: the run's.")
@click.option("--arch", metavar="ARCH", help="The architecture to build for. Default: the run's.")
@click.option("--python", metavar="PATH", help="The Python whose Triton made the kernel. Default: the run's.")
@click.option("--llir", metavar="FILE", help="The kernel's LLVM IR, if it is neither stored nor beside the module.")
@click.option("--llvm-reduce", metavar="PATH", help="Default: the oldest on PATH that reads the IR.")
@db_option
@json_option
def reduce_command(run: str, case: str, folder: Path, db: Database, as_json: bool, **flags: Any) -> int:
    """Shrink a CASE that failed in RUN: a kernel that does not build, or a launch that gives wrong values."""
    made = db.reduce(run, case, folder, progress=Messages(), **flags)
    if as_json:
        emit_json({**vars(made), "folder": str(folder)})
    else:
        say(made.sentence, bold=True)
        say(made.error, indent=2)
        say(f"Wrote {plural(len(made.files), 'file')} to {folder}; {made.script} shows the failure.")
    return EXIT_NO_VERDICT if made.stopped == "interrupted" else EXIT_OK
