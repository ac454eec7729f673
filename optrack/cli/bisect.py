from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import click

from optrack.cli.common import db_option, json_option
from optrack.cli.out import emit_json, say
from optrack.cli.progress import Reporter
from optrack.cli.run_options import SuiteCommand, pace_options, target_options
from optrack.config import settings
from optrack.model.errors import EXIT_NO_VERDICT, EXIT_OK, InputError, NoVerdict
from optrack.model.text import plural
from optrack.model.variant import parse_assignment
from optrack.runner.target import Target
from optrack.store.database import check_writable
from optrack.workflows.bisection.commits import History, bisect_commits
from optrack.workflows.bisection.inductor import bisect_inductor
from optrack.workflows.bisection.ordered import bisect_range, bisect_stacks
from optrack.workflows.bisection.steps import Finding, Search, Step
from optrack.workflows.bisection.toggles import bisect_toggles
from optrack.workflows.requests import named_stack, on_stack, requests_from, toggle

_AXES = {"toggles": "--toggle", "git": "--git", "stack_list": "--stacks", "span": "--range", "inductor": "--inductor"}
_GIT_OPTIONS = ("good", "bad", "build", "patches")


def _axis(given: dict[str, Any], target: Target, options: dict[str, Any]) -> Callable[[Search], Finding]:
    if sum(bool(given[name]) for name in _AXES) != 1:
        raise InputError(f"Choose one of {', '.join(_AXES.values())}.")
    if given["git"]:
        if not given["good"] or not given["bad"] or options["scheduler"]:
            raise InputError("--git needs --good and --bad, and builds on this host, so it cannot take --scheduler.")
        history = History(given["git"], *(given[name] for name in _GIT_OPTIONS))
        return partial(bisect_commits, history=history)
    if any(given[name] for name in _GIT_OPTIONS):
        raise InputError("--good, --bad, --build and --patch go with --git.")
    if given["toggles"]:
        assignments = [parse_assignment(text, "--toggle") for text in dict.fromkeys(given["toggles"])]
        if len(dict(assignments)) < len(assignments):
            raise InputError("--toggle gives one name two values; compare values with `optrack run --matrix`.")
        return partial(bisect_toggles, toggles={"=".join(pair): toggle(*pair) for pair in assignments})
    if given["stack_list"]:
        names, configured = [name.strip() for name in given["stack_list"].split(",")], settings.load()
        if len(names) < 2 or len(set(names)) < len(names):
            raise InputError("--stacks takes two or more different names, oldest first.")
        stacks = [(name, on_stack(target, named_stack(name, configured), options, configured)) for name in names]
        return partial(bisect_stacks, stacks=stacks)
    if given["span"]:
        assignment, low, high = given["span"]
        name, template = parse_assignment(assignment, "--range")
        if "{n}" not in template or low >= high:
            raise InputError("--range takes K=TEMPLATE with {n} in the template, then LOW and a greater HIGH.")
        return partial(
            bisect_range, toggle_at=lambda n: toggle(name, template.replace("{n}", str(n))), low=low, high=high
        )
    return bisect_inductor


def _print_step(step: Step) -> None:
    rate = f"{step.bad_attempts} of {step.attempts}" if step.bad_attempts else plural(step.attempts, "attempt")
    facts = [rate, f"run {step.run}"] if step.run else []
    say(f"{step.name}: {step.state} ({', '.join(filter(None, [*facts, step.note]))})", err=True)


@click.command(cls=SuiteCommand)
@click.argument("case")
@click.option("--toggle", "toggles", metavar="K=V", multiple=True, help="A suspect: K=V, K=@unset or config.NAME=V.")
@click.option("--git", metavar="DIR", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--good", metavar="REV", help="With --git: one end.")
@click.option("--bad", metavar="REV", help="With --git: the other end.")
@click.option("--build", metavar="CMD", help="With --git: a shell command, run in DIR at each step.")
@click.option(
    "--patch",
    "patches",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help="With --git: apply this at each step.",
)
@click.option("--stacks", "stack_list", metavar="NAME,NAME,...", help="Named stacks, oldest first.")
@click.option("--range", "span", type=(str, int, int), metavar="K=TEMPLATE LOW HIGH", help="An integer, at {n}.")
@click.option("--inductor", is_flag=True, help="PyTorch's backends, subsystems and lowerings.")
@target_options
@pace_options
@db_option
@json_option
def bisect_command(case: str, db: str | None, as_json: bool, **options: Any) -> int:
    """Find the toggle, commit, stack or pass that breaks or fixes CASE. The same command again resumes."""
    given = {name: options.pop(name) for name in (*_AXES, *_GIT_OPTIONS)}
    request, *others = requests_from({**options, "cases": [case]}, settings.load())
    if others:
        raise InputError("A bisection starts from one variant on one stack; choose them with --variant and --on.")
    find, path = _axis(given, request.target, options), settings.database_path(db)
    check_writable(path)
    search = Search(path, request, options["repeat"], repr(given), Reporter(quiet=True), _print_step)
    try:
        finding = search.conclude(find)
    except (KeyboardInterrupt, NoVerdict) as stop:
        finding = Finding(None, f"{str(stop) or 'Interrupted.'} The same command again resumes the search.")
    if as_json:
        steps = [vars(step) for step in search.steps.values()]
        emit_json({"culprit": finding.culprit, "sentence": finding.sentence, "steps": steps})
    else:
        say(finding.sentence, "yellow" if finding.culprit is None else None, bold=True)
    return EXIT_NO_VERDICT if finding.culprit is None else EXIT_OK
