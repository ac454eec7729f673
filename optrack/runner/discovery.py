"""Asks a host which cases a selection holds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from optrack.model.cases import glob_matches
from optrack.model.errors import did_you_mean
from optrack.model.kernels import KERNEL_PREFIX
from optrack.model.launches import LAUNCH_PREFIX
from optrack.model.selection import Selection
from optrack.runner.host import Cache, Host, Unusable
from optrack.runner.process import Killed


@dataclass(frozen=True)
class Discovery:
    """The cases that a selection holds on the stack under test."""

    #: With each op under its real name.
    selection: Selection
    cases: list[str] = field(default_factory=list)
    #: There, but left out by the suite's own filter, so that they have not vanished.
    excluded: list[str] = field(default_factory=list)
    #: What was asked for and is not there.
    missing: list[str] = field(default_factory=list)
    #: The folder that a pytest suite's ids start from.
    root: str | None = None
    #: The entries of a user's set that hold no case, each with the reason.
    gaps: Mapping[str, str] = field(default_factory=dict)


def ask_for_list(host: Host, cache: Cache, request: str, **details: Any) -> dict[str, Any]:
    answer = host.ask(0, cache, {"do": request, **details})
    if answer.end != "reply":
        kind = Killed if "signal" in answer.fields else Unusable
        raise kind(f"The worker could not list its tests. {answer.trouble}")
    return answer.fields


def named_cases(host: Host, cache: Cache, selection: Selection) -> Discovery:
    listed = ask_for_list(host, cache, "collect", names=selection.patterns)
    cases, excluded, root = listed["cases"], listed["excluded"], listed.get("root")
    if not selection.patterns:
        # Only the tests under its path can vanish from the run.
        return Discovery(Selection(patterns=tuple(listed["scope"])), cases, excluded, root=root)
    known, patterns, chosen, missing = set(cases), [], [], []
    prefix = next((prefix for prefix in (KERNEL_PREFIX, LAUNCH_PREFIX) if f"{prefix}*" in listed["scope"]), None)
    lacking = f"There is no {prefix[:-1]}" if prefix else "The suite has no test"
    # As the host spells them, which is without their secrets.
    for name in listed["names"]:
        # A file, a class or a function stands for all its tests.
        forms = [name] if name in known else [name, f"{name}::*", f"{name}[*", f"{name}/*"]
        forms += [f"{name}@*"] if prefix and name not in known else []
        hits = [name] if name in known else [case for case in cases if any(glob_matches(f, case) for f in forms)]
        patterns += forms
        chosen += hits
        missing += [] if hits else [f"{lacking} {name!r}.{did_you_mean(name, cases[:5000])}"]
    return Discovery(Selection(patterns=tuple(patterns)), list(dict.fromkeys(chosen)), excluded, missing, root)
