"""All that reaches the terminal passes through here, so that a test's output stays text."""

import json
import math
from collections.abc import Sequence
from typing import Any

import click

from optrack import Progress
from optrack.model.text import printable

COLOURS = {
    **dict.fromkeys(("fail", "crash", "timeout", "regressed", "changed", "vanished", "incomplete"), "red"),
    **dict.fromkeys(("pass", "fixed"), "green"),
    **dict.fromkeys(("flaky", "xpass", "xfail", "drift"), "yellow"),
}


def say(text: str = "", colour: str | None = None, bold: bool = False, indent: int = 0, err: bool = False) -> None:
    lines = "\n".join((" " * indent + line).rstrip() for line in printable(text).split("\n"))
    click.secho(lines, fg=colour, bold=bold or None, err=err)


def say_command(label: str, command: str, indent: int = 0) -> None:
    """A quoted value may hold several lines, and indenting or trimming those would change it."""
    click.echo(printable(f"{' ' * indent}{label:7} {command}"))


def heading(text: str, colour: str | None = None) -> None:
    say()
    say(text, colour, bold=True)


def warn(text: str) -> None:
    say(f"warning: {text}", "yellow", err=True)


class Messages(Progress):
    """For work that has notes and warnings, and no attempts to count."""

    def note(self, text: str) -> None:
        say(text, err=True)

    def warn(self, text: str) -> None:
        warn(text)


def table(header: Sequence[str], rows: Sequence[Sequence[object]], indent: int = 0) -> None:
    """Plain columns: unlike a laid-out table, they stay quick at 75,000 rows and easy to grep."""
    cells = [["" if cell is None else printable(str(cell)).replace("\n", " ") for cell in row] for row in rows]
    used = [column for column in range(len(header)) if any(row[column] for row in cells)]
    widths = {column: max(len(row[column]) for row in (header, *cells)) for column in used[:-1]}

    def line(row: Sequence[str]) -> str:
        parts = []
        for column in used:
            cell, colour = row[column], COLOURS.get(row[column].partition(" ")[0])
            parts.append((click.style(cell, fg=colour) if colour else cell) + " " * (widths.get(column, 0) - len(cell)))
        return (" " * indent + "  ".join(parts)).rstrip()

    if any(header):
        say("  ".join(header[column].ljust(widths.get(column, 0)) for column in used), bold=True, indent=indent)
    click.echo("\n".join(map(line, cells)))


def _finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    return [_finite(item) for item in value] if isinstance(value, list | tuple) else value


def emit_json(document: dict[str, Any]) -> None:
    click.echo(json.dumps(_finite(document), allow_nan=False))
