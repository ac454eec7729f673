"""Which cases run, in what order, and in what portions."""

import math
import re
import statistics
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from optrack.model.cases import Case
from optrack.model.errors import InputError
from optrack.model.text import plural
from optrack.store import results, runs
from optrack.store.database import Db

_RUNS_CONSULTED = 30
_LARGEST_PORTION = 24
_LONGEST_PORTION_MS = 30_000


class Past(NamedTuple):
    """What the stored runs say of a case."""

    ms: int
    kernels: int | None
    #: It was bad or flaky in one of the last two runs that had it, so it has failed or flipped.
    troubled: bool
    #: How many runs ago it last ran.
    age: int


def parse_shard(text: str) -> str:
    match = re.fullmatch(r"([0-9]{1,6})/([0-9]{1,6})", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise InputError(f"--shard takes K/N with K from 1 to N, not {text!r}.")
    return f"{int(match[1])}/{int(match[2])}"


def in_shard(cases: Sequence[str], shard: str | None) -> list[str]:
    """By the case's name alone, so that no host, history or other case moves it."""
    part, parts = map(int, (shard or "1/1").split("/"))
    return [case for case in cases if zlib.crc32(case.encode()) % parts == part - 1]


def recall(db: Db, cases: Sequence[Case], device: str | None, leaving_out: int) -> dict[str, Past]:
    past: dict[str, Past] = {}
    unseen, seen_once = set(cases), set[str]()
    others = (run for run in runs.listed(db) if run.id != leaving_out and run.purpose != "trial")
    earlier = [run for run in others if run.stack["device"] == device]
    for age, run in enumerate(reversed(earlier[-_RUNS_CONSULTED:])):
        if not unseen and not seen_once:
            break
        for case, ms, kernels, troubled in results.costs(db, run.id):
            if case in unseen:
                unseen.remove(case)
                seen_once.add(case)
                past[case] = Past(ms, kernels, bool(troubled), age)
            elif case in seen_once:
                seen_once.remove(case)
                past[case] = past[case]._replace(troubled=True) if troubled else past[case]
    return past


def portions(cases: Sequence[Case], past: Mapping[str, Past], slots: int) -> list[list[str]]:
    """Earlier failures first, then the slowest, so that no worker is left alone with a long one at the end."""
    usual = statistics.median(known.ms for known in past.values()) if past else 1000
    largest = min(_LARGEST_PORTION, math.ceil(len(cases) / (4 * slots))) if slots > 1 else _LARGEST_PORTION
    families: dict[tuple[bool, str], list[Case]] = defaultdict(list)
    for case in cases:
        families[case in past and past[case].troubled, case.family].append(case)
    weighed: list[tuple[bool, float, list[str]]] = []
    for (troubled, _), members in families.items():
        portion, cost = list[str](), 0.0
        for position, case in enumerate(members, start=1):
            portion.append(case)
            cost += past[case].ms if case in past else usual
            if len(portion) >= largest or cost >= _LONGEST_PORTION_MS or position == len(members):
                weighed.append((troubled, cost, portion))
                portion, cost = [], 0.0
    return [portion for *_, portion in sorted(weighed, key=lambda entry: (not entry[0], -entry[1]))]


def by_coverage(cases: Sequence[Case], past: Mapping[str, Past]) -> list[Case]:
    """For a time budget: failures, then each op in turn, each time with its stalest case that has new kernels.

    A case whose kernels an earlier one in the order also has waits, unless it has waited for long already.
    """
    turns: dict[str, int] = defaultdict(int)
    covered: set[int | None] = set()
    ranks = {}
    never = Past(0, None, False, _RUNS_CONSULTED)
    # The hash spreads an op's turns over its dtypes and samples.
    for case in sorted(cases, key=lambda case: (-past.get(case, never).age, zlib.crc32(case.encode()))):
        known = past.get(case, never)
        repeats = known.kernels is not None and known.kernels in covered
        covered.add(known.kernels)
        turn = turns[case.function]
        turns[case.function] += not repeats or not turn
        ranks[case] = (
            not known.troubled,
            turn > 0,
            repeats and known.age < _RUNS_CONSULTED // 3,
            -known.age,
            turn,
            known.ms,
        )
    return sorted(ranks, key=ranks.__getitem__)


def coverage(db: Db, run_id: int, cases: Sequence[Case]) -> str:
    done = results.costs(db, run_id)
    ops, all_ops = {case.function for case, *_ in done}, {case.function for case in cases}
    kernels = {kernels for _, _, kernels, _ in done if kernels}
    noun = "op" if cases and cases[0].opinfo else "test function"
    return (
        f"The budget covered {len(done):,} of {plural(len(cases), 'case')},"
        f" {len(ops):,} of {plural(len(all_ops), noun)} and {plural(len(kernels), 'distinct set')} of kernels."
    )
