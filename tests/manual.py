"""What the tests of the manual share."""

import os
from pathlib import Path

import click

from optrack.cli.main import cli

ROOT = Path(__file__).parent.parent


def commands(group=cli, words=()):
    """Each command with its name, such as `known add`."""
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, (*words, name))
        else:
            yield " ".join([*words, name]), command


def hold_page_to(name, text):
    """Fails if a generated page is stale. Under scripts/reference, writes it instead."""
    page = ROOT / "docs" / name
    if os.environ.get("OPTRACK_WRITE_REFERENCE"):
        page.write_text(text, encoding="utf-8")
    assert page.read_text(encoding="utf-8") == text, f"docs/{name} is stale. Run scripts/reference."
