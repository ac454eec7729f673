"""Lanes: runs of one suite that differ in a way that may or may not matter.

Two named stacks may be an upgrade, or both in use. Two folders may be one project that has moved, or two projects. So
a lane starts from what was accepted before it, and has expectations of its own from its first acceptance on.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import NamedTuple, TypeVar

from optrack.model.runs import Run, folder_name

T = TypeVar("T")
#: The options of pytest and lit that leave tests out, and those that change only how they are run and reported.
_FILTER = re.compile(
    r"-[km]|--(deselect|lf|last-failed|sw|stepwise|filter(-out)?|max-tests|run-shard|skip-from-file)([ =]|$)"
)
_HARMLESS = re.compile(
    r"-[qvxsalrnj]|--(quiet|verbose|exitfirst|maxfail|tb|durations(-min)?|colou?r|capture|showlocals|no-header|no-summary"
    r"|(show|junit|xunit|log)-[\w-]+|junitxml|full-trace|disable-warnings|numprocesses|dist|basetemp|succinct|time-tests"
    r"|no-progress-bar|output|workers)([ =]|$)"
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
    folder: str
    #: Those that may change what a test does.
    arguments: tuple[str, ...]


def lane_of(run: Run) -> Lane:
    args = () if run.traits.args_make_suite else _options(run.options.args)
    arguments = tuple(each for each in args if not (_FILTER.match(each) or _HARMLESS.match(each)))
    return Lane(run.options.stack_name, folder_name(PurePath(run.options.root or "")), arguments)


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
