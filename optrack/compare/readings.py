"""Reads one named number off a result: a measure, or a statistic of its kernels."""

from collections.abc import Callable, Iterable, Sequence

from optrack.model.errors import InputError, did_you_mean
from optrack.model.kernel_changes import spills
from optrack.model.kernels import Kernel
from optrack.model.measures import BITS, MEASURES, figure, movement
from optrack.model.results import Result
from optrack.model.shifts import Shift
from optrack.model.text import hex_digest
from optrack.store import kernels
from optrack.store.database import Db

#: The weightiest first, each with how the figures of a case's several kernels make one.
STATISTICS: dict[str, Callable[[Iterable[int]], int]] = {
    **{"spills": sum, "spill_bytes": sum, "spill_estimate": sum, "simd": min},
    **{"code_bytes": sum, "registers": max, "shared_bytes": max},
}


def check_name(name: str | None) -> None:
    if name is not None and name not in (names := [*MEASURES, BITS]):
        raise InputError(f"--measure takes one of {', '.join(names)}, not {name!r}.{did_you_mean(name, names)}")


def statistic(built: Sequence[Kernel], name: str) -> int | None:
    """None where it is unknown, even for one of the kernels."""
    figures = [k.stats and (spills(k.stats) if name == "spills" else getattr(k.stats, name)) for k in built]
    known = [int(figure) for figure in figures if figure is not None]
    return STATISTICS[name](known) if known and len(known) == len(built) else None


def number_of(db: Db, result: Result, name: str) -> float | None:
    """For `bits`, the hash of its output."""
    if name in STATISTICS:
        return statistic(kernels.of_result(db, result), name)
    return result.output_hash if name == BITS else result.measures.get(name)


def reading(name: str, value: float | None) -> str:
    return "?" if value is None else str(hex_digest(int(value)))[-8:] if name == BITS else figure(name, value)


def in_words(shift: Shift) -> str:
    if shift.measure == BITS:
        return f"bits {reading(BITS, shift.before)} → {reading(BITS, shift.after)}"
    return movement(*shift[:3])
