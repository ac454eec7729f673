"""Drives PyTorch's CompilerBisector, with a fresh process and empty caches at each step."""

import re
from dataclasses import dataclass
from typing import ClassVar

from optrack.diagnose.bisection.line import changes
from optrack.diagnose.bisection.search import Ends, Search
from optrack.diagnose.bisection.step import PASS, UNTESTABLE, Step
from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.findings import Finding, Question
from optrack.model.variant import Variant
from optrack.runner.host import Cache
from optrack.runner.planning import open_hosts

_NO_LIMIT = 10**9
_CALL = re.compile(r"^CompilerBisector call (\d+): (.*)$", re.MULTILINE)


def _backends(search: Search) -> dict[str, dict[str, bool]]:
    with open_hosts(search.request) as hosts:
        answer = hosts[0].ask(0, Cache("subsystems"), {"do": "subsystems"})
    if answer.end != "reply":
        raise InputError(f"This torch has no usable CompilerBisector. {answer.trouble}")
    return dict(answer.fields["backends"])


def _step(search: Search, backend: str, subsystem: str | None = None, last_call: int | None = None) -> Step:
    """The subsystem's calls after `last_call` are turned off; -1 turns it off whole."""
    limit = None if last_call is None else str(last_call)
    env = {"TORCH_BISECT_BACKEND": backend, "TORCH_BISECT_SUBSYSTEM": subsystem, "TORCH_BISECT_MAX": limit}
    extent = {None: "", -1: " off", _NO_LIMIT: " on"}.get(last_call, f" up to call {last_call}")
    return search.measure(
        f"{backend}{f' with {subsystem}' if subsystem else ''}{extent}", search.target.under(Variant(env))
    )


def _is_gone(search: Search, step: Step, failing: Step) -> bool:
    """Whether the case passes here, or has a better number or other bits."""
    gauge = search.gauge
    return step.state == PASS and search.differ(step, failing) and gauge.worsening(step, failing) >= 0


def _guilty_call(search: Search, backend: str, subsystem: str) -> tuple[int, str] | None:
    off, whole = _step(search, backend, subsystem, -1), _step(search, backend, subsystem, _NO_LIMIT)
    calls = {int(number): text for number, text in _CALL.findall(search.probe.log_of(whole))}
    if not calls or not search.gauge.shows(whole) or not _is_gone(search, off, whole):
        return None
    last = max(calls)
    found = changes(
        search.differing(off, whole), -1, last, lambda n: whole if n == last else _step(search, backend, subsystem, n)
    )
    return (call := found[0].among[0], calls.get(call, "")) if found and len(found[0].among) == 1 else None


@dataclass(frozen=True)
class Inductor:
    """PyTorch's backends, then the subsystems of the first that fails, then that subsystem's single calls."""

    question: ClassVar[Question] = "inductor"

    def find(self, search: Search) -> Finding:
        if not (search.target.traits.opinfo or search.target.traits.yields_cases):
            raise InputError("--inductor takes an OpInfo case, a script or one of a script's graphs.")
        failing = search.measure("as it is", search.target, is_end=True)
        if not (gauge := search.gauge).shows(failing):
            why = f"cannot be tested ({failing.note})" if failing.state == UNTESTABLE else "does not fail"
            return Finding(None, f"The case {why}, so no backend is to blame.")
        backends = _backends(search)
        # Each does what the one before it does, and more. The last is Inductor, which has just been seen to fail.
        *earlier, backend = backends
        # Only Inductor has a graph to check, and the backend before it is what the graph is held against.
        for name in reversed([] if any(Case(each).is_graph for each in search.request.selection.patterns) else earlier):
            if _is_gone(search, step := _step(search, name), failing):
                break
            backend = name if step.state == failing.state and not search.differ(step, failing) else backend
        does = "has" if gauge.measure else "fails"
        shown = f"{gauge.measure} of {gauge.describe(failing)}" if gauge.measure else f"({failing.state})"
        culprit, sentence = [f"backend={backend}"], f"{backend} is the first backend on which the case {does} {shown}."
        for subsystem in backends[backend]:
            off = _step(search, backend, subsystem, -1)
            if _is_gone(search, off, failing) and (seen := Ends(search, failing, off).confirmed(failing, off)):
                break
        else:
            if gauge.measure:
                return Finding(None, f"{sentence} No change to one of its subsystems moves that for the better.")
            return Finding(culprit, f"{sentence} No change to one of its subsystems makes it pass.")
        culprit.append(f"subsystem={subsystem}")
        countable = backends[backend][subsystem]
        fate = f"changes ({seen.change})" if gauge.measure else "passes"
        sentence += f" It {fate} with {subsystem} {'off' if countable else 'changed'}."
        if countable and (call := _guilty_call(search, backend, subsystem)):
            culprit.append(
                f"{subsystem.removesuffix('es' if subsystem.endswith('sses') else 's')}={call[1] or call[0]}"
            )
            sentence += (
                f" The {'change' if gauge.measure else 'failure'} starts with call {call[0]} of that subsystem"
                + (f": {call[1]}." if call[1] else ".")
            )
        return Finding(culprit, sentence)
