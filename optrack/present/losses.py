"""The kernels of a script that lost or gained time between two runs."""

from collections.abc import Sequence

from optrack.model.profiles import KernelTime, Loss
from optrack.model.text import plural

HEADER = ("Lost µs", "Time µs", "Kernel", "Graph", "Launches", "Registers", "Spills", "Choice")
_MOST_ROWS = 15


def headline(found: Sequence[Loss]) -> str:
    before = sum(each.before.microseconds for each in found if each.before)
    after = before + sum(each.microseconds for each in found)
    slower = sum(each.is_real and each.microseconds > 0 for each in found)
    return f"{slower or 'None'} of {plural(len(found), 'kernel')} lost time. In all: {before:,.0f} → {after:,.0f} µs."


def _both(loss: Loss, field: str) -> str:
    values = (side and getattr(side, field) for side in (loss.before, loss.after))
    before, after = (
        "" if each is None else f"{each:,.1f}" if isinstance(each, float) else str(each) for each in values
    )
    return after if before == after else f"{before or '?'} → {after or '?'}"


def rows(found: Sequence[Loss], everything: bool = False) -> list[list[str]]:
    """Of those that moved by more than their noise."""
    real = [each for each in found if each.is_real]
    return [
        [
            f"{each.microseconds:+,.1f}",
            _both(each, "microseconds"),
            each.name + ("" if each.before and each.after else " (new)" if each.after else " (gone)"),
            each.graph.partition("::graph/")[2],
            *(_both(each, field) for field in ("calls", "registers", "spills", "choice")),
        ]
        for each in (real if everything else real[:_MOST_ROWS])
    ]


def documents(found: Sequence[Loss]) -> list[dict[str, object]]:
    def side(time: KernelTime | None) -> dict[str, object] | None:
        return time and {
            name: getattr(time, name) for name in ("microseconds", "calls", "choice", "registers", "spills")
        }

    return [
        {"graph": each.graph, "kernel": each.name, "lost_us": round(each.microseconds, 2), "beyond_noise": each.is_real}
        | {"before": side(each.before), "after": side(each.after)}
        for each in found
    ]
