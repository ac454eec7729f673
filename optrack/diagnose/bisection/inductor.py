"""Drives PyTorch's CompilerBisector, with a fresh process and empty caches at each step."""

import re
from dataclasses import dataclass
from typing import ClassVar

from optrack.diagnose.bisection.ordered import first_new
from optrack.diagnose.bisection.probe import PASS, UNTESTABLE, Step
from optrack.diagnose.bisection.search import Search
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


def _guilty_call(search: Search, backend: str, subsystem: str) -> tuple[int, str] | None:
    whole = _step(search, backend, subsystem, _NO_LIMIT)
    calls = {int(number): text for number, text in _CALL.findall(search.probe.log_of(whole))}
    if not calls or whole.state in (PASS, UNTESTABLE):
        return None
    ends = search.differing(_step(search, backend, subsystem, -1), whole)
    left = first_new(-1, max(calls), lambda n: ends.side_of(_step(search, backend, subsystem, n)))
    return (left[0], calls.get(left[0], "")) if len(left) == 1 else None


@dataclass(frozen=True)
class Inductor:
    """PyTorch's backends, then the subsystems of the first that fails, then that subsystem's single calls."""

    question: ClassVar[Question] = "inductor"

    def find(self, search: Search) -> Finding:
        if not search.target.traits.opinfo:
            raise InputError("--inductor takes an OpInfo case.")
        failing = search.measure("as it is", search.target, is_end=True)
        if failing.state in (PASS, UNTESTABLE):
            return Finding(None, "The case does not fail, so no backend is to blame.")
        backends = _backends(search)
        # Each does what the one before it does, and more. The last is Inductor, which has just been seen to fail.
        *earlier, backend = backends
        for name in reversed(earlier):
            if (state := _step(search, name).state) == PASS:
                break
            backend = name if state == failing.state else backend
        culprit, sentence = (
            [f"backend={backend}"],
            f"{backend} is the first backend on which the case fails ({failing.state}).",
        )
        subsystem = next((name for name in backends[backend] if _step(search, backend, name, -1).state == PASS), None)
        if subsystem is None:
            return Finding(culprit, f"{sentence} No change to one of its subsystems makes it pass.")
        culprit.append(f"subsystem={subsystem}")
        countable = backends[backend][subsystem]
        sentence += f" It passes with {subsystem} {'off' if countable else 'changed'}."
        if countable and (call := _guilty_call(search, backend, subsystem)):
            culprit.append(
                f"{subsystem.removesuffix('es' if subsystem.endswith('sses') else 's')}={call[1] or call[0]}"
            )
            sentence += f" The failure starts with call {call[0]} of that subsystem" + (
                f": {call[1]}." if call[1] else "."
            )
        return Finding(culprit, sentence)
