"""Reads one named thing off a result: a measure, a statistic of its kernels, or the bits of its output."""

from collections.abc import Callable, Iterable

from optrack.model.errors import InputError, did_you_mean
from optrack.model.kernel_changes import spills
from optrack.model.measures import MEASURES, Measure
from optrack.model.results import Result
from optrack.store import kernels
from optrack.store.database import Db

BITS = "bits"
#: Each with how the figures of a case's several kernels make one.
_STATISTICS: dict[str, tuple[Measure, Callable[[Iterable[int]], int]]] = {
    "code_bytes": (Measure("code", "bytes"), sum),
    "spill_bytes": (Measure("spills", "bytes"), sum),
    "spills": (Measure("kernels that spill", ""), sum),
    "registers": (Measure("registers", ""), max),
    "shared_bytes": (Measure("shared memory", "bytes"), max),
    "simd": (Measure("SIMD width", "", higher_is_better=True), min),
}
NUMBERS = {**MEASURES, **{name: measure for name, (measure, _) in _STATISTICS.items()}}


def check_name(name: str) -> None:
    if name not in (names := [*NUMBERS, BITS]):
        raise InputError(f"--measure takes one of {', '.join(names)}, not {name!r}.{did_you_mean(name, names)}")


def figure(name: str, value: float) -> str:
    return f"{f'{value:,.0f}' if abs(value) >= 1000 else f'{value:.4g}'} {NUMBERS[name].unit}".strip()


def movement(name: str, before: float, after: float) -> str:
    percent = f", {100 * (after - before) / abs(before):+.1f}%" if before else ""
    return f"{NUMBERS[name].title} {figure(name, before)} → {figure(name, after)}{percent}"


def number_of(db: Db, result: Result, name: str) -> float | None:
    """None where it is unknown, even for one of the case's kernels."""
    if name not in _STATISTICS:
        return result.measures.get(name)
    built = [kernel.stats for kernel in kernels.of_result(db, result)]
    figures = [stats and (spills(stats) if name == "spills" else getattr(stats, name)) for stats in built]
    known = [int(figure) for figure in figures if figure is not None]
    return _STATISTICS[name][1](known) if known and len(known) == len(built) else None
