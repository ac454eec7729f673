"""Lanes: runs of one suite that differ in a way that may or may not matter.

Two named stacks may be an upgrade, or both in use. Two folders may be one project that has moved, or two projects. So
a lane starts from what was accepted before it, and has expectations of its own from its first acceptance on.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from optrack.model.runs import Run

T = TypeVar("T")
#: The options of pytest and lit that leave tests out, and those that change only how they are run and reported.
_FILTER = re.compile(r"-[km]|--(deselect|lf|last-failed|sw|stepwise|filter|max-tests|run-shard|skip-from-file)")
_HARMLESS = re.compile(
    r"-[qvxsalrnj]|--(quiet|verbose|exitfirst|maxfail|tb|durations|colou?r|capture|show|no-header|no-summary|junit|xunit"
    r"|log-|full-trace|disable-warnings|numprocesses|dist|basetemp|succinct|time-tests|no-progress-bar|output|workers)"
)


def _options(args: Sequence[str]) -> list[str]:
    """Each with the values that follow it."""
    options: list[str] = []
    for word in args:
        if word.startswith("-") or not options:
            options.append(word)
        else:
            options[-1] += f" {word}"
    return sorted(options)


def filters_of(run: Run) -> tuple[str, ...]:
    return () if run.traits.args_make_suite else tuple(filter(_FILTER.match, _options(run.options.args)))


class Lane(NamedTuple):
    stack: str | None
    #: Only its name, since each host has the checkout somewhere else.
    folder: str
    #: Those that may change what a test does.
    arguments: tuple[str, ...]


def lane_of(run: Run) -> Lane:
    options, folder = run.options, PurePath(run.options.root or "")
    if run.traits.args_make_suite:
        folder, arguments = PurePath(options.path or "").parent, options.args
    else:
        arguments = tuple(each for each in _options(options.args) if not (_FILTER.match(each) or _HARMLESS.match(each)))
    # Jenkins numbers the workspaces of jobs that overlap.
    return Lane(options.stack_name, re.sub(r"@\d+$", "", folder.name), arguments)


def in_lane(acts: Sequence[T], run_of: Callable[[T], Run], today: Run) -> list[T]:
    """Those of today's lane, after those that it started from, which no stack does from one that runs beside it."""
    lanes = [lane_of(run_of(act)) for act in acts]
    lane, end, chosen = lane_of(today), len(acts), list[int]()
    while True:
        own = [n for n in range(end) if lanes[n] == lane]
        chosen, end = own + chosen, own[0] if own else end
        before = [n for n in range(end) if lane.stack in (None, lanes[n].stack) or not run_of(acts[n]).lane]
        if not before:
            return [acts[n] for n in chosen]
        nearest = max(before, key=lambda n: (lanes[n].folder == lane.folder, lanes[n].arguments == lane.arguments, n))
        lane, end = lanes[nearest], nearest + 1
