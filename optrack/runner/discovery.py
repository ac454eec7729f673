"""Asks a worker which cases a selection holds."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from optrack.model.cases import DEFAULT_DTYPES, OpCase, glob_matches, is_glob
from optrack.model.errors import InputError, did_you_mean
from optrack.model.kernels import KERNEL_PREFIX
from optrack.model.launches import LAUNCH_PREFIX
from optrack.model.pasted import resolve_op
from optrack.model.selection import Selection, Selector
from optrack.runner.host import Cache, Host, Unusable
from optrack.runner.process import Killed
from optrack.runner.smoke import SMOKE

Catalog = Mapping[str, Sequence[str]]
_TESTS_PER_COUNTER = 10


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


def _ask(host: Host, cache: Cache, request: str, **details: Any) -> dict[str, Any]:
    answer = host.ask(0, cache, {"do": request, **details})
    if answer.end != "reply":
        kind = Killed if "signal" in answer.fields else Unusable
        raise kind(f"The worker could not list its tests. {answer.trouble}")
    return answer.fields


def _tests(selector: Selector, catalog: Catalog) -> Iterator[tuple[str, str]]:
    ops = [op for op in catalog if glob_matches(selector.op, op)] if is_glob(selector.op) else [selector.op]
    return ((op, dtype) for op in ops for dtype in selector.dtypes or DEFAULT_DTYPES if dtype in catalog.get(op, ()))


def _count_samples(host: Host, cache: Cache, needed: dict[tuple[str, str], int | None]) -> dict[tuple[str, str], int]:
    tests = list(needed)
    slots = min(host.slots, 1 + len(tests) // _TESTS_PER_COUNTER)

    def count(slot: int) -> dict[tuple[str, str], int]:
        counts = {}
        for op, dtype in tests[slot::slots]:
            answer = host.ask(slot, cache, {"do": "count", "op": op, "dtype": dtype, "most": needed[op, dtype]})
            # After a crash, the last note counts the sample that was being made.
            counts[op, dtype] = answer.fields.get("count", 1)
        return counts

    pool = ThreadPoolExecutor(slots)
    try:
        return {test: number for counts in pool.map(count, range(slots)) for test, number in counts.items()}
    finally:
        # After Ctrl-C, the threads end when the host closes.
        pool.shutdown(wait=False)


def _why_missing(selector: Selector, catalog: Catalog, counts: Mapping[tuple[str, str], int]) -> str | None:
    ops = [op for op in catalog if glob_matches(selector.op, op)]
    if not ops:
        return f"This torch has no op {selector.op!r}.{did_you_mean(selector.op.strip('*'), catalog)}"
    tests = list(_tests(selector, catalog))
    if not tests:
        dtypes = sorted({dtype for op in ops for dtype in catalog[op]})
        wanted = ", ".join(selector.dtypes or DEFAULT_DTYPES)
        return f"{selector.op} has no test in {wanted} on this device; it has {', '.join(dtypes) or 'none'}."
    most = max(counts[test] for test in tests)
    # A range may run past the end where it spans tests of different lengths.
    beyond = [high for low, high in selector.samples if low >= most or (high >= most and len(tests) == 1)]
    if beyond:
        name = ":".join(tests[0]) if len(tests) == 1 else selector.op
        return f"{name} has no sample {beyond[0]}; " + (f"its samples are 0-{most - 1}." if most else "it has none.")
    return None


def _is_owed(entry: Selector, resolved: Selector, selection: Selection, catalog: Catalog) -> bool:
    """The smoke set has to serve every torch. A selection with no name is a set that --dtype or --sample filter."""
    if selection.name:
        return selection.selectors != SMOKE
    is_unknown = not any(glob_matches(resolved.op, op) for op in catalog)
    return is_unknown and all(entry.op != built_in.op for built_in in SMOKE)


def _discover_opinfo(host: Host, cache: Cache, selection: Selection) -> Discovery:
    catalog: Catalog = _ask(host, cache, "catalog")["ops"]
    selectors = [replace(s, op=resolve_op(s.op, catalog) or s.op) for s in selection.selectors]
    needed: dict[tuple[str, str], int | None] = {}
    for selector in selectors:
        most = max(high for _, high in selector.samples) + 1 if selector.samples else None
        for test in _tests(selector, catalog):
            earlier = needed.get(test, 0)
            needed[test] = None if most is None or earlier is None else max(most, earlier)
    counts = _count_samples(host, cache, needed)
    cases = (
        str(OpCase(*test, sample))
        for selector in selectors
        for test in _tests(selector, catalog)
        for sample in range(counts[test])
        if selector.wants_sample(sample)
    )
    missing, gaps = [], {}
    for entry, selector in zip(selection.selectors, selectors, strict=True):
        if reason := _why_missing(selector, catalog, counts):
            missing.append(reason)
            most = max((counts[test] for test in _tests(selector, catalog)), default=0)
            if not any(map(selector.wants_sample, range(most))) and _is_owed(entry, selector, selection, catalog):
                gaps[str(entry)] = reason
    found = replace(selection, selectors=tuple(selectors))
    return Discovery(found, list(dict.fromkeys(cases)), missing=missing, gaps=gaps)


def _discover_suite(host: Host, cache: Cache, selection: Selection) -> Discovery:
    listed = _ask(host, cache, "collect", names=selection.patterns)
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


def discover(host: Host, cache: Cache, selection: Selection, opinfo: bool, strict: bool) -> Discovery:
    """`strict` refuses what is not there, as for names typed on the command line; a saved set reports it."""
    found = (_discover_opinfo if opinfo else _discover_suite)(host, cache, selection)
    if strict and found.missing:
        raise InputError("\n".join(found.missing))
    return found
