"""Findings and diffs on the terminal."""

from collections.abc import Sequence

from optrack.cli.out import heading, say

_MOST_DIFF_LINES = 120


def print_diff(title: str, lines: Sequence[str], whole_with: str | None) -> None:
    """`whole_with` is the flag that shows all of a long diff. None shows all."""
    if lines:
        heading(title)
    for line in lines[: _MOST_DIFF_LINES if whole_with else None]:
        say(line, {"-": "red", "+": "green", "@": "cyan"}.get(line[:1]))
    if whole_with and len(lines) > _MOST_DIFF_LINES:
        say(f"… {len(lines) - _MOST_DIFF_LINES:,} more lines ({whole_with} shows them)")
