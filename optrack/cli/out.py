"""What every command shares. All that reaches the terminal passes through here, so that a test's output stays text."""

import json
import math
from collections.abc import Sequence
from typing import Any

import click

from optrack import Database
from optrack.model.errors import EXIT_BAD, EXIT_OK
from optrack.model.stack import Stack
from optrack.model.text import printable
from optrack.present import elements
from optrack.present.progress import Notes

COLOURS = {
    **dict.fromkeys(("fail", "crash", "timeout", "regressed", "changed", "vanished", "incomplete"), "red"),
    **dict.fromkeys(("pass", "fixed", "faster"), "green"),
    **dict.fromkeys(("flaky", "xpass", "xfail", "slower", "drift"), "yellow"),
}


def say(text: str = "", colour: str | None = None, bold: bool = False, indent: int = 0, err: bool = False) -> None:
    lines = "\n".join((" " * indent + line).rstrip() for line in printable(text).split("\n"))
    click.secho(lines, fg=colour, bold=bold or None, err=err)


def say_command(label: str, command: str, indent: int = 0) -> None:
    """A quoted value may hold several lines, and indenting or trimming those would change it."""
    click.echo(printable(f"{' ' * indent}{label:7} {command}"))


def verdict_colour(exit_code: int) -> str:
    return {EXIT_OK: "green", EXIT_BAD: "red"}.get(exit_code, "yellow")


def heading(text: str, colour: str | None = None) -> None:
    say()
    say(text, colour, bold=True)


def warn(text: str) -> None:
    say(f"warning: {text}", "yellow", err=True)


class Messages(Notes):
    def _print(self, text: str, colour: str | None = None) -> None:
        say(text, colour, err=True)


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


_MOST_DIFF_LINES = 120


def print_diff(title: str, lines: Sequence[str], whole_with: str | None) -> None:
    """`whole_with` is the flag that shows all of a long diff. None shows all."""
    if lines:
        heading(title)
    for line in lines[: _MOST_DIFF_LINES if whole_with else None]:
        say(line, {"-": "red", "+": "green", "@": "cyan"}.get(line[:1]))
    if whole_with and len(lines) > _MOST_DIFF_LINES:
        say(f"… {len(lines) - _MOST_DIFF_LINES:,} more lines ({whole_with} shows them)")


def print_stack(stack: Stack) -> None:
    table(["", ""], [(name, value) for name, value in stack.items() if value], indent=2)


def print_elements(record: elements.Elements) -> None:
    heading("; ".join(elements.describe(record)))
    say("\n".join([*elements.examples(record), "", *elements.draw(record)]), indent=2)
    if blame := elements.blame(record):
        say(blame, indent=2)


def print_repro(commands: Sequence[str], indent: int = 0) -> None:
    for label, command in zip(("rerun:", "or:"), commands, strict=False):
        say_command(label, command, indent)


def _open(context: click.Context, _: click.Parameter, path: str | None) -> Database:
    db = Database(path)
    context.call_on_close(lambda: db.close(keep_reviews=False))
    return db


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
#: The command gets the open database.
db_option = click.option(
    "--db",
    metavar="PATH",
    callback=_open,
    help="The database. Default: $OPTRACK_DB, optrack.toml, then the user's data folder.",
)
