import click

from optrack import Database, InputError
from optrack.cli.out import db_option, emit_json, json_option, print_diff, print_elements, say, say_command, table
from optrack.kernels.hashing import STAGES
from optrack.model.repro import command_line
from optrack.model.runs import run_changes
from optrack.present import elements, losses
from optrack.present.documents import run_document
from optrack.present.results import finding_documents, finding_lines, outcome_word


@click.command()
@click.argument("names", nargs=-1, required=True, metavar="[BASE NEW] CASE")
@click.option("--stage", type=click.Choice(STAGES), help="Show this stage's diff instead of the first that differs.")
@click.option("--full", is_flag=True, help="Show all of a long diff or list.")
@click.option("--cross", is_flag=True, help="Find the wrong launch, and try each side with the other's compiler.")
@click.option("--second-opinion", is_flag=True, help="Replay the wrong launch's SPIR-V on an OpenCL CPU device.")
@db_option
@json_option
def explain_command(
    names: tuple[str, ...],
    stage: str | None,
    full: bool,
    cross: bool,
    second_opinion: bool,
    db: Database,
    as_json: bool,
) -> None:
    """Say where CASE first differs between two runs, and how it is wrong. Default: the last check and its baseline."""
    *runs, case = names
    if len(runs) not in (0, 2):
        raise InputError("Name a case, or two runs and a case.")
    base, new = (runs[0], db.get_run(runs[1])) if runs else (None, db.last_check(case))
    found = db.explain(base, new, case, stage=stage, cross=cross, second_opinion=second_opinion)
    base_run, new_run = found.base, found.new
    record, attribution = found.elements, found.attribution
    if as_json:
        document = {
            "base": run_document(base_run),
            "new": run_document(new_run),
            "changed": run_changes(base_run, new_run),
            "case": found.case,
            "before": found.before.outcome,
            "after": found.after.outcome,
            "first_diff": found.first_diff,
            "sentence": found.sentence,
            "attribution": attribution and attribution.sentence,
            "passing": found.passing,
            "passing_that_differ": found.passing_that_differ,
            "diff": found.diff,
            "spirv_validation": found.validation,
            "elements": record,
            "pattern": elements.describe(record) if record else None,
            "float64": elements.blame(record) if record else None,
            "findings": finding_documents(found.findings),
            "unanswered": found.unanswered,
            "first_wrong": found.first_wrong,
            "time_lost": losses.documents(found.losses),
        }
        emit_json(document)
        return
    outcomes = f"{outcome_word(found.before)} in {base_run.title} → {outcome_word(found.after)} in {new_run.title}"
    say(f"{found.case}: {outcomes}", bold=True)
    say("\n".join(filter(None, [found.sentence, found.reach, attribution.sentence if attribution else None])))
    if attribution and attribution.next_run:
        say_command("settle:", attribution.next_run)
    for line in finding_lines(found.findings):
        say(line)
    for line in found.unanswered:
        say(line, "yellow")
    crossed = cross or any(saved.question == "layer" for saved in found.findings)
    if found.after.bad and base_run.options.record and not crossed:
        say_command(
            "find the launch:",
            command_line(["optrack", "explain", str(base_run.id), str(new_run.id), found.case, "--cross"]),
        )
    if found.first_wrong:
        say(found.first_wrong)
    if found.losses:
        say(losses.headline(found.losses), bold=True)
    if slowed := losses.rows(found.losses, full):
        table([title.lower() for title in losses.HEADER], slowed)
    for kernel, word in found.validation.items():
        say(f"spirv-val on {kernel}: {word}")
    if record:
        print_elements(record)
    for finding in (saved.finding for saved in found.findings):
        print_diff(f"LLVM IR across {finding.culprit}", finding.diff.splitlines(), None if full else "--full")
    if found.diff and not (stage or full) and any(saved.question == "dumps" for saved in found.findings):
        say(f"The diff of the {found.first_diff} has {len(found.diff):,} lines, which --full shows.")
        return
    print_diff(f"Diff of {stage or found.first_diff}", found.diff, None if full else "--full")
    if stage and not found.diff:
        say(f"No recorded kernel differs at {stage}.")
