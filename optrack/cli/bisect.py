from pathlib import Path
from typing import Any

import click

from optrack import Axis, Commits, Database, Inductor, Passes, Range, Stacks, Step, Toggles, Wheels
from optrack.cli.out import Messages, db_option, emit_json, json_option, print_diff, say
from optrack.cli.run_options import SuiteCommand, options_from, pace_options, target_options
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK, InputError
from optrack.model.variant import parse_assignment

_AXES = {
    **{"toggles": "--toggle", "git": "--git", "stack_list": "--stacks", "span": "--range"},
    **{"inductor": "--inductor", "passes": "--passes", "wheels": "--wheels"},
}
_GIT_OPTIONS = ("good", "bad", "build", "patches")


def _axis(given: dict[str, Any]) -> Axis:
    if sum(bool(given[name]) for name in _AXES) != 1:
        raise InputError(f"Choose one of {', '.join(_AXES.values())}.")
    if given["git"]:
        if not given["good"] or not given["bad"]:
            raise InputError("--git needs --good and --bad.")
        return Commits(given["git"], *(given[name] for name in _GIT_OPTIONS))
    if given["build"] or given["patches"]:
        raise InputError("--build and --patch go with --git.")
    if given["wheels"]:
        return Wheels(given["wheels"], given["good"], given["bad"])
    if given["good"] or given["bad"]:
        raise InputError("--good and --bad go with --git or --wheels.")
    if given["span"]:
        assignment, low, high = given["span"]
        return Range(*parse_assignment(assignment, "--range"), low, high)
    if given["stack_list"]:
        return Stacks([name.strip() for name in given["stack_list"].split(",")])
    return Toggles(given["toggles"]) if given["toggles"] else Passes() if given["passes"] else Inductor()


@click.command(cls=SuiteCommand)
@click.argument("case")
@click.option("--toggle", "toggles", metavar="K=V", multiple=True, help="K=V, K=@unset, config.NAME=V or 'IGC_*'.")
@click.option("--git", metavar="DIR", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--good", metavar="REV", help="With --git or --wheels: one end.")
@click.option("--bad", metavar="REV", help="With --git or --wheels: the other end.")
@click.option("--build", metavar="CMD", help="With --git: a shell command, run in DIR at each step.")
@click.option(
    "--patch",
    "patches",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="With --git: apply this at each step.",
)
@click.option(
    "--wheels",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="Builds that exist already. None is installed.",
)
@click.option("--stacks", "stack_list", metavar="NAME,NAME,...", help="Named stacks, oldest first.")
@click.option("--range", "span", type=(str, int, int), metavar="K=TEMPLATE LOW HIGH", help="An integer, at {n}.")
@click.option("--inductor", is_flag=True, help="PyTorch's backends, subsystems and lowerings.")
@click.option("--passes", is_flag=True, help="The LLVM and MLIR passes of the Triton under test.")
@click.option("--measure", metavar="NAME", help="Follow a number, such as latency_ms or code_bytes, or bits.")
@target_options
@pace_options
@db_option
@json_option
def bisect_command(case: str, measure: str | None, db: Database, as_json: bool, **flags: Any) -> int:
    """Find the toggle, commit, stack or pass that breaks, slows or fixes CASE. The same command again resumes."""
    axis = _axis({name: flags.pop(name) for name in (*_AXES, *_GIT_OPTIONS)})
    options = options_from({**flags, "cases": [case]})

    def on_step(step: Step) -> None:
        say(step.describe(measure), err=True)

    finding = db.bisect(axis, options, measure=measure, progress=Messages(quiet=True), on_step=on_step)
    if as_json:
        steps = [vars(step) for step in finding.steps]
        said = {
            name: getattr(finding, name) for name in ("culprit", "sentence", "workaround", "diff", "measure", "also")
        }
        emit_json({**said, "steps": steps})
    else:
        say(finding.sentence, "yellow" if finding.culprit is None else None, bold=True)
        print_diff(f"LLVM IR across {finding.culprit}", finding.diff.splitlines(), "--json")
    return EXIT_NO_VERDICT if finding.culprit is None else EXIT_OK
