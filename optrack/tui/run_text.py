"""Runs as the rows of a table, and one run in full."""

from collections.abc import Callable, Sequence

from optrack import Database
from optrack.compare import query
from optrack.model.runs import SIDE_PURPOSES, Run
from optrack.model.stack import describe_stack, short_value
from optrack.present.runs import pass_rates, percent
from optrack.tui.result_text import fact, section
from optrack.tui.styles import Line, Span, fit, fit_ends, width_of

FIELDS: query.Fields[Run] = {
    **query.RUN_FIELDS,
    query.TEXT: lambda run: f"{run.title} {run.started} {describe_stack(run.stack)} {run.variant.describe()}",
}


def _status(run: Run) -> Span:
    if not run.complete:
        return f"… {run.finished_cases:,} of {run.planned:,}", "warn"
    if run.why_no_verdict():
        return "- none ran", "warn"
    return (f"✗ {run.bad_cases:,} bad", "bad") if run.bad_cases else ("✓ 0 bad", "good")


def _stack(*names: str) -> Callable[[Run], Span]:
    return lambda run: (next((short_value(name, run.stack[name]) for name in names if run.stack[name]), ""), "")


#: In the order shown: the heading, how soon the column is dropped for want of room, and its cell.
_COLUMNS: list[tuple[str, int, Callable[[Run], Span]]] = [
    ("run", 0, lambda run: (f"{run.id}{' ★' * run.is_baseline}{' ↳' * (run.purpose in SIDE_PURPOSES)}", "bold")),
    ("label", 1, lambda run: (run.label or "", "")),
    ("started", 6, lambda run: (run.started[:16].replace("T", " "), "dim")),
    ("results", 0, _status),
    ("cases", 7, lambda run: (f"{run.planned:,}", "")),
    ("pass", 2, lambda run: (percent(pass_rates(run.counts).rate), "")),
    ("device", 8, _stack("device_name", "device")),
    ("torch", 9, _stack("torch")),
    ("triton", 3, _stack("triton_commit", "triton")),
    ("driver", 3, _stack("agama", "driver")),
    ("igc", 5, _stack("igc")),
    ("variant", 4, lambda run: (run.variant.describe() if run.variant.toggles() else "", "accent")),
]


def table(listed: Sequence[Run], width: int) -> tuple[Line, Callable[[Run], Line]]:
    """The heading and the rows, with as many of the columns as fit."""
    widths: dict[str, int] = {}
    for name, _, cell in sorted(_COLUMNS, key=lambda column: column[1]):
        longest = max((width_of([cell(run)]) for run in listed), default=0)
        room = width - sum(widths.values()) - 2
        wanted = min(max(longest, len(name)), max(16, width // (2 if name == "variant" else 4)))
        if longest and room >= min(wanted, 16):
            widths[name] = min(wanted, room) + 2
    shown = [(name, widths[name], cell) for name, _, cell in _COLUMNS if name in widths]

    def row(run: Run) -> Line:
        return [(fit_ends(cell(run)[0], size - 2) + "  ", cell(run)[1]) for _, size, cell in shown]

    return [(fit(name, size), "dim bold") for name, size, _ in shown], row


def describe_run(db: Database, run: Run) -> list[Line]:
    role = f", {run.purpose}" if run.purpose in SIDE_PURPOSES else ", baseline" * run.is_baseline
    values = {
        "note": run.note,
        "results": run.describe_counts(),
        "variant": run.variant.describe(),
        "cases": run.selection.describe(),
        "started": f"{run.started[:16].replace('T', ' ')} UTC, {run.engine} engine{role}",
    }
    rates = [
        f"{suite or 'all'}: {percent(r.rate)} of {r.total:,}; {percent(r.rate_without_xfail)} without xfail"
        for suite, r in db.views.rates_by_suite(run).items()
    ]
    return [
        *([(note, "warn")] for note in [run.why_no_verdict(), *run.warnings] if note),
        *(fact(name, value) for name, value in values.items() if value),
        [],
        [("Stack", "accent bold")],
        *(fact(name, value, 15) for name, value in run.stack.items() if value),
        *section("Pass rates", *rates),
    ]
